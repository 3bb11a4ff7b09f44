/*
 * ROCTx ranges and marks, of libroctx64 and librocprofiler-sdk-roctx alike. The library still
 * gets every call, for the sake of other tools, and the program gets the library's results.
 */
#include "agent/core/runtime.h"
#include "agent/markers/ranges.h"
#include "agent/timing/call.h"

static const struct hook_table roctx_hooks = {.api = API_ROCTX, .serves_every_copy = true};

/* Begins a hook. The thread is NULL also in a call that a tool, or another ROCTx, passes on. */
#define BEGIN(hook)                                                  \
	__typeof__(&(hook)) const real = hook_door(API_ROCTX)->real; \
	const uint32_t outer_muted = gpu_muted;                      \
	struct agent_thread *const thread = begin_call()

static struct agent_thread *begin_call(void)
{
	struct agent_thread *thread = gpu_muted & SOURCE_OF(API_ROCTX) ? NULL : agent_thread();

	if (thread)
		agent_saw_api(API_ROCTX);
	gpu_muted |= SOURCE_OF(API_ROCTX);
	return thread;
}

static void mark(const char *text)
{
	BEGIN(mark);

	if (thread && agent_records(API_ROCTX))
		agent_mark(thread, API_ROCTX, agent_label(text));
	real(text);
	gpu_muted = outer_muted;
}

static int push(const char *text)
{
	BEGIN(push);
	const int level = real(text);
	const bool recorded = thread && agent_records(API_ROCTX);

	if (thread)
		agent_range_push(thread, API_ROCTX, 0, recorded,
				 recorded ? agent_sited_label(agent_label(text)) : NAME_NONE);
	gpu_muted = outer_muted;
	return level;
}

static int pop(void)
{
	BEGIN(pop);

	if (thread)
		agent_range_pop(thread, API_ROCTX, 0);

	const int level = real();

	gpu_muted = outer_muted;
	return level;
}

static uint64_t start(const char *text)
{
	BEGIN(start);
	const uint64_t id = real(text);

	if (thread && agent_records(API_ROCTX))
		agent_range_start(thread, API_ROCTX, id, agent_sited_label(agent_label(text)));
	gpu_muted = outer_muted;
	return id;
}

static void stop(uint64_t id)
{
	BEGIN(stop);

	if (thread)
		agent_range_end(API_ROCTX, id);
	real(id);
	gpu_muted = outer_muted;
}

HOOK_FUNCTION(&roctx_hooks, roctxMarkA, mark);
HOOK_FUNCTION(&roctx_hooks, roctxRangePushA, push);
HOOK_FUNCTION(&roctx_hooks, roctxRangePop, pop);
HOOK_FUNCTION(&roctx_hooks, roctxRangeStartA, start);
HOOK_FUNCTION(&roctx_hooks, roctxRangeStop, stop);
