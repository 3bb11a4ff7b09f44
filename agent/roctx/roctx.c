/*
 * ROCTx ranges and marks, of libroctx64 and librocprofiler-sdk-roctx alike. The library still
 * gets every call, for the sake of other tools, and the program gets the library's results.
 */
#include "agent/hook/symbols.h"
#include "agent/markers/ranges.h"
#include "agent/timing/call.h"

AGENT_EXPORT void roctxMarkA(const char *text);
AGENT_EXPORT int roctxRangePushA(const char *text);
AGENT_EXPORT int roctxRangePop(void);
AGENT_EXPORT uint64_t roctxRangeStartA(const char *text);
AGENT_EXPORT void roctxRangeStop(uint64_t id);

static const struct gpu_api roctx_api = {.id = API_ROCTX, .name = "roctx", .find = agent_find_real};

/* These stand in for the library in a program that found the functions without it. */
static _Atomic uint64_t last_id;
static _Thread_local int depth;

static struct agent_thread *traced_thread(void)
{
	struct agent_thread *thread = agent_thread();

	if (thread)
		agent_saw_api(API_ROCTX);
	return thread;
}

void roctxMarkA(const char *text)
{
	void (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxMarkA);
	struct agent_thread *thread = traced_thread();

	if (thread && agent_records(API_ROCTX))
		agent_mark(thread, API_ROCTX, agent_name_cached(text));
	if (real)
		real(text);
}

int roctxRangePushA(const char *text)
{
	int (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxRangePushA);
	const int level = real ? real(text) : depth++;
	struct agent_thread *thread = traced_thread();
	const bool recorded = thread && agent_records(API_ROCTX);

	if (thread)
		agent_range_push(thread, API_ROCTX, 0, recorded,
				 recorded ? agent_name_cached(text) : NAME_NONE);
	return level;
}

int roctxRangePop(void)
{
	int (*const real)(void) = GPU_FUNCTION(&roctx_api, roctxRangePop);
	struct agent_thread *thread = traced_thread();

	if (thread)
		agent_range_pop(thread, API_ROCTX, 0);
	if (real)
		return real();
	return depth ? --depth : -1;
}

uint64_t roctxRangeStartA(const char *text)
{
	uint64_t (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxRangeStartA);
	const uint64_t id = real ? real(text) : ++last_id;
	struct agent_thread *thread = traced_thread();

	if (thread && agent_records(API_ROCTX))
		agent_range_start(thread, API_ROCTX, id, agent_name_cached(text));
	return id;
}

void roctxRangeStop(uint64_t id)
{
	void (*const real)(uint64_t) = GPU_FUNCTION(&roctx_api, roctxRangeStop);

	agent_range_end(API_ROCTX, id);
	if (real)
		real(id);
}
