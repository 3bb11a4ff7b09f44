/*
 * The loaded libraries that define hooked names. Their symbols are pointed at doors, so the dynamic
 * loader itself hands out a door wherever it would have handed out the function.
 * The loader's list lock guards the changes.
 */
#pragma once

#include "agent/hook/hook.h"
#include "agent/hook/objects.h"

/* How a library came into the process. */
enum arrival {
	ARRIVED_AT_START,
	ARRIVED_LATER,
	ARRIVED_UNNOTICED, /* its constructors have run by now */
};

/* An object that defines names of several tables has one of these for each. */
struct hook_library {
	const struct hook_table *table; /* NULL while this is free */
	struct object object;
	enum arrival arrival;
	_Atomic enum hook_verdict verdict;
};

/* Calls that will pass the hooks by, for the caller to report once it has let go of the lock. */
struct gaps {
	uint32_t unbound, unnoticed; /* SOURCE_ bits */
};

/* Gives doors to the object's hooked definitions that lack them. False if there were none. */
bool libraries_bind(const struct object *object, enum arrival arrival, struct gaps *gaps);

/* Points the symbols at the real functions again. The doors stay, as pointers to them may. */
void libraries_unbind(void);

void libraries_forget_unloaded(void);

/* Walks them. Start with `after` NULL. */
struct hook_library *next_library(const struct hook_library *after);
