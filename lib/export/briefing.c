#include "lib/export/briefing.h"

void briefing_free(struct briefing *briefing)
{
	if (briefing->totals)
		summary_free(briefing->totals);
	ledger_free(&briefing->alerts);
	for (size_t i = 0; i < briefing->files.count; i++)
		buffer_free(briefing->files.values[i]);
	map_free(&briefing->files);
}
