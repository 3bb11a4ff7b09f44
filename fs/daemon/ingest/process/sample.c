#include "fs/daemon/ingest/process/sample.h"

#include <string.h>

#include "fs/daemon/ingest/process/names.h"
#include "fs/daemon/ingest/process/oom.h"
#include "fs/daemon/session/pid.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

/* A run of empty polls counts as a wait until it has paused for this long. */
#define POLLING_PAUSE_NS NS_PER_S
#define COPY_ATTEMPTS 4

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

int64_t process_sample(struct process *process, int64_t now)
{
	int64_t longest_ns = 0;

	oom_look();
	process_find_threads(process);
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		struct call_watch *watch = &process->streams[slot].watch;

		sample_thread(&process->page->threads[slot], watch, now);
		if (watch->tid && watch->flags && now - watch->changed_ns > longest_ns &&
		    !(watch->flags & WAIT_POLLING && now - watch->polled_ns > POLLING_PAUSE_NS))
			longest_ns = now - watch->changed_ns;
	}
	return longest_ns;
}

static const struct name *known_name(struct process *process, uint32_t id, bool is_kernel)
{
	const struct name *name = process_name(process, id, is_kernel);

	return name ? name : &name_empty;
}

static struct sited_name known_call(struct process *process, uint32_t id, bool is_kernel)
{
	struct sited_name sited;

	process_sited_name(process, id, is_kernel, &sited);
	sited.name = name_or_empty(sited.name);
	return sited;
}

bool copy_wait(const struct shared_wait *shared, struct shared_wait *copy)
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

static void describe_targets(struct process *process, const struct shared_wait *wait,
			     struct live_thread *thread)
{
	for (uint32_t i = 0; i < wait->target_count && i < LIMIT_WAIT_TARGETS; i++) {
		const struct wait_target *target = &wait->targets[i];
		const bool is_rank = target->peer >= PEER_ANY && target->peer < LIMIT_RANK;

		if (target->kind > TARGET_KERNEL)
			continue;

		const struct sited_name began =
			known_call(process, target->name, target->kind == TARGET_KERNEL);

		*ARRAY_PUSH(thread->targets, thread->target_count) = (struct live_target){
			.kind = (enum target_kind)target->kind,
			.name = began.name,
			.site = began.site,
			.peer = is_rank ? target->peer : -1,
			.tag = target->tag,
			.comm = target->comm,
			.seq = target->seq,
		};
	}
}

static const struct name *innermost_range(struct process *process,
					  const struct shared_thread *shared)
{
	const uint32_t depth = __atomic_load_n(&shared->range_depth, __ATOMIC_ACQUIRE);
	SCOPED_BUFFER spelling = {0};
	struct sited_name range;

	if (!depth || depth > LIMIT_RANGE_DEPTH ||
	    !process_label(process, shared->ranges[depth - 1].name, &range, &spelling))
		return &name_empty;
	return spelling.size ? name_pool_text(&process->described_labels, buffer_text(&spelling))
			     : range.name;
}

static void describe_thread(struct process *process, uint32_t slot, struct live_process *live)
{
	const struct shared_thread *shared = &process->page->threads[slot];
	const struct call_watch *watch = &process->streams[slot].watch;
	const int64_t now = process_now(process);
	struct shared_wait wait;

	if (!watch->tid)
		return;

	const bool is_whole = copy_wait(&shared->wait, &wait);
	const bool is_as_sampled =
		is_whole && wait.sequence == watch->sequence && wait.flags == watch->flags;
	const bool has_stopped_polling = (wait.flags & WAIT_POLLING) && !live->is_suspended &&
					 now - watch->polled_ns > POLLING_PAUSE_NS;
	const struct sited_name call = known_call(process, wait.name, false);
	struct live_thread *thread = ARRAY_PUSH(live->threads, live->thread_count);

	thread->tid = watch->tid;
	thread->api = wait.api < API_COUNT ? (enum api)wait.api : API_NONE;
	thread->call = call.name;
	thread->site = call.site;
	thread->function = call.function;
	thread->range = innermost_range(process, shared);
	thread->quiet_ns = !is_as_sampled	 ? 0
			   : has_stopped_polling ? now - watch->polled_ns
						 : now - watch->changed_ns;
	thread->age_ns = thread->quiet_ns;
	if (!is_whole || has_stopped_polling || !(wait.flags & WAIT_IN_CALL))
		return;
	thread->flags = wait.flags;
	if (wait.since) {
		const int64_t timed_ns = now - process_ts(process, wait.since, false);

		thread->age_ns = timed_ns > thread->age_ns ? timed_ns : thread->age_ns;
	}
	describe_targets(process, &wait, thread);
}

static void describe_comm(struct process *process, uint32_t slot, struct live_process *live)
{
	const struct shared_comm *shared = &process->page->comms[slot];
	const struct shared_comm_details *details = &process->page->comm_details[slot];
	const uint32_t api = shared->api, size = shared->size, place = details->rank;

	if (api == API_NONE || api >= API_COUNT || size > LIMIT_RANK)
		return;

	const struct sited_name maker = known_call(process, details->made_by, false);
	struct live_comm *comm = ARRAY_PUSH(live->comms, live->comm_count);

	comm->api = (enum api)api;
	comm->id = shared->id;
	comm->size = size;
	comm->place = place <= size ? place : 0;
	comm->name = known_name(process, details->name, false);
	comm->seq_unknown = shared->seq_unknown != 0;
	comm->entered = shared->entered;
	comm->latest_root = details->latest_root;
	comm->members = known_name(process, shared->members, false);
	comm->site = maker.site;
	comm->function = maker.function;
	for (size_t i = 0; i < COMM_RECENT; i++) {
		const struct sited_name recent = known_call(process, shared->recent[i], false);

		comm->recent[i] = recent.name;
		comm->recent_sites[i] = recent.site;
	}
}

static struct sited_name last_words_of(struct process *process)
{
	const struct sited_name words = known_call(process, process->page->life.last_words, false);
	const bool is_foreign = !strcmp(name_or_empty(words.name)->text, LAST_WORDS_FOREIGN);

	return is_foreign && !is_crash(process->ending.signal) ? (struct sited_name){0} : words;
}

struct live_process process_describe(struct process *process, enum process_state state)
{
	const struct page_status *status = &process->page->status;
	const int32_t world_size = status->world_size;
	const uint32_t comms = status->comms_used;
	const struct sited_name words = last_words_of(process);
	struct live_process live = {
		.info = process->info,
		.world_size = world_size > 0 && world_size <= LIMIT_RANK ? world_size : 0,
		.state = state,
		.flags = status->flags,
		.is_suspended = state == STATE_RUNNING && pid_is_suspended(process->caller.pid),
		.ending = process->ending,
		.last_words = words.name,
		.last_site = words.site,
		.last_function = words.function,
		.is_helper = process_role(process) == PROCESS_IS_HELPER,
		.attempt = process_attempt(process),
		.local_size = process->page->life.local_size % LIMIT_RANK,
	};

	name_pool_free(&process->described_labels);
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		describe_thread(process, slot, &live);
	for (uint32_t i = 0; i < comms && i < LIMIT_COMMUNICATORS; i++)
		describe_comm(process, i, &live);
	return live;
}
