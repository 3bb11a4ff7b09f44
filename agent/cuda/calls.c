/*
 * The runtime does its work through the driver, and CUPTI reports both. Only the outer call
 * counts; the inner ones carry its correlation id.
 */
#include "agent/cuda/calls.h"

#include <string.h>

#include "agent/core/base/map.h"
#include "agent/core/base/names.h"
#include "agent/core/wait.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/cupti/functions.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/origins.h"
#include "agent/markers/launch.h"

/* The outer call that this thread entered last. */
struct call {
	const struct cuda_function *function; /* NULL once it has returned */
	uint64_t start;			      /* 0 if it is not being recorded */
	uint32_t name; /* with its site; only if it is recorded, blocks or submits */
	uint32_t corr;
	uint32_t epoch;
	uint32_t subscription;
	uint32_t window; /* of activity, at its entry */
	bool waits;
	bool announced;
};

/* This thread's latest kernel, which is what a synchronisation waits for in the end. */
struct latest_kernel {
	const void *stream;
	uint32_t name;
	uint32_t corr;
	uint32_t window;
	bool was_awaited;
	bool was_taken;
};

static _Thread_local struct call call;
static _Thread_local struct latest_kernel latest;
static struct agent_map kernel_names;
static _Atomic uint32_t subscription;
static _Atomic int32_t recorded_in_flight;
/* Launches make no kernel while their stream is captured. Which streams are, we cannot see. */
static _Atomic int32_t captures;

bool cuda_calls_in_flight(void)
{
	/* Pairs with the fence in begin_recording: we see the call, or it sees the stop. */
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load(&recorded_in_flight) > 0;
}

void cuda_calls_abandon(void)
{
	const bool joined = atomic_load(&agent_control->membership) == MEMBERSHIP_JOINED;
	const uint32_t threads = joined ? agent_page->status.threads_used : 0;

	atomic_fetch_add(&subscription, 1);
	atomic_store(&recorded_in_flight, 0);
	atomic_store(&captures, 0);
	/* Their threads cannot end these waits, which would then look like a hang. */
	for (uint32_t slot = 0; slot < threads && slot < LIMIT_THREADS; slot++) {
		struct shared_wait *wait = &agent_page->threads[slot].wait;

		if (wait->flags && wait->api == API_CUDA)
			wait->flags = 0;
	}
}

bool cuda_is_nccl_kernel(uint32_t name)
{
	return name && strstr(agent_name_text(name), "nccl");
}

uint32_t cuda_take_launch(void)
{
	const bool is_fresh = !latest.was_taken && latest.window &&
			      latest.window == cuda_activity_window() &&
			      cuda_is_nccl_kernel(latest.name);

	latest.was_taken = true;
	return is_fresh ? latest.corr : 0;
}

const char *cuda_kernel_name(const void *handle)
{
	const uintptr_t name = agent_map_get(&kernel_names, (uintptr_t)handle);

	return name ? agent_name_text((uint32_t)name) : NULL;
}

/* False if the driver call inside this one will know more. */
static bool announce_launch(const struct cuda_function *function, const CUpti_CallbackData *data)
{
	struct gputrace_launch launch = {0};

	if (!function->describe || !data->functionParams || !data->symbolName)
		return false;
	function->describe(data->functionParams, &launch);
	if (!launch.kernel)
		return false;
	const uint32_t name = agent_name_cached(data->symbolName);

	if (agent_map_get(&kernel_names, (uintptr_t)launch.kernel) != name)
		agent_map_set(&kernel_names, (uintptr_t)launch.kernel, name);
	launch.name = data->symbolName;
	if (agent_launch_watched())
		agent_before_launch(&launch);
	latest = (struct latest_kernel){
		.stream = launch.queue,
		.name = name,
		.corr = data->correlationId,
		.window = cuda_activity_window(),
	};
	return true;
}

