#include "agent/cuda/backend.h"

#include <errno.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/cupti/functions.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/cuda/cupti/subscription.h"
#include "agent/cuda/devices.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/stuck.h"
#include "agent/markers/launch.h"

/* CUPTI_CB_DOMAIN_STATE and its fatal error, which the headers of early 12.x lack. */
#define DOMAIN_STATE ((CUpti_CallbackDomain)6)
#define STATE_FATAL_ERROR 1

enum state {
	STATE_IDLE,
	STATE_STARTING,
	STATE_SUBSCRIBED,
	STATE_OVER, /* for good: after a failure, a second CUPTI, the exit or a fork */
};

static _Atomic enum state state;
static CUpti_SubscriberHandle handle;
static _Atomic bool uses_cuda;
static _Atomic bool has_told_of_gap;
static _Atomic bool has_finished; /* it is over because we exit */
/* Serialises the use of activity by the worker, a guest's arrival and the exit. */
static pthread_mutex_t activity_lock = PTHREAD_MUTEX_INITIALIZER;
/* Serialises the choice of callbacks. It is never held while CUPTI flushes. */
static pthread_mutex_t report_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_subscribed(void)
{
	return atomic_load(&state) == STATE_SUBSCRIBED;
}

static bool in_session(void)
{
	return atomic_load(&agent_control->membership) == MEMBERSHIP_JOINED;
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
	const int saved = errno;

	(void)unused;
	if (domain == DOMAIN_STATE && id == STATE_FATAL_ERROR) {
		atomic_store(&state, STATE_OVER);
		agent_unseen(API_CUDA, "CUPTI met a fatal error and shut down");
		cuda_calls_abandon();
		cuda_activity_give_up();
	} else if (atomic_load_explicit(&state, memory_order_relaxed) != STATE_OVER) {
		cuda_call_reported(domain, id, data);
	} else if (has_finished) {
		cuda_late_call_reported(domain, id, data);
	}
	errno = saved;
}

static unsigned wanted_traits(void)
{
	unsigned traits = 0;

	if (in_session())
		traits |= CUDA_BLOCKS | CUDA_BEGINS_CAPTURE | CUDA_ENDS_CAPTURE;
	if (agent_records(API_CUDA))
		traits |= CUDA_SUBMITS;
	if (agent_records_calls(API_CUDA) || cuda_calls_in_flight())
		traits |= CUDA_CALL;
	if (agent_launch_watched())
		traits |= CUDA_LAUNCHES;
	return traits;
}

static void choose_callbacks(void)
{
	pthread_mutex_lock(&report_lock);
	if (is_subscribed())
		cuda_functions_report(wanted_traits());
	pthread_mutex_unlock(&report_lock);
}

static CUptiResult join_subscription(void)
{
	return subscription_join(SUBSCRIBER_AGENT, (void *)cupti.Subscribe, &handle, on_callback,
				 NULL, NULL);
}

static void leave_subscription(void)
{
	if (subscription_leave(SUBSCRIBER_AGENT))
		cupti.Unsubscribe(handle);
}

/* Leaves CUPTI to the next profiler. cuptiFinalize is not safe from a thread of our own. */
static void unsubscribe(enum state next)
{
	pthread_mutex_lock(&report_lock);
	if (is_subscribed()) {
		leave_subscription();
		atomic_store(&state, next);
		cuda_calls_abandon();
	}
	pthread_mutex_unlock(&report_lock);
}

static bool has_records(void)
{
	return is_subscribed() && !cuda_guest.has_records;
}

/* Without the subscription the gap's events cannot be counted, so it counts as one. */
static void tell_of_gap(void)
{
	if (!agent_records(API_CUDA) || !uses_cuda || !cuda_guest.has_records || has_told_of_gap)
		return;
	agent_unseen(API_CUDA, "kernels and copies, while a profiler in the program, such as "
			       "torch.profiler, needs CUPTI for itself");
	has_told_of_gap = !is_subscribed();
	if (has_told_of_gap)
		agent_count_lost(1);
}

static void apply(uint32_t sources)
{
	pthread_mutex_lock(&activity_lock);
	/* Callbacks first, so that every record's call has been seen. */
	choose_callbacks();
	if (has_records()) {
		cuda_activity_switch(sources & SOURCE_OF(API_CUDA));
		if (in_session())
			cuda_activity_collect();
		else
			cuda_activity_close();
	}
	if (!in_session() && !agent_launch_watched())
		unsubscribe(STATE_IDLE);
	tell_of_gap();
	pthread_mutex_unlock(&activity_lock);
}

