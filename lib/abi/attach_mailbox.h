/*
 * How gputrace-attach and the agent talk: through memory that the first maps into the target.
 * Each side writes its part and then its own stage, which publishes that part.
 */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/abi/event.h"
#include "lib/abi/limits.h"

#define AGENT_FILE_NAME "libgputrace-agent.so"
/* The number changes with this layout, so that an agent of another version is not entered. */
#define ATTACH_ENTRY gputrace_agent_attach_2
#define ATTACH_CALLS_MAX 256
#define ATTACH_HOOKED_MAX 4096

enum injector_stage {
	INJECTOR_WAITING,
	INJECTOR_ALIVE,	   /* after GUEST_LOADED: no agent joins for an attach that is over */
	INJECTOR_SAMPLED,  /* `calls` is filled */
	INJECTOR_FINISHED, /* it will not touch the mapping again, so the agent may unmap it */
	INJECTOR_GAVE_UP,  /* likewise, and the agent must not stay in the session */
};

enum guest_stage {
	GUEST_LOADING,
	GUEST_NO_THREAD,  /* see `error` */
	GUEST_NOT_LOADED, /* see `loader_error` */
	GUEST_LOADED,
	GUEST_NOT_JOINED, /* see `error` */
	GUEST_JOINED,	  /* and the imports are rebound */
	GUEST_PUBLISHED,  /* `waits` shows `calls` */
};

/* A runtime's call that a thread entered before the hooks were in place. */
struct found_call {
	uint32_t tid; /* as the process sees it */
	/* The stack word with the call's return address. The caller's next call overwrites it. */
	uint64_t witness_address;
	uint64_t witness;
	char name[64];
	enum api api;  /* of a function that has no hook */
	bool is_shown; /* the agent's answer */
};

/* The name of one that waits for a collective of gloo's, which the stack does not name. */
#define FOUND_COLLECTIVE "collective"

enum nccl_use {
	NCCL_ABSENT,
	NCCL_LOADED,
	NCCL_IN_USE, /* a thread is in it */
};

struct hooked_function {
	uint64_t door; /* the address that imports of it now hold */
	char name[sizeof(((struct found_call *)NULL)->name)];
};

/* What the hooks stand in front of, as SOURCE_ bits. */
struct reach {
	uint32_t loaded;
	uint32_t imported; /* by something other than the runtime itself, and rebound */
	uint32_t linked;   /* imported, though perhaps by no function that has a hook */
};

/* HSA and ROCTx are left out, since they come along with HIP whether or not they are used. So does
 * gloo with PyTorch. */
static inline uint32_t reach_unseen(const struct reach *reach)
{
	return reach->loaded & ~(reach->imported | reach->linked | SOURCE_OF(API_HSA) |
				 SOURCE_OF(API_ROCTX) | SOURCE_OF(API_GLOO));
}

struct attach_mailbox;
typedef int attach_entry(struct attach_mailbox *mailbox);

/* The target's own C library, for code that has no imports. */
struct guest_functions {
	int *(*errno_location)(void);
	int (*create_thread)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
	int (*detach_thread)(pthread_t);
	void *(*open_library)(const char *, int);
	void *(*find_symbol)(void *, const char *);
	char *(*loader_error)(void);
};

struct attach_mailbox {
	/* Written in the target. */
	_Atomic uint32_t guest_stage;
	int32_t error;
	struct reach reach;
	uint32_t hooked_count;
	uint64_t hooked; /* the address of that many struct hooked_function */
	pthread_t loader;
	char loader_error[512];

	/* Written by gputrace-attach. */
	_Atomic uint32_t injector_stage;
	uint64_t mapping, mapping_bytes; /* holds the loader's code and this struct */
	struct guest_functions libc;
	void *(*load)(void *mailbox);
	char entry[32];
	char session[LIMIT_SESSION_NAME + 1];
	char agent[PATH_MAX];
	char socket[PATH_MAX + 8];
	enum nccl_use nccl;
	uint32_t call_count;
	struct found_call calls[ATTACH_CALLS_MAX];
};
