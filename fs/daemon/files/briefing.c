#include "fs/daemon/files/briefing.h"

#include <errno.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/stacks.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/control/steps.h"
#include "fs/daemon/files/files.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/export/export.h"

static int take_totals(struct session *session, const struct caller *caller,
		       struct briefing *briefing, struct failure *why)
{
	briefing->totals = nodes_summary(session->nodes, TASK_PARTS);
	if (!steps_are_stale(session, &briefing->totals->pace))
		return 0;

	const int error = steps_recount(session, caller, why);

	summary_free(briefing->totals);
	briefing->totals = nodes_summary(session->nodes, TASK_PARTS);
	return error;
}

/* Reading stacks pauses threads, so only a job that is stuck anyway has them read. */
static int take_file(struct session *session, const struct caller *caller,
		     const struct session_file *file, struct map *files)
{
	struct buffer *hang = map_find(files, "hang", strlen("hang"));
	struct buffer *text = map_add(files, file->name, strlen(file->name), sizeof(*text));
	struct stack_set stacks = {0};
	int error = 0;

	if (file->kind != FILE_STACKS) {
		file_render(file, session, ALL_RANKS, NULL, text);
	} else if (hang && hang_tells_of_trouble(buffer_text(hang))) {
		error = nodes_stacks(session->nodes, caller, NULL, &stacks);
		stacks_render(&stacks, text);
		stacks_free(&stacks);
	}
	buffer_text(text);
	return error;
}

int brief_export(struct session *session, const struct caller *caller, uint32_t formats,
		 struct briefing *briefing, struct failure *why)
{
	SCOPED_BUFFER alerts = {0};

	sampler_sync(session->sampler);
	if (watcher_settle(session->watcher, caller, WATCHER_PATIENCE_NS) == -ECANCELED)
		return FAIL(why, ECANCELED, "the export was cancelled");
	alerts_encode(session->alerts, ROWS_ALL, &alerts);
	ledger_merge(&briefing->alerts, &alerts, ROWS_ALL, 0);
	for (const struct session_file *file = session_files;
	     file < session_files + session_file_count; file++)
		if (export_reads_file(formats, file->name) &&
		    take_file(session, caller, file, &briefing->files))
			return FAIL(why, ECANCELED, "the export was cancelled");

	const struct nodes_facts facts = nodes_facts(session->nodes);

	briefing->node_count = facts.count;
	briefing->clock_error_ns = facts.clock_error_ns;
	return take_totals(session, caller, briefing, why);
}