static bool awaits_latest_kernel(const struct cuda_function *function,
				 const CUpti_CallbackData *data)
{
	const cuStreamSynchronize_params *parameters = data->functionParams;

	/* Outside one window there may have been launches that we did not see. */
	if (latest.was_awaited || !latest.window || latest.window != cuda_activity_window())
		return false;
	if (function->traits & CUDA_AWAITS_STREAM)
		return parameters && parameters->hStream == latest.stream;
	return function->traits & CUDA_AWAITS_DEVICE;
}

static uint64_t begin_recording(void)
{
	if (!agent_records_calls(API_CUDA))
		return 0;
	atomic_fetch_add(&recorded_in_flight, 1);
	atomic_thread_fence(memory_order_seq_cst);
	if (agent_records_calls(API_CUDA))
		return agent_ticks();
	atomic_fetch_sub(&recorded_in_flight, 1);
	return 0;
}

static void begin_wait(struct agent_thread *thread, struct cuda_function *function,
		       const CUpti_CallbackData *data)
{
	const struct shared_wait *wait = &thread->shared->wait;

	/* An attach found the thread in a call of CUDA's, which is over now that another begins. */
	if (wait->flags & WAIT_FOUND && wait->api == API_CUDA)
		agent_wait_end(thread);
	const unsigned outer = atomic_load_explicit(&wait->flags, memory_order_relaxed);
	const bool blocks = function->traits & CUDA_BLOCKS;
	const bool has_kernel = awaits_latest_kernel(function, data);

	/* MPI calls CUDA from inside its own calls and polls, which say more about a hang. */
	if (outer && !(blocks && outer & WAIT_POLLING))
		return;
	if (!blocks && !call.start)
		return;
	if (has_kernel) {
		*agent_wait_targets(thread) = (struct wait_target){
			.kind = TARGET_KERNEL, .name = latest.name, .peer = -1};
		latest.was_awaited = true;
	}
	agent_wait_begin(thread, API_CUDA, call.name, call.start, 0, has_kernel);
	call.waits = true;
}

static bool in_call(void)
{
	return call.function &&
	       call.subscription == atomic_load_explicit(&subscription, memory_order_relaxed);
}

/* Returns the thread if the call is to become an event. */
static struct agent_thread *close_call(void)
{
	struct agent_thread *thread = call.waits || call.start ? agent_thread() : NULL;

	call.function = NULL;
	if (call.start)
		atomic_fetch_sub(&recorded_in_flight, 1);
	if (!thread || thread->epoch != call.epoch)
		return NULL;
	if (call.waits)
		agent_wait_end(thread);
	return call.start ? thread : NULL;
}

static void enter_outer(struct cuda_function *function, const CUpti_CallbackData *data)
{
	const bool announced = function->traits & CUDA_LAUNCHES && announce_launch(function, data);
	struct agent_thread *thread = agent_thread();

	if (in_call() && close_call())
		agent_count_lost(1);
	call = (struct call){
		.function = function,
		.corr = data->correlationId,
		.subscription = atomic_load_explicit(&subscription, memory_order_relaxed),
		.window = cuda_activity_window(),
		.announced = announced,
	};
	if (!thread)
		return;
	call.epoch = thread->epoch;
	call.start = begin_recording();
	if (call.start || function->traits & (CUDA_BLOCKS | CUDA_SUBMITS))
		call.name = agent_sited(cuda_function_name(function, data->functionName));
	if (function->traits & CUDA_SUBMITS)
		cuda_origin_note(call.corr, thread->tid, call.name,
				 announced ? latest.name : NAME_NONE,
				 call.start ? call.start : agent_ticks());
	begin_wait(thread, function, data);
}

static void announce_from_inside(const struct cuda_function *function,
				 const CUpti_CallbackData *data)
{
	struct cuda_origin *origin = cuda_origin_of(call.corr);

	call.announced = announce_launch(function, data);
	if (call.announced && origin)
		origin->name = latest.name;
}

