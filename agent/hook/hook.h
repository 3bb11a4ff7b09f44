/*
 * How a runtime's folder hooks functions. docs/architecture.md tells how they are bound.
 *
 *	static const struct hook_table x_hooks = {.api = API_X, .serves_every_copy = true};
 *
 *	static int traced_xInit(int flags)
 *	{
 *		__typeof__(&traced_xInit) const real = hook_door(API_X)->real;
 *		...
 *	}
 *	HOOK_FUNCTION(&x_hooks, xInit, traced_xInit);
 *
 * The agent exports none of these names. Each definition of one in a loaded library gets a door:
 * a few instructions of the agent's, whose address takes the function's place. So a hook runs only
 * where the real function exists, and knows which one its caller would have reached.
 */
#pragma once

#include "agent/core/agent.h"

struct hook_door;
struct hook_library;

/* What becomes of the calls that go to a library. */
enum hook_verdict {
	HOOK_UNJUDGED, /* there has been none */
	HOOK_FOLLOWED,
	HOOK_SEEN_ELSEWHERE, /* they pass the hooks by, but reach the agent in another way */
	HOOK_UNSEEN,
};

/* What the hooks of one runtime share. It needs `api`, and `serves_every_copy` or `marker`. */
struct hook_table {
	enum api api; /* API_NONE for the C library */
	/*
	 * The hooks keep no state about the library, and call hook_door(api)->real. Without this
	 * they follow the first copy that is called, and calls of any other are reported as unseen.
	 */
	bool serves_every_copy;
	/* A function that the runtime itself defines, and a tool that wraps a few calls does not.
	 */
	const char *marker;
	/* Asked at a library's first call. With HOOK_UNSEEN, it tells agent_unseen why. */
	enum hook_verdict (*judge)(const struct hook_library *library);
	/* Gives a door of the followed library its hook, in place of the row's. NULL is none. */
	void *(*choose)(struct hook_door *door);
	/* The functions are hook_preludes. */
	bool has_preludes;
};

/* For what is no runtime's, such as the C library's functions. */
extern AGENT_LOCAL const struct hook_table plain_hooks, plain_preludes;

/*
 * Runs before a function that must see its caller's return address, and gets the arguments that
 * came in registers. It returns a function to jump to in place of the real one, or NULL.
 */
typedef void *hook_prelude(const uintptr_t *arguments);

struct hook {
	const struct hook_table *table;
	const char *name;
	void *function;
	uint32_t hash; /* of the name; the binding fills it in */
};

/* The linker gathers the rows of all files into one array. No two may have one name. */
#define HOOK_ROWS __attribute__((used, section("gputrace_hooks"), aligned(sizeof(void *))))
#define HOOK_ROW(its_table, symbol, its_function)                                         \
	{                                                                                 \
		.table = (its_table), .name = #symbol, .function = (void *)(its_function) \
	}
#define HOOK_FUNCTION(table, symbol, function) \
	static struct hook row_##symbol HOOK_ROWS = HOOK_ROW(table, symbol, function)

struct hook_door {
	/* Where it jumps. Its release publishes `name`. The assembly reads this and the next. */
	void *_Atomic target;
	ptrdiff_t entered_offset; /* from the thread pointer to its API's hook_entered */
	void *real;
	const struct hook *hook;
	struct hook_library *library; /* NULL while the door is free */
	void **symbol_value;	      /* the word of the library's symbol that leads here */
	_Atomic uint32_t name;	      /* for `choose` to set */
};

extern AGENT_LOCAL _Thread_local const struct hook_door *hook_entered[API_COUNT];

/* The door of this thread's latest call. Read it before anything else can call the runtime. */
AGENT_INLINE const struct hook_door *hook_door(enum api api)
{
	return hook_entered[api];
}

/* The real function if `address` is a door, or else `address`. */
void *hook_real(void *address);

/* dlsym for the agent's own use of a runtime: what it finds leads through no hook. */
void *hook_dlsym(void *handle, const char *name);

/* The door that stands for a real function, or else the function. */
void *hook_door_of(void *real);

/* The row with this name, or NULL. */
const struct hook *hook_named(const char *name);

/* A real function of the followed library, or before there is one of the global scope; or NULL. */
void *hook_find(enum api api, const char *name);

/* What the library itself defines under a name, never a door; or NULL. */
void *hook_library_find(const struct hook_library *library, const char *name);
/* An object as the library sees it: a program that names one holds the copy that all use. */
void *hook_library_object(const struct hook_library *library, const char *name);
const char *hook_library_path(const struct hook_library *library);
bool hook_library_holds(const struct hook_library *library, const void *address);
