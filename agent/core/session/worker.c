#include "agent/core/session/worker.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/base/environment.h"
#include "agent/core/base/names.h"
#include "agent/core/base/spawn.h"
#include "agent/core/session/link.h"
#include "agent/core/session/rings.h"
#include "lib/abi/wire.h"

#define RUNTIMES_MAX 32
#define LAST_ONE_CHECK_POLLS 10

struct entry {
	const struct agent_runtime *runtime;
	_Atomic bool is_active;
};

/* state_lock guards additions; `entry_count` publishes each. */
static struct entry entries[RUNTIMES_MAX];
static _Atomic unsigned entry_count;
static _Atomic bool has_worker;
static uint32_t workers_awaited; /* the value of workers_ended while the worker runs */

/* Held around `apply` and `poll`, so that neither runs during or after `finish`. */
static pthread_mutex_t call_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool needs_apply, main_may_be_gone;
static _Atomic uint32_t workers_ended;
/* Tickets for worker_collect; `collections_done` publishes the events. */
static _Atomic uint32_t collections_asked, collections_done;
static _Thread_local bool is_worker;

static void call_runtimes(bool applies, uint32_t sources)
{
	pthread_mutex_lock(&call_lock);
	for (struct entry *entry = entries; entry < entries + entry_count; entry++) {
		if (entry->is_active && applies && entry->runtime->apply)
			entry->runtime->apply(sources);
		if (entry->is_active && !applies && entry->runtime->poll)
			entry->runtime->poll();
	}
	pthread_mutex_unlock(&call_lock);
}

/* Whether main has called pthread_exit, and the program's other threads have ended too. */
static bool only_our_threads_remain(void)
{
	const int thread_count_field = 18; /* after the command's closing bracket */
	char stat[1024];
	const char *field =
		read_small_file("/proc/self/stat", stat, sizeof(stat)) ? strrchr(stat, ')') : NULL;

	if (!field || strncmp(field, ") Z", 3) != 0)
		return false;
	for (int i = 0; field && i < thread_count_field; i++)
		field = strchr(field + 1, ' ');
	return field && strtol(field, NULL, 10) <= 1 + (long)spawned_threads;
}

static void answer(uint32_t ticket)
{
	collections_done = ticket;
	futex_wake(&collections_done);
}

static void *run_worker(void *unused)
{
	const uint32_t epoch = agent_epoch;
	int64_t next_poll = monotonic_ns() + AGENT_POLL_NS;

	is_worker = true;
	for (unsigned polls = 0; epoch == agent_epoch;) {
		const uint32_t bell = agent_control->doorbell,
			       generation = agent_control->generation, asked = collections_asked;

		if (agent_control->membership == MEMBERSHIP_RELEASED)
			break;
		if (atomic_exchange(&needs_apply, false) || asked != collections_done ||
		    generation != agent_page->status.worker_applied) {
			call_runtimes(true, agent_sources());
			agent_page->status.worker_applied = generation;
			answer(asked);
		}
		if (monotonic_ns() >= next_poll) {
			call_runtimes(false, 0);
			next_poll = monotonic_ns() + AGENT_POLL_NS;
			/* Without the agent's threads, libc would have called exit by now. */
			if (++polls % LAST_ONE_CHECK_POLLS == 0 &&
			    (main_may_be_gone || agent_was_attached()) && only_our_threads_remain())
				exit(EXIT_SUCCESS);
		}
		futex_wait(&agent_control->doorbell, bell, next_poll - monotonic_ns());
	}
	call_runtimes(true, 0);
	answer(collections_asked);
	futex_bump(&workers_ended);
	return unused;
}

void worker_start_if_needed(void)
{
	bool is_needed = main_may_be_gone || agent_was_attached();
	pthread_t thread;

	for (struct entry *entry = entries; entry < entries + entry_count; entry++)
		is_needed |= entry->is_active && (entry->runtime->apply || entry->runtime->poll);
	if (agent_state != AGENT_TRACED || agent_control->membership == MEMBERSHIP_RELEASED ||
	    !is_needed)
		return;
	needs_apply = true;
	if (has_worker) {
		agent_ring_bell();
		return;
	}
	workers_awaited = workers_ended;
	has_worker = !agent_spawn(&thread, "gputrace-work", run_worker, NULL);
	if (has_worker) {
		pthread_detach(thread);
		agent_page->status.flags |= STATUS_HAS_WORKER;
	} else {
		agent_log("a thread cannot start because of %s, so device work may be missing",
			  limit_behind(EAGAIN));
	}
}

