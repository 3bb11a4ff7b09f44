#include "lib/waits/stalls.h"

static bool only_receives(const struct live_thread *thread, bool from_any)
{
	for (size_t i = 0; i < thread->target_count; i++)
		if (thread->targets[i].kind != TARGET_RECV ||
		    (from_any && thread->targets[i].peer != PEER_ANY))
			return false;
	return thread->target_count > 0;
}

static bool receives_from_any(const struct live_thread *thread)
{
	return api_communicates_on_host(thread->api) && only_receives(thread, true);
}

/*
 * A receive is no stall while other threads go on communicating. One from any sender is none if it
 * polls, or if another thread does the rank's work. On the main thread that takes more evidence,
 * since a manager that waits for its workers may have idle helpers.
 */
static bool is_listener(const struct job *job, const struct live_process *process,
			const struct live_thread *thread)
{
	const bool is_wildcard = receives_from_any(thread);
	const bool may_listen =
		is_wildcard && (job->has_listeners || !is_main_thread(process, thread));

	if (!api_communicates_on_host(thread->api) || !only_receives(thread, false))
		return false;
	if (is_wildcard && thread->flags & WAIT_POLLING)
		return true;
	for (size_t i = 0; i < process->thread_count; i++) {
		const struct live_thread *other = &process->threads[i];
		const bool is_alike = other->api == thread->api;

		if (other == thread)
			continue;
		if ((is_alike && other->quiet_ns < job->stall_ns) ||
		    (may_listen &&
		     (is_main_thread(process, other) || (is_alike && !receives_from_any(other)))))
			return true;
	}
	return false;
}

static bool has_waited_long(const struct job *job, const struct live_process *process,
			    const struct live_thread *thread)
{
	const bool is_soon =
		thread->target_count || is_finalize(thread->call) ||
		process->flags & STATUS_ATTACHED ||
		(job->stall_ns == STALL_FOLLOWING_NS && may_wait_for_others(process, thread));

	return thread->quiet_ns >= (is_soon ? job->stall_ns : STALL_WITHOUT_TARGET_NS);
}

static void look_for_listeners(struct job *job, struct wait *wait)
{
	const struct actor *actor = wait->vertex.owner;

	if (!api_communicates_on_host(wait->thread->api) || receives_from_any(wait->thread) ||
	    !has_waited_long(job, actor->process, wait->thread))
		return;
	for (size_t i = 0; i < actor->wait_count; i++)
		job->has_listeners |= receives_from_any(actor->waits[i]->thread);
}

static void mark_stall(struct job *job, struct wait *wait)
{
	const struct live_process *process = wait->vertex.owner->process;

	wait->is_listener = is_listener(job, process, wait->thread);
	wait->is_stalled = !wait->is_listener && has_waited_long(job, process, wait->thread);
}

static void look_for_first_stall(struct job *job, struct wait *wait)
{
	if (wait->is_stalled)
		job->stall_ns = STALL_FOLLOWING_NS;
}

void find_stalls(struct job *job)
{
	job->stall_ns = STALL_NS;
	for_each_wait(job, look_for_listeners);
	for_each_wait(job, mark_stall);
	for_each_wait(job, look_for_first_stall);
	for_each_wait(job, mark_stall);
}
