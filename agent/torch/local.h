/* A thread's own variables, on the heap: a library that comes by attach has little other room. */
#pragma once

#include "agent/core/base/state.h"

/* Zeroed at first. Without memory or a key for it, it is `spare`, which such threads share. */
void *local_state(_Atomic unsigned *key, void *spare, size_t size);

/*
 * Defines a function that gives the calling thread's `struct NAME`, which has a member `epoch`. It
 * begins anew with each session, since no hook sees what ends between a detach and an attach.
 */
#define DEFINE_LOCAL(name)                                                   \
	static struct name *own_##name(void)                                 \
	{                                                                    \
		static _Atomic unsigned key;                                 \
		static struct name spare;                                    \
		struct name *own = local_state(&key, &spare, sizeof(spare)); \
		if (own->epoch != agent_epoch)                               \
			*own = (struct name){.epoch = agent_epoch};          \
		return own;                                                  \
	}
