#include "lib/totals/stragglers.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/text/table.h"
#include "lib/totals/meetings.h"

/* One rank's collectives may be drained this far ahead of another's. */
#define SLOTS_PER_SERIES (128 * 1024)
#define SLOTS_IN_ALL (256 * 1024)
#define FIRST_SLOTS 2
#define MOST_SERIES (16 * 1024)

struct stragglers *stragglers_new(struct name_pool *names)
{
	struct stragglers *stragglers = must_calloc(1, sizeof(*stragglers));

	stragglers->names = names;
	return stragglers;
}

static void drop_series(struct stragglers *stragglers)
{
	for (size_t i = 0; i < stragglers->series.count; i++)
		free(((struct series *)stragglers->series.values[i])->slots);
	map_free(&stragglers->series);
	stragglers->slot_count = 0;
	stragglers->recent_series = NULL;
}

void stragglers_free(struct stragglers *stragglers)
{
	if (!stragglers)
		return;
	drop_series(stragglers);
	map_free(&stragglers->suspects);
	free(stragglers);
}

struct suspect *stragglers_suspect(struct stragglers *stragglers, struct suspect_key key)
{
	struct suspect *suspect = stragglers->recent_suspect;

	if (suspect && !memcmp(map_key(suspect), &key, sizeof(key)))
		return suspect;
	suspect = map_find(&stragglers->suspects, &key, sizeof(key));
	if (!suspect && stragglers->suspects.count < LIMIT_PROCESS_ROWS)
		suspect = map_add(&stragglers->suspects, &key, sizeof(key), sizeof(*suspect));
	stragglers->recent_suspect = suspect;
	return suspect;
}

void stragglers_settle(struct stragglers *stragglers, uint64_t job, const struct meeting *meeting)
{
	/* A rank that left early, as the root of a broadcast can, did not wait for the last. */
	const uint64_t caused = meeting->lead < meeting->spent ? meeting->lead : meeting->spent;

	if (meeting->count < 2)
		return;
	/* With members unseen, the last one seen is to blame only if it hardly waited itself. */
	if (meeting->count < meeting->size && meeting->last_dur >= caused / (meeting->count - 1))
		return;

	struct suspect *suspect =
		stragglers_suspect(stragglers, (struct suspect_key){job, meeting->last_rank});

	if (suspect)
		suspect_was_last(suspect, meeting->last_ts, caused);
}

static void settle_all(struct stragglers *stragglers)
{
	for (size_t i = 0; i < stragglers->series.count; i++) {
		const struct series *series = stragglers->series.values[i];
		const struct series_key *key = map_key(series);

		for (size_t j = 0; j < series->capacity; j++)
			stragglers_settle(stragglers, key->job, &series->slots[j]);
	}
	drop_series(stragglers);
}

static void resize(struct stragglers *stragglers, struct series *series, size_t capacity)
{
	struct meeting *slots = must_calloc(capacity, sizeof(*slots));

	for (size_t i = 0; i < series->capacity; i++)
		if (series->slots[i].count)
			slots[series->slots[i].seq & (capacity - 1)] = series->slots[i];
	free(series->slots);
	stragglers->slot_count += capacity - series->capacity;
	series->slots = slots;
	series->capacity = capacity;
}

static struct series *series_of(struct stragglers *stragglers, const struct series_key *key)
{
	struct series *series = stragglers->recent_series;

	if (series && !memcmp(map_key(series), key, sizeof(*key)))
		return series;
	series = map_find(&stragglers->series, key, sizeof(*key));
	if (!series) {
		/* Nothing says when a communicator is freed, so they are all forgotten at times. */
		if (stragglers->series.count >= MOST_SERIES)
			settle_all(stragglers);
		series = map_add(&stragglers->series, key, sizeof(*key), sizeof(*series));
		resize(stragglers, series, FIRST_SLOTS);
	}
	stragglers->recent_series = series;
	return series;
}

/* The slot for `seq`. Another collective is in it only if there is no room to grow. */
static struct meeting *slot_for(struct stragglers *stragglers, struct series *series, uint64_t seq)
{
	for (;;) {
		struct meeting *slot = &series->slots[seq & (series->capacity - 1)];
		const uint64_t apart = seq > slot->seq ? seq - slot->seq : slot->seq - seq;

		if (!slot->count || !apart || apart >= SLOTS_PER_SERIES ||
		    stragglers->slot_count + series->capacity > SLOTS_IN_ALL)
			return slot;
		resize(stragglers, series, 2 * series->capacity);
	}
}

