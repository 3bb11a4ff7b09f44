/* Taking events out of a process's rings, each exactly once. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "fs/daemon/ingest/process/loops.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"

/* Where an earlier daemon had stored the stream up to. */
static struct stream_position stored_position(struct session *session, struct process *process,
					      uint32_t slot)
{
	const struct process_row *row = summary_process(session->summary, &process->info);

	for (size_t i = 0; i < row->position_count; i++)
		if (row->positions[i].stream == slot)
			return row->positions[i];
	return (struct stream_position){0};
}

static int charge_ring(uid_t user, uint64_t capacity, struct failure *why)
{
	if (quota_take(user, QUOTA_MAPPINGS, 1, why))
		return -EDQUOT;
	if (!quota_take(user, QUOTA_RING_BYTES, capacity, why))
		return 0;
	quota_return(user, QUOTA_MAPPINGS, 1);
	return -EDQUOT;
}

static void refund_ring(uid_t user, uint64_t capacity)
{
	quota_return(user, QUOTA_MAPPINGS, 1);
	quota_return(user, QUOTA_RING_BYTES, capacity);
}

static void free_ring(const struct process *process, struct mapped_ring *ring)
{
	munmap(ring->shared, ring_mapping_bytes(ring->capacity));
	refund_ring(process->caller.uid, ring->capacity);
	free(ring);
}

/* The store can be one block ahead of the tail, if a daemon was killed between the two. */
static uint64_t resume_point(const struct mapped_ring *ring, struct stream_position stored)
{
	const uint64_t tail = ring->shared->tail;

	if (ring->generation < stored.generation)
		return ring->shared->head;
	return ring->generation == stored.generation && stored.words > tail ? stored.words : tail;
}

int process_add_ring(struct session *session, struct process *process,
		     const struct wire_ring *description, int fd, struct failure *why)
{
	const uint64_t capacity = description->capacity;

	if (description->thread >= LIMIT_THREADS || capacity < RING_BYTES_MIN ||
	    capacity > RING_BYTES_MAX || (capacity & (capacity - 1)))
		return FAIL(why, EINVAL, "it described a ring that cannot be");

	struct stream *stream = process_stream(process, description->thread);
	struct mapped_ring **end = &stream->rings;

	if (description->generation <= stream->last_generation)
		return 0;
	if (charge_ring(process->caller.uid, capacity, why))
		return -EDQUOT;

	struct shared_ring *shared = map_shared_memory(fd, ring_mapping_bytes(capacity), NULL);

	if (!shared) {
		refund_ring(process->caller.uid, capacity);
		return FAIL(why, EBADF, "one of its rings could not be mapped");
	}
	while (*end)
		end = &(*end)->newer;
	*end = must_calloc(1, sizeof(**end));
	**end = (struct mapped_ring){shared, capacity, description->generation, 0, NULL};
	(*end)->taken = resume_point(*end, stored_position(session, process, description->thread));
	shared->tail = (*end)->taken;
	stream->last_generation = description->generation;
	return 0;
}

void process_free_rings(struct process *process)
{
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		for (struct mapped_ring *ring; (ring = process->streams[slot].rings);) {
			process->streams[slot].rings = ring->newer;
			free_ring(process, ring);
		}
	}
}

static void record_loss(struct session *session, const struct process *process, int32_t tid,
			int64_t ts, uint64_t count, const char *cause)
{
	recorder_add_own(session, &(struct event){
					  .type = EVENT_LOST,
					  .tid = tid,
					  .ts = ts,
					  .name = name_pool_text(&session->summary->names, cause),
					  .process = &process->info,
					  .field[LOST_COUNT].integer = (int64_t)count,
				  });
}

/* An agent's counts only grow. This gives the part that is new, which the caller must tell. */
static uint64_t take_new_loss(struct stream *stream, uint64_t total)
{
	const uint64_t count =
		total > stream->lost && total <= INT64_MAX ? total - stream->lost : 0;

	stream->lost += count;
	stream->has_moved |= count != 0;
	return count;
}

uint64_t process_untold_loss(const struct process *process)
{
	uint64_t untold = 0;

	for (uint32_t slot = 0; slot <= process->stream_count; slot++) {
		const bool is_whole = slot == process->stream_count;
		const uint64_t told = is_whole ? process->whole.lost : process->streams[slot].lost;
		const uint64_t total =
			is_whole ? process->page->status.lost : process->page->threads[slot].lost;

		untold += total > told ? total - told : 0;
	}
	return untold;
}

/* Nothing after a bad word can be told from noise, so the count is only an estimate. */
static void skip_garbage(struct session *session, struct process *process, struct mapped_ring *ring,
			 uint64_t head)
{
	const uint64_t words = head - ring->taken, most = ring->capacity / sizeof(uint64_t);
	const uint64_t count = (words < most ? words : most) / record_words(EVENT_SEND) + 1;

	ring->taken = head;
	if (!process->is_garbled)
		process_log(session, process,
			    "something overwrote one of its rings, perhaps a stray pointer in the "
			    "program; the `lost` events named garbled are estimates");
	process->is_garbled = true;
	record_loss(session, process, 0, session_now(session), count, "garbled");
}

static void take_batch(struct session *session, struct stream *stream, struct record_batch *batch)
{
	struct event *last = &batch->events[batch->count - 1];

	if (last->type == EVENT_LOST) {
		int64_t *lost = &last->field[LOST_COUNT].integer;

		*lost = (int64_t)take_new_loss(stream, (uint64_t)*lost);
		batch->count -= *lost == 0;
	}
	recorder_add(session, batch->events, batch->count);
}

