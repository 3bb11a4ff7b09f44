/* What the hot path leaves over: a ring that is missing or full, losses, and folded polls. */
#include "agent/core/emit.h"

#include "agent/core/base/names.h"
#include "agent/core/session/link.h"

#define CORR_BATCH 1024

enum put_result {
	PUT_DONE,
	PUT_DONE_FILLING,
	PUT_NO_RING,
	PUT_FULL,
};

struct record {
	uint64_t header, start, end;
	const int64_t *fields;
	const char *spelling; /* of its label, with room for whole words; or NULL */
};

/* A call that began under an earlier session, or in the parent of a fork, belongs to none. */
static bool is_current(const struct agent_thread *thread)
{
	return thread->is_traced &&
	       thread->epoch == atomic_load_explicit(&agent_epoch, memory_order_relaxed);
}

/* The record that follows publishes it. */
static void put_spelling(struct agent_ring *ring, const char *text, uint32_t length)
{
	uint64_t *words = ring->shared->words;

	words[ring->head++ & ring->mask] =
		record_header((enum event_type)RECORD_SPELLING, API_NONE, 0, length, 0);
	for (uint32_t at = 0; at < length; at += sizeof(*words))
		memcpy(&words[ring->head++ & ring->mask], text + at, sizeof(*words));
}

/* Under the read lock. A loss goes in first, so that it shows where it happened. */
static enum put_result try_put(struct agent_thread *thread, struct agent_ring *ring,
			       const struct record *record)
{
	if (ring == &no_ring)
		return PUT_NO_RING;

	const enum event_type type = (enum event_type)record_form(record->header);
	const uint64_t capacity = ring->mask + 1;
	/* Acquire: the daemon has finished reading the words before the tail. */
	const uint64_t tail = atomic_load_explicit(&ring->shared->tail, memory_order_acquire);
	const unsigned loss_words = thread->has_untold_loss ? record_words(EVENT_LOST) : 0;
	const uint32_t length =
		record->spelling ? (uint32_t)strnlen(record->spelling, SPELLING_BYTES - 1) : 0;
	const unsigned words = (length ? spelling_words(length) : 0) + record_words(type);

	if (ring->head - tail + loss_words + words > capacity) {
		ring->limit = 0;
		return PUT_FULL;
	}
	if (loss_words) {
		const uint64_t end = event_is_span(form_type(type)) ? record->end : record->start;
		const unsigned flags = record_flags(record->header) & RECORD_IN_NS;

		agent_ring_put(ring, EVENT_LOST,
			       record_header(EVENT_LOST, API_NONE, flags, NAME_NONE, thread->tid),
			       end, end,
			       (const int64_t[LOST_FIELDS]){(int64_t)thread->shared->lost});
		thread->has_untold_loss = false;
	}
	if (length)
		put_spelling(ring, record->spelling, length);
	agent_ring_put(ring, type, record->header, record->start, record->end, record->fields);

	/* Come back here each eighth of a ring, to wake the daemon in good time. */
	const uint64_t stride = capacity / 8, room = tail + capacity - ring->head;
	const bool is_due = !length || (ring->head - words) / stride != ring->head / stride;

	ring->limit = ring->head + (stride < room ? stride : room);
	return is_due && ring->head - tail >= stride ? PUT_DONE_FILLING : PUT_DONE;
}

static void put(struct agent_thread *thread, const struct record *record)
{
	while (is_current(thread)) {
		urcu_bp_read_lock();
		const enum put_result result =
			try_put(thread, rcu_dereference(*thread->ring), record);
		urcu_bp_read_unlock();

		if (result == PUT_DONE_FILLING || (result == PUT_FULL && !thread->has_untold_loss))
			link_nudge();
		if (result == PUT_DONE || result == PUT_DONE_FILLING)
			return;
		if (result == PUT_NO_RING || !link_await_room()) {
			/* Release: after the events that came before the loss. */
			atomic_store_explicit(&thread->shared->lost, thread->shared->lost + 1,
					      memory_order_release);
			thread->has_untold_loss = true;
			return;
		}
	}
}

