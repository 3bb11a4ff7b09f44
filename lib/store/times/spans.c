/* Each segment keeps the times of runs of its blocks, so only the runs in question are walked. */
#include "lib/store/times/spans.h"

#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/store/segments.h"

static bool wants_none(const void *context, const struct block_header *header)
{
	(void)context, (void)header;
	return false;
}

/* Returns an enum store_item, or -errno. `span` holds the one before, if there is one. */
static int read_span(struct store_reader *reader, struct block_span *span)
{
	const struct store_cursor at = reader->cursor;
	uint64_t missing = 0;
	const int item = store_read(reader, &missing);

	*span = item == STORE_SKIPPED
			? span_of(at, &reader->header)
			: (struct block_span){at, span->last_ns, span->last_ns, missing};
	return item;
}

/* Makes the segment's runs reach as far as the snapshot does. */
static int catch_up(struct store_reader *reader, const struct snapshot_segment *part)
{
	struct store *store = reader->snapshot->store;
	struct segment *segment = part->segment;
	struct block_span span = {.cursor = {segment->first_sequence, 0, segment->first_sequence}};
	int item = STORE_SKIPPED;

	pthread_mutex_lock(&store->lock);
	span = last_run(segment) ? last_run(segment)->span : span;
	pthread_mutex_unlock(&store->lock);
	if (span_end(&span) >= part->end_sequence)
		return 0;
	reader->cursor = span.cursor;
	while (reader->cursor.sequence < part->end_sequence &&
	       (item = read_span(reader, &span)) > STORE_END) {
		pthread_mutex_lock(&store->lock);
		runs_extend(segment, span, item != STORE_SKIPPED);
		pthread_mutex_unlock(&store->lock);
	}
	return MIN(item, 0);
}

static bool overlaps(const struct block_span *span, int64_t from_ns, int64_t to_ns)
{
	return span->first_ns <= to_ns && span->last_ns >= from_ns;
}

/* The last of them may go on past the snapshot. */
static int find_runs(struct store_reader *reader, int64_t from_ns, int64_t to_ns,
		     struct block_spans *runs)
{
	const struct store_snapshot *snapshot = reader->snapshot;
	int error = 0;

	reader->wants = wants_none;
	for (size_t i = 0; i < snapshot->count && !error; i++) {
		const struct segment *segment = snapshot->segments[i].segment;

		error = catch_up(reader, &snapshot->segments[i]);
		pthread_mutex_lock(&snapshot->store->lock);
		for (size_t j = 0; j < segment->run_count; j++)
			if (segment->runs[j].has_gap ||
			    overlaps(&segment->runs[j].span, from_ns, to_ns))
				*ARRAY_PUSH(runs->items, runs->count) = segment->runs[j].span;
		pthread_mutex_unlock(&snapshot->store->lock);
	}
	return error;
}

int store_spans(const struct store_snapshot *snapshot, int64_t from_ns, int64_t to_ns,
		struct block_spans *found)
{
	struct block_spans runs = {0};
	struct store_reader reader;

	*found = (struct block_spans){0};
	store_reader_open(&reader, snapshot, store_snapshot_start(snapshot));

	int item = find_runs(&reader, from_ns, to_ns, &runs);

	for (size_t i = 0; i < runs.count && item >= 0; i++) {
		struct block_span span = {.last_ns = runs.items[i].first_ns};

		reader.cursor = runs.items[i].cursor;
		while (reader.cursor.sequence < span_end(&runs.items[i]) &&
		       (item = read_span(&reader, &span)) > STORE_END)
			if (item != STORE_SKIPPED || overlaps(&span, from_ns, to_ns))
				*ARRAY_PUSH(found->items, found->count) = span;
	}
	store_reader_close(&reader);
	free(runs.items);
	return MIN(item, 0);
}

/* It takes each run's events to be spread evenly over its time. */
static double events_between(const struct block_spans *runs, int64_t from_ns, int64_t to_ns)
{
	double count = 0;

	for (size_t i = 0; i < runs->count; i++) {
		const struct block_span *run = &runs->items[i];
		const int64_t shared = MIN(to_ns, run->last_ns) - MAX(from_ns, run->first_ns) + 1;

		if (shared > 0)
			count += (double)run->event_count * (double)shared /
				 (double)(run->last_ns - run->first_ns + 1);
	}
	return count;
}

int store_narrow(const struct store_snapshot *snapshot, int64_t *from_ns, int64_t to_ns,
		 uint64_t most_events)
{
	const int64_t end_ns = clamp(to_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	int64_t too_early = clamp(*from_ns, -EVENT_TIME_LIMIT, end_ns), late_enough = end_ns;
	struct block_spans runs = {0};
	struct store_reader reader;

	store_reader_open(&reader, snapshot, store_snapshot_start(snapshot));

	const int error = find_runs(&reader, too_early, end_ns, &runs);

	if (!error && events_between(&runs, too_early, end_ns) > (double)most_events) {
		while (late_enough - too_early > 1) {
			const int64_t middle = too_early + (late_enough - too_early) / 2;

			*(events_between(&runs, middle, end_ns) > (double)most_events
				  ? &too_early
				  : &late_enough) = middle;
		}
		*from_ns = late_enough;
	}
	store_reader_close(&reader);
	free(runs.items);
	return error;
}
