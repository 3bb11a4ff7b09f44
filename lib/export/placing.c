#include "lib/export/placing.h"

#include <inttypes.h>

/* Tracks of one name that hold a span at a time, as many as overlap. */
struct lanes {
	struct timed first; /* preferred. `ts` is its last span's end, and `value` its track */
	struct heap others;
	char *name;
};

struct thread_tracks {
	uint64_t track;
	int64_t *ends; /* of the open spans, the innermost last */
	uint32_t depth, capacity;
	struct lanes crossing, samples;
};

void placing_open(struct placing *placing, const struct timeline *timeline,
		  struct placing_sink sink)
{
	*placing = (struct placing){sink,
				    must_calloc(timeline->threads.count, sizeof(*placing->threads)),
				    .thread_count = timeline->threads.count};
}

static inline void end_span(const struct placing *placing, uint64_t track, int64_t ts)
{
	placing->sink.end(placing->sink.context, track, ts);
}

uint64_t placing_thread(struct placing *placing, const struct timeline_thread *thread)
{
	struct thread_tracks *own = &placing->threads[thread->index];

	if (!own->track)
		own->track = placing->sink.open(placing->sink.context,
						&(struct new_track){USE_THREAD, .thread = thread});
	return own->track;
}

static uint64_t place_in_lane(struct placing *placing, struct lanes *lanes,
			      const struct event *span, const struct new_track *another)
{
	struct timed lane = {.ts = span->ts + span->dur};
	struct heap *others = &lanes->others;

	if (!lanes->first.value) {
		lane.value = placing->sink.open(placing->sink.context, another);
		lanes->first = lane;
	} else if (lanes->first.ts <= span->ts) {
		end_span(placing, lanes->first.value, lanes->first.ts);
		lane.value = lanes->first.value;
		lanes->first = lane;
	} else if (others->count && others->items[0].ts <= span->ts) {
		end_span(placing, others->items[0].value, others->items[0].ts);
		lane.value = others->items[0].value;
		heap_replace_first(others, lane);
	} else {
		lane.value = placing->sink.open(placing->sink.context, another);
		heap_push(others, lane);
	}
	return lane.value;
}

static void close_lanes(const struct placing *placing, struct lanes *lanes)
{
	if (lanes->first.value)
		end_span(placing, lanes->first.value, lanes->first.ts);
	for (size_t i = 0; i < lanes->others.count; i++)
		end_span(placing, lanes->others.items[i].value, lanes->others.items[i].ts);
	free(lanes->others.items);
	free(lanes->name);
}

static uint64_t place_on_queue(struct placing *placing, const struct event *span,
			       const struct timeline_thread *thread)
{
	const bool is_kernel = span->type == EVENT_KERNEL;
	const int64_t device = span->field[is_kernel ? KERNEL_DEVICE : COPY_DEVICE].integer;
	const int64_t queue = span->field[is_kernel ? KERNEL_QUEUE : COPY_QUEUE].integer;
	const int64_t key[] = {thread->process->index, span->api, device, queue};
	struct lanes *lanes = map_get(&placing->queues, key, sizeof(key), sizeof(*lanes));

	if (!lanes->name)
		lanes->name = must_format("%s device %" PRId64 " queue %" PRId64,
					  api_names[span->api], device, queue);
	return place_in_lane(placing, lanes, span,
			     &(struct new_track){USE_QUEUE, thread, lanes->name, device});
}

static uint64_t place_beside(struct placing *placing, enum track_use use, const struct event *span,
			     const struct timeline_thread *thread)
{
	struct thread_tracks *own = &placing->threads[thread->index];
	struct lanes *lanes = use == USE_SAMPLES ? &own->samples : &own->crossing;

	if (!lanes->name)
		lanes->name = must_format("thread %d, %s", thread->tid,
					  use == USE_SAMPLES ? "samples" : "overlapping");
	return place_in_lane(placing, lanes, span,
			     &(struct new_track){use, thread, .name = lanes->name});
}

static void end_spans(const struct placing *placing, struct thread_tracks *own, int64_t until_ns)
{
	while (own->depth && own->ends[own->depth - 1] <= until_ns)
		end_span(placing, own->track, own->ends[--own->depth]);
}

uint64_t placing_span(struct placing *placing, const struct event *span,
		      const struct timeline_thread *thread)
{
	struct thread_tracks *own = &placing->threads[thread->index];
	const int64_t end = span->ts + span->dur;

	if (span->type == EVENT_KERNEL || span->type == EVENT_COPY)
		return place_on_queue(placing, span, thread);
	if (span->type == EVENT_SAMPLE)
		return place_beside(placing, USE_SAMPLES, span, thread);
	end_spans(placing, own, span->ts);
	if (own->depth == PLACING_DEPTH_MAX || (own->depth && own->ends[own->depth - 1] < end))
		return place_beside(placing, USE_CROSSING, span, thread);
	if (own->depth == own->capacity) {
		own->capacity = 2 * own->capacity + 2;
		own->ends = must_realloc(own->ends, own->capacity, sizeof(*own->ends));
	}
	own->ends[own->depth++] = end;
	return placing_thread(placing, thread);
}

void placing_close(struct placing *placing)
{
	for (size_t i = 0; i < placing->thread_count; i++) {
		struct thread_tracks *own = &placing->threads[i];

		end_spans(placing, own, INT64_MAX);
		close_lanes(placing, &own->crossing);
		close_lanes(placing, &own->samples);
		free(own->ends);
	}
	for (size_t i = 0; i < placing->queues.count; i++)
		close_lanes(placing, placing->queues.values[i]);
	free(placing->threads);
	map_free(&placing->queues);
}
