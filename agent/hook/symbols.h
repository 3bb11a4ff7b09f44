/* Finding the functions that the hooks stand in front of. */
#pragma once

#include "agent/core/runtime.h"

/* For code that a sanitizer or an allocator reaches, through dlsym, before it has started. */
#define AGENT_RUNS_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* Whether it was preloaded; an attach loads it RTLD_LOCAL. It takes the loader's lock. */
bool agent_is_global(void);

/*
 * The definition of `symbol` that the program would reach without the agent: the next in the
 * search order, or else one in a library loaded with RTLD_LOCAL. NULL if there is none.
 * It takes the loader's lock, so keep the result.
 */
void *agent_find_real(const char *symbol);

/*
 * dlsym(RTLD_NEXT) of the C library itself. Through another tool's dlsym the search could start
 * from that tool, and find our own export. It is safe while a sanitizer starts.
 */
void *agent_find_next(const char *symbol);

/* The agent's own function of this name, or NULL. It takes the loader's lock. */
void *agent_own_export(const char *symbol);

/* The API, of those with these traits, that a function's name belongs to. It calls nothing. */
enum api agent_api_of(const char *symbol, unsigned traits);