static uint64_t times_capped(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static struct meeting combine(const struct meeting *a, const struct meeting *b)
{
	const bool a_is_later =
		a->last_ts != b->last_ts ? a->last_ts > b->last_ts : a->last_rank > b->last_rank;
	const struct meeting *earlier = a_is_later ? b : a;
	struct meeting both = a_is_later ? *a : *b;
	const uint64_t gap = (uint64_t)(both.last_ts - earlier->last_ts);

	both.count += earlier->count;
	both.lead =
		add_capped(add_capped(both.lead, earlier->lead), times_capped(gap, earlier->count));
	both.spent = add_capped(add_capped(both.spent, earlier->spent), earlier->last_dur);
	return both;
}

void stragglers_meet(struct stragglers *stragglers, const struct series_key *key,
		     const struct meeting *entered)
{
	struct series *series = series_of(stragglers, key);
	struct meeting *slot = slot_for(stragglers, series, entered->seq);

	if (entered->seq > series->latest)
		series->latest = entered->seq;
	if (slot->count && slot->seq == entered->seq) {
		*slot = combine(slot, entered);
	} else {
		stragglers_settle(stragglers, key->job, slot);
		*slot = *entered;
	}
	if (slot->count >= slot->size) {
		stragglers_settle(stragglers, key->job, slot);
		slot->count = 0;
	}
}

static void add_collective(struct stragglers *stragglers, struct suspect *suspect,
			   const struct event *event)
{
	const int64_t size = event->field[COLL_SIZE].integer, seq = event->field[COLL_SEQ].integer;
	const struct series_key key = {event->process->job, event->api,
				       (uint64_t)event->field[COLL_COMM].integer};

	if (size < 2 || size > LIMIT_RANK || seq < 1)
		return;
	suspect_arrived(suspect, event->ts);
	stragglers_meet(stragglers, &key,
			&(const struct meeting){.seq = (uint64_t)seq,
						.count = 1,
						.size = (uint32_t)size,
						.last_rank = event->process->rank,
						.last_ts = event->ts,
						.last_dur = (uint64_t)event->dur});
}

void stragglers_add(struct stragglers *stragglers, const struct event *event)
{
	struct suspect *suspect = stragglers_suspect(
		stragglers, (struct suspect_key){event->process->job, event->process->rank});

	if (!suspect)
		return;
	if (event->type == EVENT_COLL)
		add_collective(stragglers, suspect, event);
	/* A collective's own kernels are the waiting, not its cause. */
	else if (event->type == EVENT_KERNEL && !kernel_communicates(event->name))
		suspect_ran(suspect, event->name, event->ts, event->dur);
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = *(void *const *)left, *b = *(void *const *)right;
	const struct suspect_key *a_key = map_key(a), *b_key = map_key(b);

	if (a->caused != b->caused)
		return ORDER(b->caused, a->caused);
	if (a->times_last != b->times_last)
		return ORDER(b->times_last, a->times_last);
	return a_key->rank != b_key->rank ? ORDER(a_key->rank, b_key->rank)
					  : ORDER(a_key->job, b_key->job);
}

void render_stragglers(struct stragglers *stragglers, struct buffer *out)
{
	struct table table;

	settle_all(stragglers);
	ARRAY_SORT(stragglers->suspects.values, stragglers->suspects.count, compare_suspects);
	table_begin(&table, "RANK TIMES_LAST WAIT_CAUSED_NS KERNEL");
	for (size_t i = 0; i < stragglers->suspects.count; i++) {
		struct suspect *suspect = stragglers->suspects.values[i];
		const struct suspect_key *key = map_key(suspect);
		const struct name *kernel = suspect_close(suspect);

		if (!suspect->interval_count)
			continue;
		table_integer(&table, key->rank);
		table_count(&table, suspect->times_last);
		table_count(&table, suspect->caused);
		table_text(&table, kernel && suspect->times_last ? kernel->text : "");
	}
	table_finish(&table, out);
}
