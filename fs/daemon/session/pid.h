/* The daemon's questions about a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

bool pid_is_suspended(pid_t pid);
bool pid_is_gone(pid_t pid);

/* A process descends from itself. */
bool pid_descends_from(pid_t pid, pid_t ancestor);

/* Of `pid` and its ancestors, the one that is `number` in the observer's container; or 0. */
pid_t pid_ancestor_known_to(pid_t pid, pid_t number, pid_t observer);

/* Whether it has a descriptor of a file with this name, at this position. */
bool pid_has_open(pid_t pid, const char *name, off_t position);

/* Whether its name is in `names`, which ends with NULL. */
bool pid_is_named(pid_t pid, const char *const *names);
