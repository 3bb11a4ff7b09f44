#include "lib/reports/window_totals.h"

#include <errno.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/timeline/scan.h"

/* The session's processes and communicators, with nothing counted. */
static struct summary *blank_copy(const struct summary *totals)
{
	const unsigned parts = PART_PROCESSES | PART_MEMBERS | PART_ROSTER;
	struct summary *summary = summary_new();
	SCOPED_BUFFER bytes = {0};

	summary->row_limit = totals->row_limit;
	summary->byte_limit = TASK_MEMORY_BYTES;
	summary->pace.is_off = true;
	summary_encode(totals, parts, &bytes);
	summary_merge(summary, bytes.data, bytes.size, parts, 0);
	summary->events = summary->lost = summary->rows_refused = 0;
	for (size_t i = 0; i < summary->processes.count; i++) {
		struct process_row *row = summary->processes.values[i];

		row->events = row->lost = row->mpi_ns = 0;
	}
	for (size_t i = 0; i < summary->comms.members.count; i++) {
		struct comm_member *member = summary->comms.members.values[i];

		member->collectives = member->bytes = 0;
	}
	return summary;
}

static void set_recorded_times(struct summary *summary, const struct window *window, int64_t end_ns)
{
	const int64_t length_ns = MIN(window->to_ns, end_ns) - clamp(window->from_ns, 0, end_ns);

	for (size_t i = 0; i < summary->processes.count; i++) {
		struct process_row *row = summary->processes.values[i];

		if (row->recorded_since != NOT_RECORDING && end_ns > row->recorded_since)
			row->recorded_ns += (uint64_t)(end_ns - row->recorded_since);
		row->recorded_ns = MIN(row->recorded_ns, (uint64_t)MAX(length_ns, 0));
		row->recorded_since = NOT_RECORDING;
	}
}

int window_totals(struct task *task, const struct window *window, struct summary **counted)
{
	struct summary *summary = *counted = blank_copy(task->totals);
	struct scan scan;
	int item = scan_open(&scan, task, window->from_ns, window->to_ns);

	/* Nobody knows when a gap's events were, so every window tells of them. */
	while (item >= 0 && (item = scan_next(&scan)) > 0) {
		summary_add_part(summary, &scan.decoder,
				 item == STORE_BLOCK ? window : &WHOLE_SESSION);
		if (summary_bytes(summary) > summary->byte_limit)
			item = -ENOMEM;
	}
	scan_close(&scan);
	summary_resolve_sends(summary);
	set_recorded_times(summary, window, task->totals->pace.active_ns);
	return MIN(item, 0);
}
