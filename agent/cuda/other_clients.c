/*
 * CUPTI serves one client. A guest must work as it does without us, so its calls make us step
 * aside first, and are noted so that we can tell when it has left.
 */
#include "agent/cuda/activity.h"
#include "agent/cuda/backend.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/cuda/cupti/subscription.h"
#include "agent/hook/hook.h"

static const struct hook_table cupti_hooks = {.api = API_CUDA, .serves_every_copy = true};

/* Any function of CUPTI that takes one word or two. */
typedef CUptiResult cupti_function(uintptr_t, uintptr_t);

static bool is_our_copy(const struct hook_door *door)
{
	return !cupti.Subscribe || hook_library_holds(door->library, (void *)cupti.Subscribe);
}

/* Returns the real function. */
static void *begin_call(enum cuda_claim claim)
{
	const struct hook_door *door = hook_door(API_CUDA);

	/* Pairs with the worker's taking back: it sees this call, or this call sees it. */
	cuda_guest.calls_in_progress++;
	cuda_give_way(is_our_copy(door) ? claim : CLAIM_FOR_GOOD);
	return door->real;
}

static CUptiResult end_call(CUptiResult result)
{
	cuda_guest.last_call_ns = monotonic_ns();
	cuda_guest.calls_in_progress--;
	return result;
}

static CUptiResult call_as_guest(uintptr_t first, uintptr_t second)
{
	cupti_function *real = begin_call(CLAIM_RECORDS);

	return end_call(real(first, second));
}

static CUptiResult subscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
			     void *data, void *parameters)
{
	const bool can_share = handle && callback && is_our_copy(hook_door(API_CUDA));
	subscribe_function *real = begin_call(CLAIM_RECORDS);

	return end_call(can_share ? subscription_join(SUBSCRIBER_GUEST, real, handle, callback,
						      data, parameters)
				  : real(handle, callback, data, parameters));
}
HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe, subscribe);
HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe_v2, subscribe);

static CUptiResult unsubscribe(CUpti_SubscriberHandle handle)
{
	__typeof__(&unsubscribe) real = hook_door(API_CUDA)->real;

	return subscription_leave(SUBSCRIBER_GUEST) ? real(handle) : CUPTI_SUCCESS;
}
HOOK_FUNCTION(&cupti_hooks, cuptiUnsubscribe, unsubscribe);

static CUptiResult finalize(void)
{
	__typeof__(&finalize) real = begin_call(CLAIM_ALL);
	const CUptiResult result = real();

	for (size_t kind = 0; kind < GUEST_KINDS; kind++)
		cuda_guest.has_enabled[kind] = false;
	cuda_guest.buffers_out = 0;
	subscription_leave(SUBSCRIBER_GUEST);
	return end_call(result);
}
HOOK_FUNCTION(&cupti_hooks, cuptiFinalize, finalize);

/* Turning callbacks off wholesale would take the agent's with them. */
static bool must_spare_ours(uint32_t enables)
{
	return !enables && subscription_has(SUBSCRIBER_AGENT);
}

static void follow_in_domain(uint32_t enables, uint32_t domain)
{
	for (uint32_t id = 0; id < SUBSCRIPTION_IDS; id++) {
		if (!must_spare_ours(enables))
			subscription_note(SUBSCRIBER_GUEST, enables, domain, id);
		else if (subscription_wants(SUBSCRIBER_GUEST, domain, id))
			subscription_enable(SUBSCRIBER_GUEST, false, domain, id);
	}
}

static CUptiResult enable_callback(uint32_t enables, CUpti_SubscriberHandle handle, uint32_t domain,
				   uint32_t id)
{
	__typeof__(&enable_callback) real = hook_door(API_CUDA)->real;

	if (must_spare_ours(enables))
		return subscription_enable(SUBSCRIBER_GUEST, false, domain, id);
	subscription_note(SUBSCRIBER_GUEST, enables, domain, id);
	return real(enables, handle, domain, id);
}
HOOK_FUNCTION(&cupti_hooks, cuptiEnableCallback, enable_callback);

static CUptiResult enable_domain(uint32_t enables, CUpti_SubscriberHandle handle, uint32_t domain)
{
	__typeof__(&enable_domain) real = hook_door(API_CUDA)->real;

	follow_in_domain(enables, domain);
	return must_spare_ours(enables) ? CUPTI_SUCCESS : real(enables, handle, domain);
}
HOOK_FUNCTION(&cupti_hooks, cuptiEnableDomain, enable_domain);

static CUptiResult enable_all_domains(uint32_t enables, CUpti_SubscriberHandle handle)
{
	__typeof__(&enable_all_domains) real = hook_door(API_CUDA)->real;

	for (uint32_t domain = 0; domain < SUBSCRIPTION_DOMAINS; domain++)
		follow_in_domain(enables, domain);
	return must_spare_ours(enables) ? CUPTI_SUCCESS : real(enables, handle);
}
HOOK_FUNCTION(&cupti_hooks, cuptiEnableAllDomains, enable_all_domains);

static CUptiResult get_callback_state(uint32_t *is_enabled, CUpti_SubscriberHandle handle,
				      uint32_t domain, uint32_t id)
{
	__typeof__(&get_callback_state) real = hook_door(API_CUDA)->real;
	const CUptiResult result = real(is_enabled, handle, domain, id);

	if (result == CUPTI_SUCCESS && !subscription_wants(SUBSCRIBER_GUEST, domain, id))
		*is_enabled = 0;
	return result;
}
HOOK_FUNCTION(&cupti_hooks, cuptiGetCallbackState, get_callback_state);

static CUptiResult note_kind(CUptiResult result, uintptr_t kind, bool is_enabled)
{
	if ((result == CUPTI_SUCCESS || !is_enabled) && (uint32_t)kind < GUEST_KINDS)
		cuda_guest.has_enabled[(uint32_t)kind] = is_enabled;
	return result;
}

static CUptiResult enable(uintptr_t kind)
{
	return note_kind(call_as_guest(kind, 0), kind, true);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnable, enable);
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnableAndDump, enable);

static CUptiResult disable(uintptr_t kind)
{
	return note_kind(call_as_guest(kind, 0), kind, false);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityDisable, disable);

static CUptiResult enable_in(uintptr_t context, uintptr_t kind)
{
	return note_kind(call_as_guest(context, kind), kind, true);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityEnableContext, enable_in);

static CUptiResult disable_in(uintptr_t context, uintptr_t kind)
{
	return note_kind(call_as_guest(context, kind), kind, false);
}
HOOK_FUNCTION(&cupti_hooks, cuptiActivityDisableContext, disable_in);

static CUptiResult begin_counters(uintptr_t parameters)
{
	return note_kind(call_as_guest(parameters, 0), GUEST_KIND_COUNTERS, true);
}
HOOK_FUNCTION(&cupti_hooks, cuptiProfilerInitialize, begin_counters);

static CUptiResult end_counters(uintptr_t parameters)
{
	return note_kind(call_as_guest(parameters, 0), GUEST_KIND_COUNTERS, false);
}
HOOK_FUNCTION(&cupti_hooks, cuptiProfilerDeInitialize, end_counters);

static CUptiResult register_clock(CUpti_TimestampCallbackFunc clock)
{
	const CUptiResult result = call_as_guest((uintptr_t)clock, 0);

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
	return call_as_guest((uintptr_t)request, (uintptr_t)complete);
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
