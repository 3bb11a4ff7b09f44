/* What is fixed once the daemon has started, and its own messages and threads. */
#pragma once

#include "lib/abi/paths.h"
#include "lib/base/timebase.h"

struct daemon {
	struct daemon_place place;
	char *store;
	char host[HOST_NAME_MAX + 1];
	char boot_id[40];
	bool uses_counter;	  /* agents time events by the cycle counter */
	_Atomic bool has_own_log; /* stderr is daemon.log */
	struct clock_reading started;
};
extern struct daemon this_daemon;

/* Fills in all but the place and the store. */
void daemon_learn_machine(void);

/* A line on the daemon's stderr, which in the background is daemon.log in the store. */
void daemon_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Starts a detached thread. Returns 0 or an errno. */
int daemon_spawn(void *(*run)(void *), void *argument);

/* Closes a descriptor from a client, which may be of a kind whose close blocks. -1 is none. */
void daemon_close_foreign(int fd);