void worker_note_main_ended(void)
{
	agent_lock(&state_lock);
	main_may_be_gone = true;
	worker_start_if_needed();
	agent_unlock(&state_lock);
}

void worker_stop(void)
{
	const int64_t deadline = monotonic_ns() + AGENT_PATIENCE_NS;

	/* The joining thread holds the lock until it has seen the welcome through. */
	agent_lock(&state_lock);
	const bool had_worker = has_worker;
	const uint32_t awaited = workers_awaited;

	agent_control->membership = MEMBERSHIP_RELEASED;
	has_worker = false;
	agent_unlock(&state_lock);
	agent_ring_bell();
	/* Its last `apply` may need a ring. */
	while (had_worker && !await_change(&workers_ended, awaited, NS_PER_MS) &&
	       monotonic_ns() < deadline)
		rings_serve(false);
	for (struct entry *entry = entries; entry < entries + entry_count; entry++)
		if (entry->runtime->released)
			entry->runtime->released();
}

bool worker_collect(void)
{
	static _Atomic uint32_t timed_out; /* a ticket; whoever comes after it need not wait too */
	const uint32_t ticket = ++collections_asked;

	if (is_worker || !has_worker)
		return true;
	agent_ring_bell();
	for (uint32_t done; (int32_t)((done = collections_done) - ticket) < 0 && has_worker;) {
		/* A worker that waits for room in its ring is not stuck. */
		const uint32_t waits = link_waits_for_room;

		if ((int32_t)(done - timed_out) < 0 ||
		    (!await_change(&collections_done, done, AGENT_PATIENCE_NS) &&
		     waits == link_waits_for_room)) {
			timed_out = ticket;
			return false;
		}
	}
	return true;
}

static bool await_calls(void)
{
	const struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + AGENT_PATIENCE_NS);

	return !pthread_mutex_timedlock(&call_lock, &deadline) && !pthread_mutex_unlock(&call_lock);
}

/*
 * A signal handler may call exit while its thread holds a lock of ours or of the runtime's, on
 * which `finish` would hang for ever. So the worker, which can be left behind, goes first.
 */
static void finish_runtime(int status, void *argument)
{
	struct entry *entry = argument;
	const bool has_calls = entry->runtime->apply || entry->runtime->poll;
	const bool is_free = entry->is_active && (!has_calls || worker_collect());

	(void)status;
	if (atomic_exchange(&entry->is_active, false) && is_free && (!has_calls || await_calls()) &&
	    entry->runtime->finish)
		entry->runtime->finish();
}

void agent_add_runtime(const struct agent_runtime *runtime)
{
	const int saved = errno;
	struct entry *entry = entries;

	while (entry < entries + entry_count && entry->runtime != runtime)
		entry++;
	if (entry < entries + entry_count && entry->is_active)
		return;
	agent_lock(&state_lock);
	while (entry < entries + entry_count && entry->runtime != runtime)
		entry++;
	if (entry == entries + entry_count && entry_count < RUNTIMES_MAX) {
		entry->runtime = runtime;
		entry_count++;
	}
	if (entry < entries + entry_count && !atomic_exchange(&entry->is_active, true)) {
		on_exit(finish_runtime, entry);
		worker_start_if_needed();
	}
	agent_unlock(&state_lock);
	errno = saved;
}

void runtimes_subscribed(void)
{
	for (struct entry *entry = entries; entry < entries + entry_count; entry++)
		if (entry->is_active && entry->runtime->subscribed)
			entry->runtime->subscribed();
}

void worker_forked(void)
{
	pthread_mutex_init(&call_lock, NULL);
	has_worker = false;
	main_may_be_gone = false;
	is_worker = false;
	spawned_threads = 0;
	for (struct entry *entry = entries; entry < entries + entry_count; entry++) {
		entry->is_active = false;
		if (entry->runtime->forked)
			entry->runtime->forked();
	}
}

const char *runtimes_kernel_name(const void *handle)
{
	const char *name = NULL;

	for (struct entry *entry = entries; entry < entries + entry_count; entry++)
		if (!name && entry->runtime->kernel_name)
			name = entry->runtime->kernel_name(handle);
	return name;
}