/* The folds are kept in the order in which they last polled, which is the order they ended. */
static void put_folds(struct agent_thread *thread)
{
	struct shared_thread *shared = thread->shared;
	const uint32_t count = shared->fold_count;

	for (uint32_t i = 0; i < count && i < OPEN_FOLDS; i++) {
		const struct open_fold fold = shared->folds[i];
		const bool is_run = fold.repeat > 1;
		const int64_t fields[CALL_FIELDS] = {[CALL_REPEAT] =
							     is_run ? (int64_t)fold.repeat : 0,
						     [CALL_BUSY] = is_run ? (int64_t)fold.busy : 0};

		put(thread, &(struct record){record_header(EVENT_CALL, (enum api)fold.api, 0,
							   fold.name, thread->tid),
					     fold.first, fold.last, fields, NULL});
		shared->folds[i].repeat = 0;
	}
	shared->fold_count = 0;
}

static void put_with_folds(struct agent_thread *thread, const struct record *record)
{
	const int saved = errno;

	if (is_current(thread) && rcu_dereference(*thread->ring) == &no_ring)
		rings_request(thread->ring);
	thread->writing = true;
	put_folds(thread);
	if (record)
		put(thread, record);
	thread->writing = false;
	errno = saved;
}

void agent_emit_spelled(struct agent_thread *thread, uint64_t header, uint64_t start, uint64_t end,
			const int64_t *fields, const char *spelling)
{
	if (thread->writing || thread->has_no_slot)
		agent_count_lost(1);
	else
		put_with_folds(thread, &(struct record){header, start, end, fields, spelling});
}

void agent_emit_slow(struct agent_thread *thread, uint64_t header, uint64_t start, uint64_t end,
		     const int64_t *fields)
{
	agent_emit_spelled(thread, header, start, end, fields, NULL);
}

void emit_folds(struct agent_thread *thread)
{
	if (thread->shared->fold_count && !thread->writing)
		put_with_folds(thread, NULL);
}

/* Sends the thread's next event by the slow path, which puts the folds before it. */
static void close_fast_path(struct agent_thread *thread)
{
	urcu_bp_read_lock();
	struct agent_ring *ring = rcu_dereference(*thread->ring);

	if (ring != &no_ring)
		ring->limit = 0;
	urcu_bp_read_unlock();
}

static uint32_t fold_of_same_call(const struct shared_thread *shared, uint32_t name)
{
	uint32_t i = 0;

	while (i < OPEN_FOLDS && agent_name_plain(shared->folds[i].name) != agent_name_plain(name))
		i++;
	return i;
}

void agent_fold_poll(struct agent_thread *thread, enum api api, uint32_t name, uint64_t start,
		     uint64_t end)
{
	struct shared_thread *shared = thread->shared;
	struct open_fold fold = {.first = start, .name = name, .api = api};
	uint32_t i = 0;

	if (start && (thread->has_no_slot || thread->writing)) {
		agent_count_lost(1);
		return;
	}
	while (i < shared->fold_count && shared->folds[i].name != name)
		i++;
	/* Polls from more sites than fit share one, or else no run could grow. */
	if (i == OPEN_FOLDS)
		i = fold_of_same_call(shared, name);
	if (!start || i == OPEN_FOLDS ||
	    (shared->fold_count && shared->folds[0].last < agent_recording_since()))
		emit_folds(thread);
	if (!start)
		return;
	if (i >= shared->fold_count) {
		close_fast_path(thread);
		i = shared->fold_count++;
	} else {
		fold = shared->folds[i];
	}
	for (; i + 1 < shared->fold_count; i++)
		shared->folds[i] = shared->folds[i + 1];
	fold.last = end;
	fold.busy += end - start;
	fold.repeat++;
	shared->folds[i] = fold;
}

int64_t agent_next_corr(void)
{
	static _Atomic int64_t batches;
	static _Thread_local int64_t last;

	if (last % CORR_BATCH == 0)
		last = atomic_fetch_add_explicit(&batches, 1, memory_order_relaxed) * CORR_BATCH;
	return ++last;
}