static void take_back_from_guest(void)
{
	if (atomic_load(&state) == STATE_OVER || !cuda_guest_is_idle())
		return;
	if (cuda_guest.buffers_out > 0 && cupti.ActivityFlushAll)
		cupti.ActivityFlushAll(0);
	if (cuda_guest.buffers_out > 0)
		return;
	/* Pairs with a guest's call: we see it in progress, or it sees this and takes the lock. */
	cuda_guest.has_records = false;
	if (!cuda_guest_is_idle()) {
		cuda_guest.has_records = true;
		return;
	}
	has_told_of_gap = false;
	if (is_subscribed() && cuda_activity_prepare())
		cuda_activity_switch(agent_records(API_CUDA));
	else if (!cuda_start())
		return;
	agent_log("cuda: traced again, as the program's own profiler has finished");
}

void cuda_collect(void)
{
	pthread_mutex_lock(&activity_lock);
	choose_callbacks();
	if (has_records())
		cuda_activity_collect();
	pthread_mutex_unlock(&activity_lock);
}

static void poll_cupti(void)
{
	cuda_collect();
	if (has_records())
		cuda_devices_tell();
	pthread_mutex_lock(&activity_lock);
	if (cuda_guest.has_records)
		take_back_from_guest();
	else if (is_subscribed())
		cuda_stuck_look();
	pthread_mutex_unlock(&activity_lock);
}

void cuda_give_way(enum cuda_claim claim)
{
	const int saved = errno;

	/* A guest may call from its buffer callback, inside a flush for which the lock is held. */
	if (cuda_guest.has_records && claim == CLAIM_RECORDS)
		return;
	pthread_mutex_lock(&activity_lock);
	if (has_records()) {
		cuda_activity_switch(false);
		cuda_activity_close();
	}
	cuda_guest.has_records = true;
	if (claim != CLAIM_RECORDS)
		unsubscribe(STATE_IDLE);
	if (claim == CLAIM_FOR_GOOD)
		atomic_store(&state, STATE_OVER);
	tell_of_gap();
	pthread_mutex_unlock(&activity_lock);
	errno = saved;
}

/* We may have unsubscribed when the session ended. */
static void serve_subscriber(void)
{
	const int saved = errno;

	cuda_start();
	choose_callbacks();
	errno = saved;
}

static void finish(void)
{
	pthread_mutex_lock(&activity_lock);
	if (has_records())
		cuda_activity_close();
	if (is_subscribed()) {
		has_finished = true;
		atomic_store(&state, STATE_OVER);
	}
	pthread_mutex_unlock(&activity_lock);
}

static void forked(void)
{
	has_finished = false;
	atomic_store(&state, STATE_OVER);
	pthread_mutex_init(&activity_lock, NULL);
	pthread_mutex_init(&report_lock, NULL);
}

static const struct agent_runtime runtime = {
	.apply = apply,
	.poll = poll_cupti,
	.finish = finish,
	.forked = forked,
	.subscribed = serve_subscriber,
	.kernel_name = cuda_kernel_name,
};

static bool subscribe(void)
{
	if (!cupti_find(join_subscription))
		return false;
	if (!cuda_activity_prepare()) {
		leave_subscription();
		return false;
	}
	cuda_functions_learn();
	subscription_enable(SUBSCRIBER_AGENT, true, DOMAIN_STATE, STATE_FATAL_ERROR);
	/* Here and not on the worker: the program's first kernel may follow at once. */
	cuda_functions_report(wanted_traits());
	cuda_activity_switch(agent_records(API_CUDA));
	return true;
}

/* It may run inside cuInit, which CUPTI may call in turn, so it holds no lock over CUPTI. */
bool cuda_start(void)
{
	enum state expected = STATE_IDLE;

	uses_cuda = true;
	if (cuda_guest.has_records && atomic_load(&state) == STATE_IDLE) {
		agent_add_runtime(&runtime);
		tell_of_gap();
		return true;
	}
	if (!atomic_compare_exchange_strong(&state, &expected, STATE_STARTING))
		return expected == STATE_STARTING || expected == STATE_SUBSCRIBED;
	const bool subscribed = subscribe();

	expected = STATE_STARTING;
	atomic_compare_exchange_strong(&state, &expected,
				       subscribed ? STATE_SUBSCRIBED : STATE_IDLE);
	/* Last, so that `finish` runs before the exit handlers that CUPTI has installed. */
	if (subscribed) {
		agent_add_runtime(&runtime);
		choose_callbacks(); /* for a subscriber that came meanwhile */
	}
	return subscribed;
}