static void enter(CUpti_CallbackDomain domain, struct cuda_function *function,
		  const CUpti_CallbackData *data)
{
	/* Only a call that is recorded or waits is sure to have its exit reported. */
	const bool nested =
		in_call() && (data->correlationId == call.corr ||
			      (domain == CUPTI_CB_DOMAIN_DRIVER_API && (call.start || call.waits)));

	/* Records that are still on the device go with their context. */
	if (function->traits & CUDA_DESTROYS_CONTEXT && !nested)
		cuda_activity_flush();
	if (!nested)
		enter_outer(function, data);
	else if (function->traits & call.function->traits & CUDA_LAUNCHES && !call.announced)
		announce_from_inside(function, data);
}

static void note_success(unsigned traits)
{
	if (traits & CUDA_BEGINS_CAPTURE)
		atomic_fetch_add(&captures, 1);
	if (!(traits & CUDA_SUBMITS) || atomic_load_explicit(&captures, memory_order_relaxed))
		return;
	if (!call.window && cuda_guest.has_records && agent_records(API_CUDA))
		agent_count_lost(1);
	if (!(traits & (CUDA_LAUNCHES | CUDA_LAUNCHES_GRAPH)) || !call.window ||
	    call.window != cuda_activity_window())
		return;
	struct cuda_origin *origin = cuda_origin_of(call.corr);

	if (origin)
		atomic_store_explicit(&origin->is_due, true, memory_order_relaxed);
	if (traits & CUDA_LAUNCHES &&
	    (!origin || atomic_exchange(&origin->tally, TALLY_EXPECTED) != TALLY_CAME))
		cuda_activity_expect_kernel();
}

/* A capture also ends when ending it fails, and one may have begun before we looked. */
static void end_capture(void)
{
	int32_t open = atomic_load(&captures);

	while (open > 0 && !atomic_compare_exchange_weak(&captures, &open, open - 1))
		;
}

static void leave(struct cuda_function *function, const CUpti_CallbackData *data)
{
	if (!in_call() || call.function != function || call.corr != data->correlationId)
		return;
	const uint64_t end = call.start ? agent_ticks() : 0;
	/* cudaError_t and CUresult agree in size, on success and on "not ready". */
	const CUresult *returned = data->functionReturnValue;
	const CUresult result = returned ? *returned : CUDA_SUCCESS;
	struct agent_thread *thread = close_call();

	if (result == CUDA_SUCCESS)
		note_success(function->traits);
	if (function->traits & CUDA_ENDS_CAPTURE)
		end_capture();
	if (!thread)
		return;
	if (function->traits & CUDA_POLLS && result == CUDA_ERROR_NOT_READY)
		agent_fold_poll(thread, API_CUDA, call.name, call.start, end);
	else
		agent_emit(thread, EVENT_CALL, API_CUDA, 0, call.name, call.start, end,
			   (const int64_t[CALL_FIELDS]){
				   [CALL_CORR] = function->traits & CUDA_SUBMITS ? call.corr : 0,
				   [CALL_ERROR] = result});
}

void cuda_call_reported(CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const CUpti_CallbackData *data)
{
	struct cuda_function *function = cuda_function_of(domain, id);

	if (!function)
		return;
	if (data->callbackSite == CUPTI_API_ENTER)
		enter(domain, function, data);
	else
		leave(function, data);
}

void cuda_late_call_reported(CUpti_CallbackDomain domain, CUpti_CallbackId id,
			     const CUpti_CallbackData *data)
{
	const struct cuda_function *function = cuda_function_of(domain, id);

	if (!function || !(function->traits & CUDA_SUBMITS) || !agent_records(API_CUDA) ||
	    data->correlationId == call.corr)
		return;
	call.corr = data->correlationId;
	agent_count_lost(1);
	agent_log(
		"cuda: work was submitted after the last collection at exit, as by an exit handler "
		"from before CUDA's start; each submission counts as a lost event");
}
