#include "lib/timeline/scan.h"

#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/base/readings.h"

#define FIRST_LOOK_EVENTS 1024

int scan_open(struct scan *scan, struct task *task, int64_t from_ns, int64_t to_ns)
{
	*scan = (struct scan){.task = task};
	store_snapshot(task->store, 0, SIZE_MAX, &scan->snapshot);
	store_reader_open(&scan->reader, &scan->snapshot, store_snapshot_start(&scan->snapshot));
	return store_spans(&scan->snapshot, from_ns, to_ns, &scan->spans);
}

void scan_close(struct scan *scan)
{
	store_reader_close(&scan->reader);
	store_snapshot_free(&scan->snapshot);
	block_decoder_free(&scan->decoder);
	free(scan->spans.items);
}

int scan_seek(struct scan *scan)
{
	if (scan->next == scan->spans.count)
		return 0;

	const struct block_span *span = &scan->spans.items[scan->next++];

	scan->reader.cursor = span->cursor;
	scan->reader.reached_ns = span->first_ns;
	return task_advance(scan->task, scan->next, scan->spans.count) ?: 1;
}

int scan_next(struct scan *scan)
{
	/* What the decoder could not read comes first, as a gap. */
	const int found = scan->decoder.error || scan->decoder.passed_over ? 1 : scan_seek(scan);

	return found > 0 ? store_decode_next(&scan->reader, &scan->decoder) : found;
}

/* Commands and the ends of processes may come long after the recording stopped. */
static bool is_activity(const struct event *event, const struct rank_set *ranks)
{
	return event->process->rank >= 0 && event->type != EVENT_PROCESS &&
	       event->type != EVENT_COMM && !is_measurement(event->type, event->field) &&
	       rank_set_has(ranks, event->process->rank);
}

static int latest_first(const void *left, const void *right)
{
	return ORDER(((const struct block_span *)right)->last_ns,
		     ((const struct block_span *)left)->last_ns);
}

static int find_activity_since(struct task *task, int64_t from_ns, const struct rank_set *ranks,
			       int64_t *latest_ns)
{
	struct scan scan;
	struct event event;
	int result = scan_open(&scan, task, from_ns, INT64_MAX);

	ARRAY_SORT(scan.spans.items, scan.spans.count, latest_first);
	while (result >= 0 && scan.next < scan.spans.count &&
	       scan.spans.items[scan.next].last_ns > *latest_ns && (result = scan_next(&scan)) > 0)
		while (block_next_event(&scan.decoder, &event) > 0)
			if (is_activity(&event, ranks))
				*latest_ns = MAX(*latest_ns, event.ts + event.dur);
	scan_close(&scan);
	return MIN(result, 0);
}

int scan_last_activity(struct task *task, const struct rank_set *ranks, int64_t *latest_ns)
{
	struct store_snapshot snapshot;
	int64_t from_ns = EVENT_TIME_LIMIT;
	int error = 0;

	*latest_ns = -EVENT_TIME_LIMIT;
	store_snapshot(task->store, 0, SIZE_MAX, &snapshot);
	for (uint64_t events = FIRST_LOOK_EVENTS; !error && *latest_ns < from_ns; events *= 16) {
		from_ns = -EVENT_TIME_LIMIT;
		if (events < UINT64_MAX / 16)
			error = store_narrow(&snapshot, &from_ns, INT64_MAX, events);
		error = error ?: find_activity_since(task, from_ns, ranks, latest_ns);
	}
	store_snapshot_free(&snapshot);
	return error;
}
