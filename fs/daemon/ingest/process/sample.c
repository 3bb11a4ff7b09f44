/* Reading what each thread is doing from the pages alone, so that a stuck rank need not help. */
#include <string.h>

#include "fs/daemon/ingest/process/process.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

/* A run of empty polls counts as a wait until it has paused for this long. */
#define POLLING_PAUSE_NS NS_PER_S
#define COPY_ATTEMPTS 4
#define ENDED_PROCESSES_MAX 4096

static void sample_thread(const struct shared_thread *thread, struct call_watch *watch, int64_t now)
{
	const struct call_watch seen = {.tid = thread->tid,
					.sequence = thread->wait.sequence,
					.flags = thread->wait.flags,
					.polls = thread->wait.polls};
	const bool has_changed = seen.tid != watch->tid || seen.sequence != watch->sequence ||
				 seen.flags != watch->flags;
	const int64_t changed_ns = has_changed ? now : watch->changed_ns;
	const int64_t polled_ns =
		has_changed || seen.polls != watch->polls ? now : watch->polled_ns;

	*watch = seen;
	watch->changed_ns = changed_ns;
	watch->polled_ns = polled_ns;
}

static void sample_process(struct process *process, int64_t now)
{
	process_find_threads(process);
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		sample_thread(&process->page->threads[slot], &process->streams[slot].watch, now);
}

void processes_sample(struct session *session)
{
	const int64_t now = session_now(session);

	for (size_t i = 0; i < session->process_count; i++)
		sample_process(session->processes[i], now);
}

static const struct name *known_name(struct session *session, struct process *process, uint32_t id,
				     bool is_kernel)
{
	const struct name *name = process_name(session, process, id, is_kernel);

	return name ? name : &name_empty;
}

/* False if the thread moved on each time, in which case it is hardly stuck. */
static bool copy_wait(const struct shared_wait *shared, struct shared_wait *copy)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		const uint32_t sequence = shared->sequence;
		const uint16_t flags = shared->flags;

		memcpy(copy, shared, sizeof(*copy));
		atomic_thread_fence(
			memory_order_acquire); /* keeps the copy before the second look */
		if (shared->sequence == sequence && shared->flags == flags && copy->flags == flags)
			return true;
	}
	return false;
}

static void describe_targets(struct session *session, struct process *process,
			     const struct shared_wait *wait, struct live_thread *thread)
{
	for (uint32_t i = 0; i < wait->target_count && i < LIMIT_WAIT_TARGETS; i++) {
		const struct wait_target *target = &wait->targets[i];
		const bool is_rank = target->peer >= PEER_ANY && target->peer < LIMIT_RANK;

		if (target->kind > TARGET_KERNEL)
			continue;
		*ARRAY_PUSH(thread->targets, thread->target_count) = (struct live_target){
			.kind = (enum target_kind)target->kind,
			.name = known_name(session, process, target->name,
					   target->kind == TARGET_KERNEL),
			.peer = is_rank ? target->peer : -1,
			.tag = target->tag,
			.comm = target->comm,
			.seq = target->seq,
		};
	}
}

static const struct name *innermost_range(struct session *session, struct process *process,
					  const struct shared_thread *shared)
{
	const uint32_t depth = __atomic_load_n(&shared->range_depth, __ATOMIC_ACQUIRE);

	if (!depth || depth > LIMIT_RANGE_DEPTH)
		return &name_empty;
	return known_name(session, process, shared->ranges[depth - 1].name, false);
}

static void describe_thread(struct session *session, struct process *process, uint32_t slot,
			    struct live_process *live)
{
	const struct shared_thread *shared = &process->page->threads[slot];
	const struct call_watch *watch = &process->streams[slot].watch;
	const int64_t now = session_now(session);
	struct shared_wait wait;

	if (!watch->tid)
		return;

	const bool is_whole = copy_wait(&shared->wait, &wait);
	const bool is_as_sampled =
		is_whole && wait.sequence == watch->sequence && wait.flags == watch->flags;
	const bool has_stopped_polling = (wait.flags & WAIT_POLLING) && !live->is_suspended &&
					 now - watch->polled_ns > POLLING_PAUSE_NS;
	struct live_thread *thread = ARRAY_PUSH(live->threads, live->thread_count);

