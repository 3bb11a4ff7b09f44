#include "fs/daemon/ingest/recorder.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/daemon/ingest/process/comms.h"
#include "fs/daemon/ingest/process/records.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/keeper/keeper.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/mistakes/audit.h"
#include "lib/store/block_encode.h"
#include "lib/store/space.h"
#include "lib/store/times/runs.h"
#include "lib/store/writing/trim.h"

#define CHECKPOINT_EVERY_BYTES (64 * MIB)
/* Set aside, beyond one block, for what the daemon must record while the disk is full. */
#define OWN_RESERVE_BYTES (128 * KIB)
/* A full store resumes only with this much room, so that it does not flap. */
#define RESUME_BYTES (256 * KIB)

struct recorder {
	struct recorder_progress progress;
	void (*wake)(void);
	struct block_encoder encoder;
	struct buffer block;	/* not empty between flushes only if the disk refused it */
	size_t block_bytes;	/* a block ends soon after this many */
	bool has_reserve;	/* the store has room set aside for the next */
	uint64_t own_dropped;	/* the daemon's own events that a full store had no room for */
	uint64_t unstored_loss; /* that the block and the encoder tell of */
	struct wire_process *leavers; /* whose ends are not in the store yet */
	size_t leaver_count;
	uint64_t bytes_since_checkpoint;
	int64_t segment_began_ns; /* CLOCK_REALTIME */
	int64_t last_imported_ns; /* the `ts` of other nodes' latest event */
	struct process_info self; /* the source of the daemon's own events */
	const char *path;
	uint64_t origin;
	const struct epoch *epoch;
	struct store *store;
	struct running_totals *totals;
	struct summary *summary;
	struct processes *processes;
	struct settings *settings;
	struct log *log;
};

static void name_self(struct recorder *recorder)
{
	recorder->self.host = name_pool_text(&recorder->summary->names, this_daemon.host);
	recorder->self.command = name_pool_text(&recorder->summary->names, "gputraced");
}

/* A block is a small part of what `keep` allows, and of the disk. */
static void choose_block_bytes(struct recorder *recorder)
{
	const uint64_t most = MIN(settings_values(recorder->settings)->keep.bytes ?: UINT64_MAX,
				  space_total(recorder->path) / 2);

	recorder->block_bytes = MIN(BLOCK_TARGET_BYTES, most / TRIM_PARTS / 2);
	recorder->has_reserve = false;
}

struct recorder *recorder_new(const struct session *session)
{
	struct recorder *recorder = must_calloc(1, sizeof(*recorder));
	struct summary *summary = totals_summary(session->totals);

	*recorder = (struct recorder){
		.progress = {.sequence = store_totals(session->store).end.sequence,
			     .last_ns = summary->last_ns},
		.segment_began_ns = clock_ns(CLOCK_REALTIME),
		.self = {.key = session->origin & ~UINT64_C(1), /* agents' keys are odd */
			 .rank = -1,
			 .pid = getpid()},
		.path = session->path,
		.origin = session->origin,
		.epoch = &session->epoch,
		.store = session->store,
		.totals = session->totals,
		.summary = summary,
		.processes = session->processes,
		.settings = session->settings,
		.log = session->log,
	};
	name_self(recorder);
	choose_block_bytes(recorder);
	return recorder;
}

/* Until then a new daemon could take their rings from the keeper, and go through their ends again.
 */
static void forget_leavers(struct recorder *recorder)
{
	while (recorder->leaver_count)
		keeper_forget(recorder->leavers[--recorder->leaver_count]);
}

void recorder_free(struct recorder *recorder)
{
	forget_leavers(recorder);
	free(recorder->leavers);
	block_encoder_free(&recorder->encoder);
	buffer_free(&recorder->block);
	free(recorder);
}

const struct recorder_progress *recorder_progress(const struct recorder *recorder)
{
	return &recorder->progress;
}

