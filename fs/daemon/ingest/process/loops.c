#include "fs/daemon/ingest/process/loops.h"

static bool is_same_record(const struct record_batch *batch, size_t one, size_t other)
{
	const struct event *event = &batch->events[one];

	if (batch->headers[one] != batch->headers[other])
		return false;
	for (unsigned i = 0; i < event_field_count(event->type); i++)
		if (event->field[i].integer != batch->events[other].field[i].integer)
			return false;
	return true;
}

/* Of the lengths that fit, the one that holds furthest back: a round may itself end in a repeat. */
static size_t round_length(const struct record_batch *batch)
{
	size_t best = 0, best_from = batch->count;

	for (size_t length = 1; length <= LOOP_MAX_EVENTS && length < best_from; length++) {
		size_t from = batch->count - length;

		while (from && is_same_record(batch, from - 1, from - 1 + length))
			from--;
		if (from + 2 * length <= batch->count && from < best_from) {
			best = length;
			best_from = from;
		}
	}
	return best;
}

bool loop_find(struct ring_loop *loop, const struct record_batch *batch)
{
	if (!batch->count || !event_can_loop(&batch->events[batch->count - 1]))
		return false;

	const size_t length = round_length(batch), first = batch->count - length;

	loop->found = (struct event_loop){batch->events + first, length, loop->times, 0};
	loop->headers = batch->headers + first;
	loop->round_words = 0;
	for (size_t i = 0; i < length; i++) {
		const struct event *event = &loop->found.events[i];

		if (!event_can_loop(event))
			return false;
		loop->round_words += record_words(event->type);
	}
	return length != 0;
}

/* The stretch of the timebase that process_ts would use, giving `ts`. A copy stays in registers. */
static inline struct stretch usual_stretch(const struct process *process, bool is_in_ns)
{
	struct stretch stretch = process->timebase->latest;

	stretch.from.ns -= process->epoch_ns;
	stretch.length = process->uses_counter && !is_in_ns ? stretch.length : 0;
	return stretch;
}

ALWAYS_INLINE int64_t ts_of(struct stretch *stretch, const struct process *process, uint64_t time,
			    bool is_in_ns)
{
	if (__builtin_expect(stretch_holds(stretch, time), 1))
		return stretch_ns(stretch, time);

	const int64_t ts = process_ts(process, time, is_in_ns);

	*stretch = usual_stretch(process, is_in_ns);
	return ts;
}

/* Takes the times of a round's `nth` record, first found `at`, for as long as it stays the same. */
ALWAYS_INLINE void follow_record(struct ring_loop *loop, const struct process *process,
				 const struct mapped_ring *ring, enum event_type type, size_t nth,
				 uint64_t at)
{
	const uint64_t mask = ring->capacity / sizeof(uint64_t) - 1;
	const volatile uint64_t *const words = ring->shared->words;
	const uint64_t header = loop->headers[nth], round_words = loop->round_words;
	const union field *field = loop->found.events[nth].field;
	const size_t length = loop->found.length, rounds = loop->found.rounds;
	const bool is_in_ns = record_flags(header) & RECORD_IN_NS;
	struct stretch stretch = usual_stretch(process, is_in_ns);
	size_t round = 0;

	for (; round < rounds; round++, at += round_words) {
		const volatile uint64_t *record = &words[at & mask];
		uint64_t difference = record[0] ^ header;

		record_prefetch(record);
#pragma GCC unroll 8
		for (unsigned i = 0; i < event_field_count(type); i++)
			difference |=
				record[2 + event_is_span(type) + i] ^ (uint64_t)field[i].integer;
		if (difference)
			break;

		const int64_t start = ts_of(&stretch, process, record[1], is_in_ns);
		const int64_t end =
			event_is_span(type) ? ts_of(&stretch, process, record[2], is_in_ns) : start;

		loop->times[round * length + nth] =
			(struct event_time){start, end > start ? end - start : 0};
	}
	loop->found.rounds = round;
}

bool loop_follow(struct ring_loop *loop, const struct process *process, struct mapped_ring *ring,
		 uint64_t head)
{
	struct event_loop *found = &loop->found;
	const uint64_t written = head - ring->taken;
	const uint64_t whole = written / loop->round_words, room = LOOP_BATCH / found->length;
	uint64_t at = ring->taken;

	if (written > ring->capacity / sizeof(uint64_t))
		return false;
	found->rounds = whole < room ? whole : room;
	for (size_t i = 0; i < found->length; i++) {
#define FOLLOW(type) follow_record(loop, process, ring, type, i, at)
		SWITCH_ON_EVENT_TYPE(found->events[i].type, FOLLOW);
#undef FOLLOW
		at += record_words(found->events[i].type);
	}
	ring->taken += found->rounds * loop->round_words;
	return found->rounds != 0;
}
