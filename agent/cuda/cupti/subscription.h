/*
 * CUPTI takes one subscriber, and PyTorch's profiler stays subscribed for good. So the agent and a
 * guest share one subscription: CUPTI reports what either asks for, and each gets only its own.
 */
#pragma once

#include "agent/cuda/cupti/library.h"

enum subscriber {
	SUBSCRIBER_AGENT,
	SUBSCRIBER_GUEST,
	SUBSCRIBER_COUNT
};

#define SUBSCRIPTION_DOMAINS 8U
#define SUBSCRIPTION_IDS 2048U /* in each domain; CUDA 13's driver has 807 */

/* cuptiSubscribe or cuptiSubscribe_v2, of which the first ignores `parameters`. */
typedef CUptiResult subscribe_function(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
				       void *data, void *parameters);

/* As `subscribe`, which it calls unless the other subscriber has. */
CUptiResult subscription_join(enum subscriber who, subscribe_function *subscribe,
			      CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
			      void *data, void *parameters);

/* Returns whether it was the last, and so has to unsubscribe. */
bool subscription_leave(enum subscriber who);

bool subscription_has(enum subscriber who);

/* Notes what CUPTI has been told to report for `who`, or not to. */
void subscription_note(enum subscriber who, bool is_wanted, uint32_t domain, uint32_t id);
bool subscription_wants(enum subscriber who, uint32_t domain, uint32_t id);

/* As cuptiEnableCallback, but what the other wants stays on. The agent must be a subscriber. */
CUptiResult subscription_enable(enum subscriber who, bool is_wanted, uint32_t domain, uint32_t id);
