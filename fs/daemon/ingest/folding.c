#include "fs/daemon/ingest/folding.h"

#include "fs/daemon/ingest/process/comms.h"
#include "lib/totals/fold.h"

enum folding {
	FOLDED_NUMBERS = 1,
	FOLDED_NAMES = 2,
	FOLDED_FREED_COMMS = 4,
	FOLDED_OPEN_COMMS = 8,
};

static bool is_news(unsigned *told, enum folding kind)
{
	const bool was_told = *told & kind;

	*told |= kind;
	return !was_told;
}

static bool fold_freed_comms(struct summary *summary, const struct processes *processes)
{
	struct map open = {0};

	for (struct process *process = processes_first(processes); process; process = process->next)
		process_list_comms(process, &open);

	const bool has_folded = summary_fold_comms(summary, &open);

	map_free(&open);
	return has_folded;
}

void fold_totals(struct summary *summary, const struct processes *processes, struct log *log,
		 unsigned *told)
{
	if (processes && summary_is_due_to_fold(summary) && fold_freed_comms(summary, processes) &&
	    is_news(told, FOLDED_FREED_COMMS))
		log_line(
			log,
			"of the freed communicators, only the latest %d and as many of the busiest "
			"keep their rows: `comms` and `graph.dot` fold those past that limit into one",
			FREED_COMMS_KEPT);
	if (summary->comms.has_folded && is_news(told, FOLDED_OPEN_COMMS))
		log_line(
			log,
			"this node's communicators have passed the limit of %d rows: `comms` folds "
			"further ones into one, and NCCL's peers and roots in those may be -1",
			LIMIT_TABLE_ROWS);
	if (summary->names.has_folded && is_news(told, FOLDED_NUMBERS))
		log_line(log,
			 "numbered names have passed the limit of %d: the tables fold further ones "
			 "together, with # for each number",
			 LIMIT_MADE_UP_NAMES);
	if ((summary->names.refused || summary->rows_refused) && is_news(told, FOLDED_NAMES))
		log_line(log,
			 "names or rows have passed a limit: the tables fold further ones into "
			 "%s, and `status` counts them as names_refused",
			 NAME_OVERFLOW_TEXT);
}
