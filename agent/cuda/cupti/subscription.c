/* It takes no lock, since a guest calls CUPTI from inside its callbacks. */
#include "agent/cuda/cupti/subscription.h"

#include "agent/cuda/follow.h"

static struct {
	_Atomic(CUpti_CallbackFunc) callback; /* stored after `data`, which it publishes */
	void *data;
} subscribers[SUBSCRIBER_COUNT];
static _Atomic(CUpti_SubscriberHandle) shared_handle;
/* A bit for each subscriber. */
static _Atomic uint8_t wishes[SUBSCRIPTION_DOMAINS][SUBSCRIPTION_IDS];

static enum subscriber other(enum subscriber who)
{
	return who == SUBSCRIBER_AGENT ? SUBSCRIBER_GUEST : SUBSCRIBER_AGENT;
}

static bool is_listed(uint32_t domain, uint32_t id)
{
	return domain < SUBSCRIPTION_DOMAINS && id < SUBSCRIPTION_IDS;
}

bool subscription_has(enum subscriber who)
{
	return subscribers[who].callback;
}

/* Only a guest can have asked for what is beyond the table. */
bool subscription_wants(enum subscriber who, uint32_t domain, uint32_t id)
{
	return is_listed(domain, id) ? wishes[domain][id] >> who & 1 : who == SUBSCRIBER_GUEST;
}

void subscription_note(enum subscriber who, bool is_wanted, uint32_t domain, uint32_t id)
{
	if (is_listed(domain, id) && is_wanted)
		atomic_fetch_or(&wishes[domain][id], (uint8_t)(1U << who));
	else if (is_listed(domain, id))
		atomic_fetch_and(&wishes[domain][id], (uint8_t) ~(1U << who));
}

static void dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		     const void *details)
{
	(void)unused;
	for (enum subscriber who = 0; who < SUBSCRIBER_COUNT && !cuda_calls_are_ours; who++) {
		const CUpti_CallbackFunc callback = subscribers[who].callback;

		if (callback && subscription_wants(who, domain, id))
			callback(subscribers[who].data, domain, id, details);
	}
}

CUptiResult subscription_join(enum subscriber who, subscribe_function *subscribe,
			      CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
			      void *data, void *parameters)
{
	if (subscription_has(other(who)) && !subscription_has(who)) {
		*handle = shared_handle;
	} else {
		const CUptiResult result = subscribe(handle, dispatch, NULL, parameters);

		if (result != CUPTI_SUCCESS)
			return result;
		shared_handle = *handle;
	}
	subscribers[who].data = data;
	subscribers[who].callback = callback;
	return CUPTI_SUCCESS;
}

CUptiResult subscription_enable(enum subscriber who, bool is_wanted, uint32_t domain, uint32_t id)
{
	CUptiResult result = CUPTI_SUCCESS;

	subscription_note(who, is_wanted, domain, id);
	if (!is_wanted && !subscription_wants(other(who), domain, id))
		result = cupti.EnableCallback(0, shared_handle, domain, id);
	/* The other may have asked for it meanwhile. */
	if (is_wanted || subscription_wants(other(who), domain, id))
		result = cupti.EnableCallback(1, shared_handle, domain, id);
	return result;
}

bool subscription_leave(enum subscriber who)
{
	const bool is_last = !subscription_has(other(who));

	for (uint32_t domain = 0; domain < SUBSCRIPTION_DOMAINS; domain++) {
		for (uint32_t id = 0; id < SUBSCRIPTION_IDS; id++) {
			if (is_last)
				subscription_note(who, false, domain, id);
			else if (subscription_wants(who, domain, id))
				subscription_enable(who, false, domain, id);
		}
	}
	subscribers[who].callback = NULL;
	return is_last;
}
