/* What an attach puts in front of the program's imports: whatever preloading would. */
#pragma once

#include <stdatomic.h>

#include "agent/hook/imports.h"
#include "agent/hook/symbols.h"
#include "lib/abi/event.h"

/* Several threads may work out the atomic members at once, and they find the same. */
struct hook {
	const char *name;
	void *address;
	enum api api;		  /* API_NONE for the C library's functions */
	void *_Atomic definition; /* the first outside the agent */
	void *_Atomic plt_entry;  /* what a program that is not PIE gives as its address */
	_Atomic bool has_rivals;  /* there are more definitions */
	void *_Atomic chosen;	  /* among those, by agent_find_real */
	void *_Atomic real;	  /* where the hook leads; NULL if that is not known */
};

/* Lists the agent's exports, once. False without memory. */
bool hooks_load(void);

struct hook *hook_named(const char *name);

/* Notes the object's definitions, and returns their SOURCE_ bits. */
uint32_t hooks_survey(const struct object_tables *tables);
void hooks_forget_definitions(void);

/*
 * Sets each `real`. It takes the loader's lock, so any dlopen in progress is over by its return.
 * Opening libraries could run their constructors too early on a thread that is inside dlopen.
 */
void hooks_resolve(bool may_open_libraries);

/* Stands in front of dlsym, which is how a program reaches a library that it has just loaded. */
void *lookup_hook(void *library, const char *name);
