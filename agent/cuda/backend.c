/* Keeps CUPTI doing what the session and the program's subscribers need, and nothing more. */
#include <errno.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/entry.h"
#include "agent/cuda/fences.h"
#include "agent/cuda/functions.h"
#include "agent/markers/launch.h"

/* CUPTI_CB_DOMAIN_STATE and its fatal error, which the headers of early 12.x lack. */
#define DOMAIN_STATE ((CUpti_CallbackDomain)6)
#define STATE_FATAL_ERROR 1

enum state {
	STATE_IDLE,
	STATE_STARTING,
	STATE_SUBSCRIBED,
	STATE_OVER, /* for good: CUPTI failed or is another's, or we exit, or this is a fork */
};

static _Atomic enum state state;
static _Atomic bool follows_nccl;
static _Atomic bool has_finished; /* it is over because we exit */
/* Serialises the worker and the exit in their use of activity. Callbacks never take it. */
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
		agent_log("cuda: no longer traced, as CUPTI met a fatal error and shut down");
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
	if (in_session() && follows_nccl)
		traits |= CUDA_LAUNCHES_FOR_NCCL;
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

/* Leaves CUPTI to the next profiler. cuptiFinalize is not safe from a thread of our own. */
static void unsubscribe(enum state next)
{
	pthread_mutex_lock(&report_lock);
	if (is_subscribed()) {
		cupti.Unsubscribe(cupti.subscriber);
		atomic_store(&state, next);
		cuda_calls_abandon();
	}
	pthread_mutex_unlock(&report_lock);
}

static void apply(uint32_t sources)
{
	pthread_mutex_lock(&activity_lock);
	if (is_subscribed()) {
		/* Callbacks first, so that every record's call has been seen. */
		choose_callbacks();
		cuda_activity_switch(sources & SOURCE_OF(API_CUDA));
		if (in_session()) {
			cuda_activity_collect();
		} else {
			cuda_activity_close();
			cuda_fences_check();
			cuda_fences_forget();
			if (!agent_launch_watched())
				unsubscribe(STATE_IDLE);
		}
	}
	pthread_mutex_unlock(&activity_lock);
}

void cuda_collect(void)
{
	pthread_mutex_lock(&activity_lock);
	if (is_subscribed()) {
		choose_callbacks();
		cuda_activity_collect();
		cuda_fences_check();
	} else {
		cuda_fences_forget();
	}
	pthread_mutex_unlock(&activity_lock);
}

void cuda_follow_nccl(void)
{
	cuda_fences_prepare();
	follows_nccl = true;
	choose_callbacks();
}

void cuda_give_way(void)
{
	const int saved = errno;

	if (atomic_load(&state) == STATE_OVER)
		return;
	pthread_mutex_lock(&activity_lock);
	if (is_subscribed()) {
		cuda_activity_switch(false);
		cuda_activity_close();
		unsubscribe(STATE_OVER);
	}
	atomic_store(&state, STATE_OVER);
	cuda_activity_restore_clock();
	pthread_mutex_unlock(&activity_lock);
	agent_log("cuda: not traced from here on, as a profiler in the program, such as "
		  "torch.profiler, needs CUPTI for itself");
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
	if (is_subscribed()) {
		cuda_activity_close();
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
	.poll = cuda_collect,
	.finish = finish,
	.forked = forked,
	.subscribed = serve_subscriber,
	.kernel_name = cuda_kernel_name,
};

static bool subscribe(void)
{
	if (!cupti_subscribe(on_callback))
		return false;
	if (!cuda_activity_prepare()) {
		cupti.Unsubscribe(cupti.subscriber);
		return false;
	}
	cuda_functions_learn();
	cupti.EnableCallback(1, cupti.subscriber, DOMAIN_STATE, STATE_FATAL_ERROR);
	/* Here and not on the worker: the program's first kernel may follow at once. */
	cuda_functions_report(wanted_traits());
	cuda_activity_switch(agent_records(API_CUDA));
	return true;
}

/* It may run inside cuInit, which CUPTI may call in turn, so it holds no lock over CUPTI. */
bool cuda_start(void)
{
	enum state expected = STATE_IDLE;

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
