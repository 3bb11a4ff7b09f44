/* Reads steps' durations in ns, one a line, and prints each change: KIND FIRST SHOWN TOLD, as
 * steps. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/steps/slowdown.h"

int main(void)
{
	struct step_end end = {0};
	struct slowdown *slowdown = slowdown_new(end);
	struct pace_change change;
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		end = (struct step_end){end.step + 1, end.ns + strtoll(line, NULL, 10)};
		if (slowdown_add(slowdown, end, &change))
			printf("%s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
			       change.is_recovery ? "recovered" : "slowdown",
			       change.before.step + 1, change.shown.step, end.step);
	}
	slowdown_free(slowdown);
	return 0;
}