const struct process_info *recorder_self(struct recorder *recorder)
{
	return &recorder->self;
}

void recorder_follow(struct recorder *recorder, void (*wake)(void))
{
	recorder->wake = wake;
	recorder->progress.followers++;
}

void recorder_unfollow(struct recorder *recorder)
{
	recorder->progress.followers--;
}

static void add(struct recorder *recorder, const struct event *event)
{
	totals_wake(recorder->totals);
	block_add_event(&recorder->encoder, event);
	summary_add(recorder->summary, event);
	if (event->type == EVENT_LOST)
		recorder->unstored_loss += (uint64_t)event->field[LOST_COUNT].integer;
}

void recorder_add(struct recorder *recorder, const struct event *event)
{
	audit_add(processes_audit(recorder->processes), event, 0);
	add(recorder, event);
}

void recorder_add_spelled(struct recorder *recorder, struct event *event, const char *label)
{
	totals_wake(recorder->totals);

	struct name_pool *names = &recorder->summary->names;
	const struct name *whole = name_pool_within(names, MADE_UP_LABEL, label);

	event->name = whole ?: block_passing_name(&recorder->encoder, label);
	block_add_event(&recorder->encoder, event);
	event->name = whole ?: name_pool_folded(names, MADE_UP_LABEL, label);
	summary_add(recorder->summary, event);
}

bool recorder_take(struct recorder *recorder, struct process *process, struct mapped_ring *ring,
		   uint64_t head)
{
	return records_take(process, ring, head, &recorder->encoder, recorder->summary);
}

void recorder_make_room(struct recorder *recorder)
{
	if (block_size(&recorder->encoder) >= recorder->block_bytes)
		recorder_flush(recorder);
}

void recorder_add_own(struct recorder *recorder, const struct event *event)
{
	audit_add(processes_audit(recorder->processes), event, 0);
	recorder_make_room(recorder);
	if (event->type == EVENT_PROCESS && event->field[PROCESS_ACTION].integer != PROCESS_JOIN)
		*ARRAY_PUSH(recorder->leavers, recorder->leaver_count) =
			(struct wire_process){event->process->key, event->process->pid};
	if (!block_is_full(&recorder->encoder))
		add(recorder, event);
	else if (event->type == EVENT_LOST)
		recorder->own_dropped += (uint64_t)event->field[LOST_COUNT].integer;
	else
		recorder->own_dropped++;
}

/* If not, it counts the event as lost. */
static bool has_room_for_own(struct recorder *recorder)
{
	recorder_make_room(recorder);
	recorder->own_dropped += block_is_full(&recorder->encoder);
	return !block_is_full(&recorder->encoder);
}

static struct event process_event(struct recorder *recorder, const struct process_info *info,
				  enum process_action action, const char *how)
{
	return (struct event){
		.type = EVENT_PROCESS,
		.ts = ts_now(recorder->epoch),
		.name = name_pool_text(&recorder->summary->names, how),
		.process = info,
		.field = {[PROCESS_ACTION].integer = action,
			  [PROCESS_HOST].text = info->host,
			  [PROCESS_COMMAND].text = info->command,
			  [PROCESS_CALL].text = &name_empty},
	};
}

void recorder_add_sample(struct recorder *recorder, struct event *event, const char *stack)
{
	if (!has_room_for_own(recorder))
		return;
	event->field[SAMPLE_STACK].text = block_passing_name(&recorder->encoder, stack);
	recorder_add(recorder, event);
}

void recorder_add_process(struct recorder *recorder, const struct process *process,
			  enum process_action action, const char *how, const struct name *call)
{
	struct event event = process_event(recorder, &process->info, action, how);

