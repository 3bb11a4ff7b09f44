/* Where the process is to join. It is read before main, since programs clear their environment. */
#pragma once

#include "agent/core/base/state.h"
#include "lib/abi/paths.h"

/*
 * False in a program's .preinit_array. A dlopen there would start the C library without its
 * arguments and environment. Sanitizers get here as they start, so it calls nothing.
 */
#define AGENT_LIBC_HAS_STARTED (*program_invocation_name != '\0')

/* A fork's child inherits it. state_lock guards the text. */
struct agent_target {
	bool is_disabled;
	_Atomic bool was_attached;
	char root[PATH_MAX];					    /* GPUTRACE_ROOT, or empty */
	char socket[sizeof(((struct daemon_place *)NULL)->socket)]; /* empty until the first join */
	char session[LIMIT_SESSION_NAME + 2]; /* so that one that is too long stays too long */
};

/* Valid once agent_enabled has been called. */
extern AGENT_LOCAL struct agent_target agent_target;

/* False under GPUTRACE_DISABLE=1. It does not join the session. */
bool agent_enabled(void);

/* Whether the agent came into a process that was already running. */
bool agent_was_attached(void);

/* Reads as much of a file in /proc as fits, and ends it with a NUL. Returns its length, or 0. */
size_t read_small_file(const char *path, char *text, size_t room);

/* Copies as much as fits. */
void copy_text(char *to, size_t room, const char *text);
