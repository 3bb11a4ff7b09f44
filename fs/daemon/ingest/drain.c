#include "fs/daemon/ingest/drain.h"

#include "fs/daemon/ingest/process/comms.h"
#include "fs/daemon/ingest/process/records.h"
#include "fs/daemon/ingest/process/rings.h"
#include "lib/base/memory.h"

static void record_loss(struct recorder *recorder, const struct process *process, int32_t tid,
			int64_t ts, uint64_t count, const char *cause)
{
	recorder_add_own(recorder, &(struct event){
					   .type = EVENT_LOST,
					   .tid = tid,
					   .ts = ts,
					   .name = name_pool_text(process->name_pool, cause),
					   .process = &process->info,
					   .field[LOST_COUNT].integer = (int64_t)count,
				   });
}

/* An agent's counts only grow. This gives the part that is new, which the caller must record. */
static uint64_t take_new_loss(struct stream *stream, uint64_t total)
{
	const uint64_t count =
		total > stream->lost && total <= INT64_MAX ? total - stream->lost : 0;

	stream->lost += count;
	stream->has_moved |= count != 0;
	return count;
}

/* Nothing after a bad word can be told from noise, so the count is only an estimate. */
static void skip_garbage(struct recorder *recorder, struct process *process,
			 struct mapped_ring *ring, uint64_t head)
{
	const uint64_t words = head - ring->taken, most = ring->capacity / sizeof(uint64_t);
	const uint64_t count = (words < most ? words : most) / record_words(EVENT_SEND) + 1;

	ring->taken = head;
	if (!process->is_garbled)
		process_log(process,
			    "something overwrote one of its rings, perhaps a stray pointer in the "
			    "program; the `lost` events named garbled are estimates");
	process->is_garbled = true;
	record_loss(recorder, process, 0, process_now(process), count, "garbled");
}

/* For what recorder_take leaves. False if it is no record. */
static bool take_rare_record(struct recorder *recorder, struct process *process,
			     struct stream *stream, uint64_t head)
{
	struct event event;
	int64_t *lost = &event.field[LOST_COUNT].integer;
	SCOPED_BUFFER spelling = {0};

	if (!record_read(process, stream->rings, head, &event, &spelling))
		return false;
	if (event.type == EVENT_LOST)
		*lost = (int64_t)take_new_loss(stream, (uint64_t)*lost);
	if (spelling.size)
		recorder_add_spelled(recorder, &event, buffer_text(&spelling));
	else if (event.type != EVENT_LOST || *lost)
		recorder_add(recorder, &event);
	return true;
}

/* False if it had to stop because the store is full. */
static bool drain_ring(struct recorder *recorder, struct process *process, struct stream *stream,
		       struct mapped_ring *ring)
{
	/* Acquire: pairs with the agent's release, and gives us the words before the head. */
	const uint64_t head = atomic_load_explicit(&ring->shared->head, memory_order_acquire);
	const struct recorder_progress *progress = recorder_progress(recorder);

	while (ring->taken != head && !progress->full_error) {
		stream->has_moved = process->has_new_events = true;
		if (!recorder_take(recorder, process, ring, head) &&
		    !take_rare_record(recorder, process, stream, head)) {
			skip_garbage(recorder, process, ring, head);
			break;
		}
		recorder_make_room(recorder);
	}
	return ring->taken == head;
}

/* Once a thread has written to a newer ring, it never comes back to this one. */
static bool is_superseded(const struct mapped_ring *ring)
{
	for (const struct mapped_ring *newer = ring->newer; newer; newer = newer->newer)
		if (newer->shared->head)
			return true;
	return ring->newer && ring->shared->retired;
}

static bool drain_stream(struct recorder *recorder, struct process *process, struct stream *stream)
{
	for (struct mapped_ring *ring; (ring = stream->rings);) {
		const bool is_done = is_superseded(ring);

		if (!drain_ring(recorder, process, stream, ring))
			return false;
		if (!is_done)
			break;
		if (!recorder_flush(recorder))
			return false;
		process_free_oldest_ring(process, stream);
	}
	return true;
}

static void record_new_loss(struct recorder *recorder, struct process *process,
			    struct stream *stream, int32_t tid, uint64_t total)
{
	/* A flush between taking the count and recording it would store a position that skips it.
	 */
	recorder_make_room(recorder);

	const uint64_t count = take_new_loss(stream, total);

	if (count)
		record_loss(recorder, process, tid, process_now(process), count, "");
}

/* Unsigned, since the agent's counts may be anything. */
static void record_uncollected(struct recorder *recorder, struct process *process)
{
	uint64_t due = (uint64_t)process->page->status.events_due;

	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		due += (uint64_t)process->page->threads[slot].events_due;
	if (!due || due > UINT32_MAX)
		return;
	record_loss(recorder, process, 0, process_now(process), due, "uncollected");
	process_log(process,
		    "%u kernels, copies or ranges had begun but were not collected; they count as "
		    "lost",
		    (unsigned)due);
}

/*
 * A new one at once, as other members' events may name this process by its place in it. Again only
 * along with other events, so that an idle job's cannot crowd those out under `keep`.
 */
static void record_comms(struct recorder *recorder, struct process *process, bool is_last)
{
	const bool repeats = process->has_new_events || is_last;
	struct event event;

	if (!process->has_new_events && !process->sources)
		return;
	process->has_new_events = false;
	for (uint32_t slot = 0; !recorder_progress(recorder)->full_error &&
				process_next_new_comm(process, repeats, &slot, &event);)
		recorder_add_own(recorder, &event);
}

void drain_process(struct recorder *recorder, struct process *process, bool is_last)
{
	const struct recorder_progress *progress = recorder_progress(recorder);

	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		struct stream *stream = &process->streams[slot];
		const struct shared_thread *thread = &process->page->threads[slot];
		/* Read first, so that the loss is recorded after the events that came before it. */
		const uint64_t lost = thread->lost;
		const int32_t tid = thread->tid;
		const bool is_drained = drain_stream(recorder, process, stream);
		const uint64_t discarded =
			!is_drained && is_last ? stream_waiting_events(stream) : 0;

		if (discarded)
			record_loss(recorder, process, tid, process_now(process), discarded,
				    store_gap_name(STORE_FULL));
		if (is_last || !progress->full_error)
			record_new_loss(recorder, process, stream, tid, lost);
	}
	if (is_last || !progress->full_error)
		record_new_loss(recorder, process, &process->ringless, 0,
				process->page->status.lost);
	record_comms(recorder, process, is_last);
	if (is_last)
		record_uncollected(recorder, process);
}