	event.ts = process_now(process);
	event.field[PROCESS_CALL].text = call;
	event.field[PROCESS_STATUS].integer =
		process->ending.has_status ? 1 + process->ending.status : 0;
	event.field[PROCESS_SIGNAL].integer = process->ending.signal;
	event.field[PROCESS_ROLE].integer = process_role(process);
	event.field[PROCESS_ATTEMPT].integer = 1 + process_attempt(process);
	recorder_add_own(recorder, &event);
}

void recorder_add_absent(struct recorder *recorder, const struct process_info *info)
{
	const struct event event = process_event(recorder, info, PROCESS_LEAVE, LEFT_UNSEEN);

	recorder_add_own(recorder, &event);
}

static struct event own_event(struct recorder *recorder, enum event_type type, const char *name)
{
	return (struct event){.type = type,
			      .ts = ts_now(recorder->epoch),
			      .name = name_pool_text(&recorder->summary->names, name),
			      .process = &recorder->self};
}

void recorder_mark(struct recorder *recorder, const char *text, int64_t age_ns)
{
	struct event event = own_event(recorder, EVENT_MARK, "");

	event.ts -= age_ns;
	if (has_room_for_own(recorder))
		recorder_add_spelled(recorder, &event, text);
	recorder_flush(recorder);
}

/* The event is stored before the settings, so a new daemon finds no state without its cause. */
void recorder_commit(struct recorder *recorder, const char *command)
{
	const struct event event = own_event(recorder, EVENT_CONTROL, command);

	recorder_add_own(recorder, &event);
	processes_publish(recorder->processes);
	recorder_flush(recorder);
	settings_save(recorder->settings);
	log_line(recorder->log, "%s", command);
}

void recorder_stop(struct recorder *recorder)
{
	const enum session_state state = settings_values(recorder->settings)->state;

	settings_pause_sampling(recorder->settings, true);
	settings_set_state(recorder->settings, state == SESSION_RECORDING ? SESSION_STOPPED : state,
			   0);
	if (state == SESSION_RECORDING)
		recorder_commit(recorder, "stop");
}

uint64_t recorder_unrecorded_loss(const struct recorder *recorder)
{
	uint64_t count = recorder->own_dropped;

	for (struct process *process = processes_first(recorder->processes);
	     process && recorder->progress.full_error; process = process->next)
		count += process_unrecorded_loss(process);
	return count;
}

uint64_t recorder_waiting_events(const struct recorder *recorder)
{
	uint64_t count = 0;

	for (struct process *process = processes_first(recorder->processes);
	     process && recorder->progress.full_error; process = process->next)
		for (uint32_t slot = 0; slot < process->stream_count; slot++)
			count += stream_waiting_events(&process->streams[slot]);
	return count;
}

uint64_t recorder_unstored_loss(const struct recorder *recorder)
{
	return recorder->unstored_loss;
}

static bool is_flushed(const struct recorder *recorder)
{
	return !recorder->block.size && !recorder->encoder.event_count;
}

static void trim_saved(void *recorder);

void recorder_checkpoint(struct recorder *recorder)
{
	if (!is_flushed(recorder))
		return;
	totals_save(recorder->totals, trim_saved, recorder);
	recorder->bytes_since_checkpoint = 0;
}

void recorder_checkpoint_now(struct recorder *recorder)
{
	if (is_flushed(recorder))
		totals_save_now(recorder->totals);
}

bool recorder_rest(struct recorder *recorder)
{
	recorder_checkpoint(recorder);
	if (!is_flushed(recorder) || !totals_may_rest(recorder->totals))
		return false;
	processes_rest(recorder->processes);
	block_encoder_free(&recorder->encoder);
	buffer_free(&recorder->block);
	totals_rest(recorder->totals);
	name_self(recorder);
	return true;
}

/* Any segment may come to be the oldest, so each describes the communicators in use. */
static void end_segment(struct recorder *recorder)
{
	store_end_segment(recorder->store);
	recorder->segment_began_ns = clock_ns(CLOCK_REALTIME);
	for (struct process *process = processes_first(recorder->processes); process;
	     process = process->next)
		process_renew_comms(process);
}

