#include "agent/core/thread.h"

#include <string.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/listener.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/core/session/join.h"
#include "agent/core/session/pages.h"
#include "agent/core/session/worker.h"

/* Lanes take tids that no thread can have, since pid_max is at most 2^22. */
#define FIRST_LANE_TID (1U << 23)

_Thread_local struct agent_thread agent_self;

/* state_lock guards these. */
static uint32_t slot_tids[LIMIT_THREADS]; /* 0 for a free slot */
static uint32_t slot_count;
static uint32_t lane_count;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t ending_key;
static bool has_ending_key;

static uint32_t own_tid(void)
{
	return (uint32_t)syscall(SYS_gettid);
}

static void thread_ends(void *unused)
{
	struct agent_thread *thread = &agent_self;
	const uint32_t tid = own_tid();

	(void)unused;
	if (thread->is_traced && thread->epoch == agent_epoch) {
		emit_folds(thread);
		for (const struct agent_listener *one = listeners; one < listeners_end; one++)
			if (one->thread_ends)
				one->thread_ends(thread);
		thread->shared->wait.flags = 0;
		thread->shared->tid = 0;
	}
	if (tid == (uint32_t)getpid())
		worker_note_main_ended();
	/* A thread that joins again holds the lock while it waits for the old link thread's end. */
	if (!is_link_thread)
		agent_lock(&state_lock);
	else if (!agent_trylock(&state_lock))
		return;
	for (uint32_t slot = 0; slot < slot_count; slot++)
		if (slot_tids[slot] == tid)
			slot_tids[slot] = 0;
	*thread = (struct agent_thread){0};
	agent_unlock(&state_lock);
}

static void make_ending_key(void)
{
	has_ending_key = !pthread_key_create(&ending_key, thread_ends);
}

void watch_for_ending(void)
{
	pthread_once(&key_once, make_ending_key);
	if (has_ending_key)
		pthread_setspecific(ending_key, &agent_self);
}

static struct shared_thread *claim_slot(uint32_t tid)
{
	uint32_t slot = 0, free_slot = slot_count;

	for (; slot < slot_count && slot_tids[slot] != tid; slot++)
		if (!slot_tids[slot] && free_slot == slot_count)
			free_slot = slot;
	if (slot == slot_count)
		slot = free_slot;
	if (!pages_open_slot(slot))
		return NULL;
	if (slot == slot_count)
		slot_count++;
	slot_tids[slot] = tid;
	agent_page->status.threads_used = slot_count;
	agent_page->threads[slot].tid = (int32_t)tid;
	return &agent_page->threads[slot];
}

/* A thread beyond the limit writes where nobody reads, and its events are counted as lost. */
static void give_no_slot(struct agent_thread *thread)
{
	static struct shared_thread *unread;
	static struct agent_ring *no_rings = &no_ring;

	if (!unread)
		unread = map_sparse(sizeof(*unread));
	thread->shared = unread;
	thread->ring = &no_rings;
	thread->has_no_slot = true;
	if (slot_count < LIMIT_THREADS)
		identity_add_apis(LIMITED_RINGS);
	agent_log("more than %u threads at once%s: the events of the others count as lost",
		  slot_count,
		  slot_count < LIMIT_THREADS ? ", which is all that `ulimit` leaves room for" : "");
}

static void refresh(struct agent_thread *thread)
{
	thread->epoch = agent_epoch;
	if (agent_state != AGENT_TRACED) {
		thread->is_traced = false;
		return;
	}

	struct shared_thread *shared = claim_slot(thread->tid);

	thread->has_no_slot = thread->has_untold_loss = false;
	thread->excess_ranges = 0;
	if (shared) {
		shared->wait.flags = 0;
		shared->range_depth = shared->fold_count = 0;
		thread->shared = shared;
		thread->ring = rings_of_slot((uint32_t)(shared - agent_page->threads));
	} else {
		give_no_slot(thread);
	}
	thread->is_traced = thread->shared != NULL;
}

/* With state_lock, so that a signal handler's events wait for it, and are then recorded. */
static void join_thread(void)
{
	struct agent_thread *thread = &agent_self;
	int cancel_state;

	thread->is_joining = true;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	watch_for_ending();
	join_once();
	thread->tid = own_tid();
	/* A signal handler may have done it while this thread waited for the lock. */
	if (thread->epoch != agent_epoch)
		refresh(thread);
	if (thread->is_traced)
		urcu_bp_register_thread();
	pthread_setcancelstate(cancel_state, NULL);
	thread->is_joining = false;
}

struct agent_thread *agent_thread_slow(void)
{
	const int saved = errno;

	/* Until the join is through, the joining thread holds the lock and waits for the link. */
	if (agent_self.is_joining || (is_link_thread && agent_state != AGENT_TRACED))
		return NULL;
	agent_lock(&state_lock);
	call_on_spare_stack(join_thread);
	agent_unlock(&state_lock);
	errno = saved;
	return agent_self.is_traced ? &agent_self : NULL;
}

struct agent_thread *agent_lane(struct agent_thread *lane)
{
	if (lane->epoch != atomic_load_explicit(&agent_epoch, memory_order_relaxed)) {
		agent_lock(&state_lock);
		if (!lane->tid)
			lane->tid = FIRST_LANE_TID + lane_count++;
		refresh(lane);
		agent_unlock(&state_lock);
	}
	return lane->is_traced ? lane : NULL;
}

struct shared_thread *agent_slot_for(uint32_t tid)
{
	agent_lock(&state_lock);
	struct shared_thread *shared = agent_state == AGENT_TRACED ? claim_slot(tid) : NULL;
	agent_unlock(&state_lock);
	return shared;
}

void threads_forked(void)
{
	memset(slot_tids, 0, slot_count * sizeof(*slot_tids));
	slot_count = 0;
	watch_for_ending();
}
