/* A thread's own variables, kept on the heap: a library that comes by attach has little other room.
 */
#pragma once

#include <stddef.h>

/* Zeroed at first. Without memory or a key for it, it is `spare`, which such threads share. */
void *local_state(_Atomic unsigned *key, void *spare, size_t size);

/* Defines a function that gives the calling thread's `struct NAME`. */
#define DEFINE_LOCAL(name)                                       \
	static struct name *own_##name(void)                     \
	{                                                        \
		static _Atomic unsigned key;                     \
		static struct name spare;                        \
		return local_state(&key, &spare, sizeof(spare)); \
	}