/* False if it had to stop because the store is full. */
static bool drain_ring(struct session *session, struct process *process, struct stream *stream,
		       struct mapped_ring *ring)
{
	/* Acquire: pairs with the agent's release, and gives us the words before the head. */
	const uint64_t head = atomic_load_explicit(&ring->shared->head, memory_order_acquire);
	struct recorder *recorder = &session->recorder;
	struct record_batch batch;
	struct ring_loop loop;
	bool is_looping = false;

	while (ring->taken != head && !recorder->full_error) {
		stream->has_moved = recorder->has_traced = true;
		if (is_looping && loop_follow(&loop, session, process, ring, head)) {
			recorder_add_loop(session, &loop.found);
		} else if (records_read(session, process, ring, head, &batch)) {
			take_batch(session, stream, &batch);
			is_looping = loop_find(&loop, &batch);
		} else {
			skip_garbage(session, process, ring, head);
			break;
		}
		if (block_is_full(&recorder->encoder))
			recorder_flush(session);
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

static bool drain_stream(struct session *session, struct process *process, struct stream *stream)
{
	for (struct mapped_ring *ring; (ring = stream->rings);) {
		const bool is_done = is_superseded(ring);

		if (!drain_ring(session, process, stream, ring))
			return false;
		if (!is_done)
			break;
		if (!recorder_flush(session))
			return false;
		stream->rings = ring->newer;
		free_ring(process, ring);
	}
	return true;
}

/* Steps over the records that a full store leaves in a stream's rings, and counts them. */
static uint64_t discard_rest(struct stream *stream)
{
	uint64_t count = 0;

	for (struct mapped_ring *ring = stream->rings; ring; ring = ring->newer) {
		const uint64_t head = ring->shared->head, words = ring->capacity / sizeof(uint64_t);

		while (head - ring->taken - 1 < words) {
			const unsigned type = record_type(ring->shared->words[ring->taken % words]);

			if (!is_agents_type(type))
				break;
			count += type != EVENT_LOST;
			ring->taken += record_words((enum event_type)type);
		}
	}
	return count;
}

static void tell_loss(struct session *session, struct process *process, struct stream *stream,
		      int32_t tid, uint64_t total)
{
	/* A flush between taking the count and telling it would store a position that skips it. */
	if (block_is_full(&session->recorder.encoder))
		recorder_flush(session);

	const uint64_t count = take_new_loss(stream, total);

	if (count)
		record_loss(session, process, tid, session_now(session), count, "");
}

/* Unsigned, since the agent's counts may be anything. */
static void tell_uncollected(struct session *session, struct process *process)
{
	uint64_t due = (uint64_t)process->page->status.events_due;

	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		due += (uint64_t)process->page->threads[slot].events_due;
	if (!due || due > UINT32_MAX)
		return;
	record_loss(session, process, 0, session_now(session), due, "uncollected");
	process_log(session, process,
		    "%u kernels, copies or ranges had begun but were not collected; they count as "
		    "lost",
		    (unsigned)due);
}

void process_drain(struct session *session, struct process *process, bool is_last)
{
	process_refresh(session, process);
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		struct stream *stream = &process->streams[slot];
		const struct shared_thread *thread = &process->page->threads[slot];
		/* Read first, so that the loss is told after the events that came before it. */
		const uint64_t lost = thread->lost;
		const int32_t tid = thread->tid;
		const bool is_drained = drain_stream(session, process, stream);
		const uint64_t discarded = !is_drained && is_last ? discard_rest(stream) : 0;

		if (discarded)
			record_loss(session, process, tid, session_now(session), discarded,
				    "store full");
		if (is_last || !session->recorder.full_error)
			tell_loss(session, process, stream, tid, lost);
	}
	if (is_last || !session->recorder.full_error)
		tell_loss(session, process, &process->whole, 0, process->page->status.lost);
	if (is_last)
		tell_uncollected(session, process);
}

static struct stream_position position_of(const struct stream *stream, uint32_t slot)
{
	const struct mapped_ring *ring = stream->rings;

	return (struct stream_position){slot, ring ? ring->generation : 0, ring ? ring->taken : 0,
					stream->lost};
}

typedef void stream_visitor(struct session *session, const struct process *process,
			    struct stream *stream, uint32_t slot);

static void visit_moved_streams(struct session *session, stream_visitor *visit)
{
	for (size_t i = 0; i < session->process_count; i++) {
		struct process *process = session->processes[i];

		for (uint32_t slot = 0; slot < process->stream_count; slot++)
			if (process->streams[slot].has_moved)
				visit(session, process, &process->streams[slot], slot);
		if (process->whole.has_moved)
			visit(session, process, &process->whole, PROCESS_STREAM);
	}
}

static void add_position(struct session *session, const struct process *process,
			 struct stream *stream, uint32_t slot)
{
	const struct stream_position position = position_of(stream, slot);

	block_add_position(&session->recorder.encoder, process->info.key, &position);
}

static void release_words(struct session *session, const struct process *process,
			  struct stream *stream, uint32_t slot)
{
	const struct stream_position position = position_of(stream, slot);

	summary_set_position(session->summary, process->info.key, &position);
	/* Release: we have finished with these words before the agent may write over them. */
	if (stream->rings)
		atomic_store_explicit(&stream->rings->shared->tail, position.words,
				      memory_order_release);
	stream->has_moved = false;
}

void processes_add_positions(struct session *session)
{
	visit_moved_streams(session, add_position);
}

void processes_release_drained(struct session *session)
{
	visit_moved_streams(session, release_words);
}