/* Age counts back from the last traced event, so a job's last seconds outlive it. */
static struct trim_limit limit_of(const struct recorder *recorder, struct keep_limit keep)
{
	const int64_t since_ts =
		MAX(recorder->summary->pace.active_ns, recorder->last_imported_ns) - keep.ns;

	return (struct trim_limit){keep.bytes, keep.ns, since_ts,
				   clock_ns(CLOCK_REALTIME) - ts_now(recorder->epoch) + since_ts};
}

static void trim(struct recorder *recorder)
{
	const struct keep_limit keep = settings_values(recorder->settings)->keep;

	if (!keep.bytes && !keep.ns)
		return;

	const struct trim_limit limit = limit_of(recorder, keep);

	if (keep.bytes ? store_totals(recorder->store).end.offset >= keep.bytes / TRIM_PARTS
		       : clock_ns(CLOCK_REALTIME) - recorder->segment_began_ns >= keep.ns / 8)
		end_segment(recorder);
	/* What goes must first be in the saved totals. */
	if (!store_trim(recorder->store, &limit, totals_saved_sequence(recorder->totals)))
		return;
	recorder_checkpoint(recorder);
	store_trim(recorder->store, &limit, totals_saved_sequence(recorder->totals));
}

static void trim_saved(void *recorder)
{
	trim(recorder);
}

void recorder_keep(struct recorder *recorder)
{
	const struct keep_limit keep = settings_values(recorder->settings)->keep;

	choose_block_bytes(recorder);
	end_segment(recorder);
	/* On a full disk there is no room for the totals until something has gone. */
	if (recorder->progress.full_error && (keep.bytes || keep.ns)) {
		const struct trim_limit limit = limit_of(recorder, keep);

		store_trim(recorder->store, &limit, UINT64_MAX);
		recorder_checkpoint(recorder);
	}
	trim(recorder);
}

static int append(struct recorder *recorder, struct buffer *block)
{
	const int error = store_append(recorder->store, block);

	if (error)
		return error;
	recorder->bytes_since_checkpoint += block->size;
	recorder->progress.sequence = store_totals(recorder->store).end.sequence;
	if (recorder->progress.followers)
		recorder->wake();
	return 0;
}

static int store_held_block(struct recorder *recorder)
{
	const int error = recorder->block.size ? append(recorder, &recorder->block) : 0;

	if (!error)
		recorder->block.size = 0;
	return error;
}

typedef void stream_visitor(struct recorder *recorder, uint64_t key, struct stream *stream,
			    struct stream_position position);

static void visit_if_moved(struct recorder *recorder, uint64_t key, struct stream *stream,
			   uint32_t slot, stream_visitor *visit)
{
	const struct mapped_ring *ring = stream->rings;

	if (stream->has_moved)
		visit(recorder, key, stream,
		      (struct stream_position){slot, ring ? ring->generation : 0,
					       ring ? ring->taken : 0, stream->lost});
}

static void visit_moved_streams(struct recorder *recorder, stream_visitor *visit)
{
	for (struct process *process = processes_first(recorder->processes); process;
	     process = process->next) {
		for (uint32_t slot = 0; slot < process->stream_count; slot++)
			visit_if_moved(recorder, process->info.key, &process->streams[slot], slot,
				       visit);
		visit_if_moved(recorder, process->info.key, &process->ringless, PROCESS_STREAM,
			       visit);
	}
}

static void add_position(struct recorder *recorder, uint64_t key, struct stream *stream,
			 struct stream_position position)
{
	(void)stream;
	block_add_position(&recorder->encoder, key, &position);
}

static void hand_back_words(struct recorder *recorder, uint64_t key, struct stream *stream,
			    struct stream_position position)
{
	summary_set_position(recorder->summary, key, &position);
	/* Release: we have finished with these words before the agent may write over them. */
	if (stream->rings)
		atomic_store_explicit(&stream->rings->shared->tail, position.words,
				      memory_order_release);
	stream->has_moved = false;
}

