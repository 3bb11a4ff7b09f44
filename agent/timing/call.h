/* The frame of an interposed HIP, HSA or CNRT function, and its `call` event. */
#pragma once

#include "agent/core/base/names.h"
#include "agent/core/wait.h"
#include "agent/hook/hook.h"

struct gpu_api {
	enum api id;
	const char *name;
	int missing;	 /* the error of a function that the process's runtime lacks */
	bool calls_back; /* a call inside a call is the program's own, so it is traced too */
	void *(*find)(enum api api, const char *symbol);
	struct hook_table hooks;
};

/* What one place in the code has learnt of a function. */
struct gpu_symbol {
	void *_Atomic real;
	_Atomic uint32_t name;
	_Atomic bool absent;
};

struct gpu_call {
	const struct gpu_api *api;
	struct agent_thread *thread; /* NULL if it is not traced */
	uint32_t name;
	uint32_t outer_muted;
	int saved_errno;
	bool stamped;
	bool recorded; /* its device work is wanted; known once it is stamped */
	bool waits;
	bool found_nothing;
	uint32_t target_count;
	uint64_t start, end; /* ticks; 0 unless a `call` event is wanted */
	int64_t corr, bytes;
};

/*
 * The SOURCE_* bits of the APIs whose hooks only pass calls on: all of them in the agent's own
 * code, and a runtime's own while it runs, since runtimes call their own exports.
 */
extern AGENT_LOCAL _Thread_local uint32_t gpu_muted;
#define GPU_MUTE_ALL UINT32_MAX

void *gpu_find_real(const struct gpu_api *api, struct gpu_symbol *cache, const char *symbol);

AGENT_INLINE void *gpu_real(const struct gpu_api *api, struct gpu_symbol *cache, const char *symbol)
{
	void *real = atomic_load_explicit(&cache->real, memory_order_relaxed);

	return caa_likely(real) ? real : gpu_find_real(api, cache, symbol);
}

/* As gpu_real, but a function that is absent is looked for only once. */
AGENT_INLINE void *gpu_optional(const struct gpu_api *api, struct gpu_symbol *cache,
				const char *symbol)
{
	if (atomic_load_explicit(&cache->absent, memory_order_relaxed))
		return NULL;
	return gpu_real(api, cache, symbol);
}

/* A declared function of the runtime, or NULL. */
#define GPU_FUNCTION(api, symbol)                                          \
	__extension__({                                                    \
		static struct gpu_symbol cache;                            \
		(__typeof__(&(symbol)))gpu_optional(api, &cache, #symbol); \
	})

/* Calls a declared function of the runtime on the agent's own behalf, and gives its error. */
#define GPU_INVOKE(api, symbol, ...)                                             \
	__extension__({                                                          \
		__typeof__(&(symbol)) const invoked = GPU_FUNCTION(api, symbol); \
		invoked ? (int)invoked(__VA_ARGS__) : (api)->missing;            \
	})

/* The four steps of GPU_HOOK. Only the real function changes errno. */
bool gpu_call_open(struct gpu_call *call, const struct gpu_api *api, struct gpu_symbol *cache,
		   const char *symbol);
void gpu_call_enter(struct gpu_call *call);
void gpu_call_leave(struct gpu_call *call);
void gpu_call_close(struct gpu_call *call, int error);

/* Starts the call's clock, unless it runs already. Returns whether the API is being recorded. */
bool gpu_call_stamp(struct gpu_call *call);

/*
 * The call may block, or is a poll. False if that is not to be published: a GPU-aware MPI calls
 * the runtime from inside its own waits, and those explain a hang better.
 */
bool gpu_call_blocks(struct gpu_call *call);
bool gpu_call_found_nothing(struct gpu_call *call);

/* After either has returned true: one more kernel that the call waits for, or NAME_NONE. */
void gpu_call_add_kernel(struct gpu_call *call, uint32_t name);

/*
 * Hooks `symbol`. `before` and `after` are statements that see `call`, and the latter also
 * `result`; `error` is what the event shows. The real function is the one that `api` finds, and not
 * the door's, because a statically linked CNRT comes through no door.
 */
#define GPU_HOOK(type, api, symbol, parameters, arguments, error, before, after)        \
	type hook_##symbol parameters;                                                  \
	HOOK_FUNCTION(&(api)->hooks, symbol, hook_##symbol);                            \
	type hook_##symbol parameters                                                   \
	{                                                                               \
		static struct gpu_symbol cache;                                         \
		__typeof__(&hook_##symbol) const real = gpu_real(api, &cache, #symbol); \
		struct gpu_call call;                                                   \
                                                                                        \
		if (!real)                                                              \
			return (type)(api)->missing;                                    \
		if (!gpu_call_open(&call, api, &cache, #symbol))                        \
			return real arguments;                                          \
		if (call.thread)                                                        \
			call.name = agent_sited(call.name);                             \
		before; /* NOLINT(bugprone-macro-parentheses) */                        \
		gpu_call_enter(&call);                                                  \
		const type result = real arguments;                                     \
		gpu_call_leave(&call);                                                  \
		after; /* NOLINT(bugprone-macro-parentheses) */                         \
		gpu_call_close(&call, (int)(error));                                    \
		return result;                                                          \
	}

/* Takes the parentheses off a list. */
#define GPU_LIST(...) __VA_ARGS__
