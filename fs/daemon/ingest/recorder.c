#include "fs/daemon/ingest/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/files/follow.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/session/daemon.h"
#include "lib/abi/clock.h"
#include "lib/store/space.h"
#include "lib/totals/checkpoint.h"

#define CHECKPOINT_FILE "totals"
#define CHECKPOINT_EVERY_BYTES (64 * MIB)
/* A flight recorder's store is this many segments, so a trim takes that share of it. */
#define KEEP_SEGMENTS 8
/* A full store resumes only with this much room, so that it does not flap. */
#define RESUME_BYTES (256 * KIB)

static void log_damage(void *session, const char *text)
{
	session_log(session, "%s", text);
}

static int replay(struct session *session, struct store_cursor from)
{
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	uint64_t missing;
	int item;

	store_snapshot(session->store, from.sequence, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, from);
	while ((item = store_read(&reader, &missing)) > STORE_END) {
		if (item == STORE_BLOCK) {
			if (reader.header.flags & BLOCK_IMPORTED)
				continue;
			missing = block_open(&decoder, &reader.header, reader.payload.data)
					  ? reader.header.event_count
					  : summary_add_block(session->summary, &decoder);
		}
		if (missing)
			session_log(session, "the tables lack %" PRIu64 " events that are %s",
				    missing, item == STORE_TRIMMED ? "trimmed" : "damaged");
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	return item;
}

int recorder_open(struct session *session, struct failure *why)
{
	char *path = session_file(session, CHECKPOINT_FILE);
	struct store_cursor reached = {0};
	int error = checkpoint_read(path, &session->summary, &reached);

	free(path);
	if (error == -EPROTONOSUPPORT)
		return FAIL(why, -error, "a newer gputrace wrote %s", session->path);
	if (error)
		session->summary = summary_new();
	if (error && error != -ENOENT)
		session_log(session,
			    "the saved totals cannot be read, so the events are counted again");
	error = store_open(&session->store, session->path, &reached, log_damage, session, why);
	if (error)
		return error;
	error = replay(session, reached);
	if (error)
		return FAIL(why, -error, "cannot read %s: %s", session->path, strerror(-error));

	struct name_pool *names = &session->summary->names;

	session->self = (struct process_info){.key = session->origin & ~UINT64_C(1),
					      .rank = -1,
					      .pid = getpid(),
					      .host = name_pool_text(names, this_daemon.host),
					      .command = name_pool_text(names, "gputraced")};
	session->recorder.checkpoint_sequence = reached.sequence;
	session->recorder.segment_began_ns = clock_ns(CLOCK_REALTIME);
	session->stored_sequence = store_totals(session->store).end.sequence;
	return 0;
}

void recorder_close(struct session *session)
{
	block_encoder_free(&session->recorder.encoder);
	buffer_free(&session->recorder.block);
	if (session->store)
		store_close(session->store);
	if (session->summary)
		summary_free(session->summary);
}

void recorder_add(struct session *session, const struct event *events, size_t count)
{
	block_add_events(&session->recorder.encoder, events, count);
	summary_add_events(session->summary, events, count);
}

void recorder_add_loop(struct session *session, const struct event_loop *loop)
{
	block_add_loop(&session->recorder.encoder, loop);
	summary_add_loop(session->summary, loop);
}

void recorder_add_own(struct session *session, const struct event *event)
{
	struct recorder *recorder = &session->recorder;

	if (block_is_full(&recorder->encoder))
		recorder_flush(session);
	if (!block_is_full(&recorder->encoder))
		recorder_add(session, event, 1);
	else if (event->type == EVENT_LOST)
		recorder->own_dropped += (uint64_t)event->field[LOST_COUNT].integer;
	else
		recorder->own_dropped++;
}

void recorder_note(struct session *session, enum event_type type, const char *text)
{
	recorder_add_own(session, &(struct event){
					  .type = type,
					  .ts = session_now(session),
					  .name = name_pool_text(&session->summary->names, text),
					  .process = &session->self,
				  });
}

static bool is_flushed(const struct recorder *recorder)
{
	return !recorder->block.size && !recorder->encoder.event_count;
}

void recorder_checkpoint(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	const struct store_cursor end = store_totals(session->store).end;

	/* The totals count what is added, so they match the store only once all of that is in. */
	if (!is_flushed(recorder) || end.sequence == recorder->checkpoint_sequence)
		return;

	char *path = session_file(session, CHECKPOINT_FILE);

	if (!checkpoint_write(path, session->summary, end))
		recorder->checkpoint_sequence = end.sequence;
	recorder->bytes_since_checkpoint = 0;
	free(path);
}

static void end_segment(struct session *session)
{
	store_end_segment(session->store);
	session->recorder.segment_began_ns = clock_ns(CLOCK_REALTIME);
}

/* Age counts back from the last traced event, so a job's last seconds outlive it. */
static void trim(struct session *session)
{
	const struct recorder *recorder = &session->recorder;
	const struct keep_limit keep = session->settings.keep;
	const int64_t since_ns = keep.ns && recorder->last_traced_ns > keep.ns
					 ? recorder->last_traced_ns - keep.ns
					 : 0;

	if (!keep.bytes && !keep.ns)
		return;
	if (keep.bytes ? store_totals(session->store).end.offset >= keep.bytes / KEEP_SEGMENTS
		       : clock_ns(CLOCK_REALTIME) - recorder->segment_began_ns >=
				 keep.ns / KEEP_SEGMENTS)
		end_segment(session);
	/* What goes must first be in the saved totals. */
	if (store_trim(session->store, keep.bytes, since_ns, true) > recorder->checkpoint_sequence)
		recorder_checkpoint(session);
	store_trim(session->store, keep.bytes, since_ns, false);
}

void recorder_keep(struct session *session)
{
	end_segment(session);
	trim(session);
}

static int append(struct session *session, struct buffer *block)
{
	const int error = store_append(session->store, block);

	if (error)
		return error;
	session->recorder.bytes_since_checkpoint += block->size;
	session->stored_sequence = store_totals(session->store).end.sequence;
	if (session->followers)
		follow_wake();
	return 0;
}

static int store_held_block(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	const int error = recorder->block.size ? append(session, &recorder->block) : 0;

	if (error)
		return error;
	recorder->block.size = 0;
	if (recorder->has_traced)
		recorder->last_traced_ns = clock_ns(CLOCK_REALTIME);
	recorder->has_traced = false;
	return 0;
}

static int store_added(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	int error = store_held_block(session);

	if (!error && recorder->own_dropped) {
		recorder_add(session,
			     &(struct event){.type = EVENT_LOST,
					     .ts = session_now(session),
					     .name = &name_empty,
					     .process = &session->self,
					     .field[LOST_COUNT].integer =
						     (int64_t)recorder->own_dropped},
			     1);
		recorder->own_dropped = 0;
	}
	if (!error && recorder->encoder.event_count) {
		processes_add_positions(session);
		block_finish(&recorder->encoder, session->origin, session->stored_sequence,
			     &recorder->block);
		error = store_held_block(session);
	}
	if (!error)
		processes_release_drained(session);
	return error;
}

static void set_full(struct session *session, int error)
{
	const bool was_full = session->recorder.full_error != 0;

	session->recorder.full_error = error;
	if (was_full == (error != 0))
		return;
	if (error)
		session_log(
			session,
			"the store is full (%s: %s): it has stopped growing, and events that do "
			"not fit in the rings count as lost; free some space, or set `keep`",
			this_daemon.store, strerror(error));
	else
		session_log(session, "the store has room again, and recording goes on");
	/* No thread may wait for room that is not coming. */
	processes_publish(session);
}

bool recorder_flush(struct session *session)
{
	struct recorder *recorder = &session->recorder;
	const bool has_work = !is_flushed(recorder) || recorder->full_error;
	int error = store_added(session);

	if (!has_work)
		return true;
	trim(session);
	if (recorder->bytes_since_checkpoint >= CHECKPOINT_EVERY_BYTES)
		recorder_checkpoint(session);
	if (!error && space_available(session->path) <= (recorder->full_error ? RESUME_BYTES : 0))
		error = -ENOSPC;
	set_full(session, -error);
	return !error;
}

int recorder_import(struct session *session, struct buffer *block)
{
	if (!recorder_flush(session))
		return -session->recorder.full_error;
	if (space_available(session->path) < block->size)
		return -ENOSPC;

	const int error = append(session, block);

	if (!error) {
		session->recorder.last_traced_ns = clock_ns(CLOCK_REALTIME);
		trim(session);
	}
	return error;
}