	thread->tid = watch->tid;
	thread->api = wait.api < API_COUNT ? (enum api)wait.api : API_NONE;
	thread->call = known_name(session, process, wait.name, false);
	thread->range = innermost_range(session, process, shared);
	thread->quiet_ns = !is_as_sampled	 ? 0
			   : has_stopped_polling ? now - watch->polled_ns
						 : now - watch->changed_ns;
	thread->age_ns = thread->quiet_ns;
	if (!is_whole || has_stopped_polling || !(wait.flags & WAIT_IN_CALL))
		return;
	thread->flags = wait.flags;
	if (wait.since) {
		const int64_t timed_ns = now - process_ts(session, process, wait.since, false);

		thread->age_ns = timed_ns > thread->age_ns ? timed_ns : thread->age_ns;
	}
	describe_targets(session, process, &wait, thread);
}

static void describe_comm(struct session *session, struct process *process,
			  const struct shared_comm *shared, struct live_process *live)
{
	const uint32_t api = shared->api, size = shared->size;

	if (api == API_NONE || api >= API_COUNT || size > LIMIT_RANK)
		return;

	struct live_comm *comm = ARRAY_PUSH(live->comms, live->comm_count);

	comm->api = (enum api)api;
	comm->id = shared->id;
	comm->size = size;
	comm->seq_unknown = shared->seq_unknown != 0;
	comm->entered = shared->entered;
	comm->members = known_name(session, process, shared->members, false);
	for (size_t i = 0; i < COMM_RECENT; i++)
		comm->recent[i] = known_name(session, process, shared->recent[i], false);
}

/* Its names are from the session's summary. */
static struct live_process describe(struct session *session, struct process *process,
				    enum process_state state)
{
	const struct page_status *status = &process->page->status;
	const int32_t world_size = status->world_size;
	const uint32_t comms = status->comms_used;
	struct live_process live = {
		.info = process->info,
		.world_size = world_size > 0 && world_size <= LIMIT_RANK ? world_size : 0,
		.state = state,
		.flags = status->flags,
		.is_suspended = state == STATE_RUNNING && pid_is_suspended(process->caller.pid),
	};

	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		describe_thread(session, process, slot, &live);
	for (uint32_t i = 0; i < comms && i < LIMIT_COMMUNICATORS; i++)
		describe_comm(session, process, &process->page->comms[i], &live);
	return live;
}

void processes_describe(struct session *session, struct live_state *state)
{
	/* While it is kept here, `ended_ns` is the `ts` of the end. */
	for (size_t i = 0; i < session->ended_count; i++)
		live_add_process(state, &session->ended[i])->ended_ns =
			session_now(session) - session->ended[i].ended_ns;
	for (size_t i = 0; i < session->process_count; i++) {
		struct live_process live = describe(session, session->processes[i], STATE_RUNNING);

		live_add_process(state, &live);
		live_process_free(&live);
	}
}

static bool job_runs(const struct session *session, uint64_t job)
{
	for (size_t i = 0; i < session->process_count; i++)
		if (session->processes[i]->info.job == job)
			return true;
	return false;
}

/* Over the limit, the oldest that ended well goes: one that died may yet explain a hang. */
static size_t least_needed(const struct session *session)
{
	for (size_t i = 0; i < session->ended_count; i++)
		if (session->ended[i].state != STATE_DIED)
			return i;
	return 0;
}

void ended_processes_add(struct session *session, struct process *process, enum process_state state)
{
	/* A job of several nodes may run on elsewhere, so its ranks are kept until another ends. */
	const size_t excess =
		session->ended_count >= ENDED_PROCESSES_MAX ? least_needed(session) : SIZE_MAX;
	size_t kept = 0;

	for (size_t i = 0; i < session->ended_count; i++) {
		struct live_process *ended = &session->ended[i];

		if (i != excess &&
		    (ended->info.job == process->info.job || job_runs(session, ended->info.job)))
			session->ended[kept++] = *ended;
		else
			live_process_free(ended);
	}
	session->ended_count = kept;
	sample_process(process, session_now(session));

	struct live_process live = describe(session, process, state);

	live.ended_ns = session_now(session);
	*ARRAY_PUSH(session->ended, session->ended_count) = live;
}

void ended_processes_free(struct session *session)
{
	for (size_t i = 0; i < session->ended_count; i++)
		live_process_free(&session->ended[i]);
	free(session->ended);
}
