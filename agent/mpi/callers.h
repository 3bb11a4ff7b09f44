/* Which calls the MPI library makes to itself. */
#pragma once

#include "agent/hook/hook.h"

/* The latest call's return address, unless it took a hot path. */
extern AGENT_LOCAL _Thread_local const void *mpi_caller;

/* For a call within another one. If not, it comes from a callback of the program's. */
bool mpi_is_librarys_call(const struct hook_door *door, const void *caller);

/* Whether the library calls this function by its symbol, and so through the door. */
bool mpi_library_imports(const struct hook_library *library, const char *name);
