/*
 * CUPTI serves one client. A guest must work as it does without us, so its calls make us step
 * aside first, and are noted so that we can tell when it has left.
 */
#include "agent/cuda/activity.h"
#include "agent/cuda/backend.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/hook/hook.h"

static const struct hook_table cupti_hooks = {.api = API_CUDA, .serves_every_copy = true};

/* The hooks below differ only in where their arguments stand, and all of those are words. */
typedef CUptiResult cupti_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static bool is_our_copy(const struct hook_door *door)
{
	return !cupti.Subscribe || hook_library_holds(door->library, (void *)cupti.Subscribe);
}

static CUptiResult call_as_guest(enum cuda_claim claim, uintptr_t a, uintptr_t b, uintptr_t c,
				 uintptr_t d)
{
	const struct hook_door *door = hook_door(API_CUDA);

	/* Pairs with the worker's taking back: it sees this call, or this call sees it. */
	cuda_guest.calls_in_progress++;
	cuda_give_way(is_our_copy(door) ? claim : CLAIM_FOR_GOOD);
	const CUptiResult result = ((cupti_function *)door->real)(a, b, c, d);

	cuda_guest.last_call_ns = monotonic_ns();
	cuda_guest.calls_in_progress--;
	return result;
}

static CUptiResult subscribe(uintptr_t subscriber, uintptr_t callback, uintptr_t data,
			     uintptr_t parameters)
{
	const CUptiResult result =
		call_as_guest(CLAIM_SUBSCRIPTION, subscriber, callback, data, parameters);

	if (result == CUPTI_SUCCESS)
		cuda_guest.is_subscribed = true;
	return result;
}
HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe, subscribe);
HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe_v2, subscribe);

static CUptiResult unsubscribe(uintptr_t subscriber)
{
	const CUptiResult result = call_as_guest(CLAIM_RECORDS, subscriber, 0, 0, 0);

	if (result == CUPTI_SUCCESS)
		cuda_guest.is_subscribed = false;
	return result;
}
HOOK_FUNCTION(&cupti_hooks, cuptiUnsubscribe, unsubscribe);

static CUptiResult finalize(void)
{
	const CUptiResult result = call_as_guest(CLAIM_SUBSCRIPTION, 0, 0, 0, 0);

	for (size_t kind = 0; kind < GUEST_KINDS; kind++)
		cuda_guest.has_enabled[kind] = false;
	cuda_guest.buffers_out = 0;
	cuda_guest.is_subscribed = false;
	return result;
}
HOOK_FUNCTION(&cupti_hooks, cuptiFinalize, finalize);

static CUptiResult note_kind(CUptiResult result, uintptr_t kind, bool is_enabled)
{
	if ((result == CUPTI_SUCCESS || !is_enabled) && (uint32_t)kind < GUEST_KINDS)
		cuda_guest.has_enabled[(uint32_t)kind] = is_enabled;
	return result;
}

static CUptiResult enable(uintptr_t kind)
{
	return note_kind(call_as_guest(CLAIM_RECORDS, kind, 0, 0, 0), kind, true);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnable, enable);
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnableAndDump, enable);

static CUptiResult disable(uintptr_t kind)
{
	return note_kind(call_as_guest(CLAIM_RECORDS, kind, 0, 0, 0), kind, false);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityDisable, disable);

static CUptiResult enable_in(uintptr_t context, uintptr_t kind)
{
	return note_kind(call_as_guest(CLAIM_RECORDS, context, kind, 0, 0), kind, true);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnableContext, enable_in);

static CUptiResult disable_in(uintptr_t context, uintptr_t kind)
{
	return note_kind(call_as_guest(CLAIM_RECORDS, context, kind, 0, 0), kind, false);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityDisableContext, disable_in);

static CUptiResult register_clock(CUpti_TimestampCallbackFunc clock)
{
	const CUptiResult result = call_as_guest(CLAIM_RECORDS, (uintptr_t)clock, 0, 0, 0);

	if (result == CUPTI_SUCCESS)
		cuda_guest.clock = clock;
	return result;
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityRegisterTimestampCallback, register_clock);

/* Ours stay registered and pass the guest's buffers on, since it registers only once. */
static CUptiResult register_buffers(CUpti_BuffersCallbackRequestFunc request,
				    CUpti_BuffersCallbackCompleteFunc complete)
{
	if (request && complete && is_our_copy(hook_door(API_CUDA))) {
		cuda_guest.request_buffer = request;
		cuda_guest.complete_buffer = complete;
		request = cuda_activity_request_buffer;
		complete = cuda_activity_complete_buffer;
	}
	return call_as_guest(CLAIM_RECORDS, (uintptr_t)request, (uintptr_t)complete, 0, 0);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityRegisterCallbacks, register_buffers);

/* A guest that has left has no records to force out, and ours would lose their times. */
static CUptiResult flush(uint32_t flags)
{
	const struct hook_door *door = hook_door(API_CUDA);
	const bool are_ours = !cuda_guest.has_records && cuda_activity_window();

	return ((__typeof__(cuptiActivityFlushAll) *)door->real)(are_ours ? 0 : flags);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityFlushAll, flush);
