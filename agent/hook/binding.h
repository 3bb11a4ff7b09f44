/* Keeping the hooks bound as libraries come and go. Any thread may call these; they keep errno. */
#pragma once

#include "agent/hook/libraries.h"

#define AGENT_SYMBOL_PREFIX "gputrace_agent_"

/* Binds what is loaded. From then on the other functions have an effect. */
void binding_start(enum arrival arrival);

/* Binds what has been loaded since the last time. It waits for any dlopen in progress. */
void binding_catch_up(enum arrival arrival);

/* Binds the dlmopen namespace of a handle, which the rest do not look at. */
void binding_enter_namespace(const struct link_map *handle);

/* Once more over all imports: a thread that was binding one lazily may have overwritten a door. */
void binding_repair(void);

/* Puts the real functions back. It does not wait for a dlopen, whatever the program does. */
void binding_stop(void);

/* Runs a function with the loader's list lock, so that no library is unloaded meanwhile. */
void binding_with_lock(void (*run)(void *argument), void *argument);

/* How many objects had ever been loaded when the hooks were last bound. */
unsigned long long binding_load_count(void);