static int store_added(struct recorder *recorder)
{
	int error = store_held_block(recorder);

	if (!error && recorder->own_dropped) {
		add(recorder,
		    &(struct event){.type = EVENT_LOST,
				    .ts = ts_now(recorder->epoch),
				    .name = &name_empty,
				    .process = &recorder->self,
				    .field[LOST_COUNT].integer = (int64_t)recorder->own_dropped});
		recorder->own_dropped = 0;
	}
	if (!error && recorder->encoder.event_count) {
		visit_moved_streams(recorder, add_position);
		block_finish(&recorder->encoder, recorder->origin, recorder->progress.sequence,
			     &recorder->block);
		error = store_held_block(recorder);
	}
	if (error)
		return error;
	visit_moved_streams(recorder, hand_back_words);
	recorder->unstored_loss = 0;
	forget_leavers(recorder);
	return 0;
}

static void set_full(struct recorder *recorder, int error)
{
	const bool was_full = recorder->progress.full_error != 0;

	recorder->progress.full_error = error;
	if (was_full == (error != 0))
		return;
	if (error == ENOENT)
		log_line(
			recorder->log,
			"the store has been deleted (%s): its events are gone, and new ones count as "
			"lost; remove the session, and make another",
			recorder->path);
	else if (error)
		log_line(recorder->log,
			 "the store is full (%s: %s): it has stopped growing, and events that do "
			 "not fit in the rings count as lost; free some space, or set `keep`",
			 this_daemon.store, strerror(error));
	else
		log_line(recorder->log, "the store has room again, and recording goes on");
	processes_forbid_waiting(recorder->processes, error != 0);
}

/* No record leaves a ring unless the disk is sure to take it, so none is ever lost uncounted. */
static int reserve_room(struct recorder *recorder)
{
	if (space_available(recorder->path) <= (recorder->progress.full_error ? RESUME_BYTES : 0))
		return -ENOSPC;
	if (!processes_first(recorder->processes))
		return access(recorder->path, F_OK) ? -errno : 0;

	const int error = store_reserve(recorder->store, recorder->block_bytes + OWN_RESERVE_BYTES);

	recorder->has_reserve = !error;
	return error;
}

bool recorder_flush(struct recorder *recorder)
{
	const bool has_work = !is_flushed(recorder) || recorder->progress.full_error ||
			      (!recorder->has_reserve && processes_first(recorder->processes));
	int error = store_added(recorder);

	recorder->progress.last_ns = recorder->summary->last_ns;
	recorder->progress.holds_block = recorder->block.size != 0;
	if (!has_work)
		return true;
	trim(recorder);
	if (recorder->bytes_since_checkpoint >= CHECKPOINT_EVERY_BYTES)
		recorder_checkpoint(recorder);
	error = error ?: reserve_room(recorder);
	set_full(recorder, -error);
	return !error;
}

int recorder_import(struct recorder *recorder, struct buffer *block)
{
	if (!recorder_flush(recorder))
		return -recorder->progress.full_error;
	if (space_available(recorder->path) < block->size)
		return -ENOSPC;

	const int error = append(recorder, block);
	struct block_header header;

	if (!error && !block_header_read(block->data, &header)) {
		const int64_t last_ns = span_of((struct store_cursor){0}, &header).last_ns;

		recorder->last_imported_ns =
			clamp(last_ns, recorder->last_imported_ns, ts_now(recorder->epoch));
		trim(recorder);
	}
	return error;
}

void recorder_finish(struct recorder *recorder)
{
	recorder_flush(recorder);
	store_finish(recorder->store);
	recorder_checkpoint_now(recorder);
	trim(recorder);
	recorder->progress.is_final = true;
	if (recorder->progress.followers)
		recorder->wake();
}
