#include "agent/timing/call.h"

#include <errno.h>

#include "agent/core/runtime.h"

_Thread_local uint32_t gpu_muted;

void *gpu_find_real(const struct gpu_api *api, struct gpu_symbol *cache, const char *symbol)
{
	const int saved_errno = errno;
	void *real = api->find(api->id, symbol);

	/* Threads that race here store the same values, which publish nothing else. */
	atomic_store_explicit(&cache->real, real, memory_order_relaxed);
	atomic_store_explicit(&cache->absent, !real, memory_order_relaxed);
	errno = saved_errno;
	return real;
}

bool gpu_call_open(struct gpu_call *call, const struct gpu_api *api, struct gpu_symbol *cache,
		   const char *symbol)
{
	if (gpu_muted & SOURCE_OF(api->id) || !agent_enabled())
		return false;
	*call = (struct gpu_call){.api = api, .outer_muted = gpu_muted, .saved_errno = errno};
	gpu_muted = GPU_MUTE_ALL;
	call->thread = agent_thread();
	if (call->thread) {
		agent_saw_api(api->id);
		call->name = agent_name_once(&cache->name, symbol);
	}
	return true;
}

bool gpu_call_stamp(struct gpu_call *call)
{
	if (!call->stamped) {
		call->stamped = true;
		call->recorded = call->thread && agent_records(call->api->id);
		if (call->recorded && agent_records_calls(call->api->id))
			call->start = agent_ticks();
	}
	return call->recorded;
}

static unsigned published_flags(const struct gpu_call *call)
{
	return atomic_load_explicit(&call->thread->shared->wait.flags, memory_order_relaxed);
}

static bool own_poll_stands(const struct gpu_call *call)
{
	return published_flags(call) & WAIT_POLLING &&
	       call->thread->shared->wait.api == call->api->id;
}

bool gpu_call_blocks(struct gpu_call *call)
{
	call->waits =
		call->thread && (!published_flags(call) || published_flags(call) & WAIT_POLLING);
	return call->waits;
}

bool gpu_call_found_nothing(struct gpu_call *call)
{
	call->found_nothing = true;
	call->waits = call->thread && (!published_flags(call) || own_poll_stands(call));
	return call->waits;
}

void gpu_call_add_kernel(struct gpu_call *call, uint32_t name)
{
	struct wait_target *targets = agent_wait_targets(call->thread);

	if (name == NAME_NONE || call->target_count == LIMIT_WAIT_TARGETS)
		return;
	for (uint32_t i = 0; i < call->target_count; i++)
		if (targets[i].name == name)
			return;
	targets[call->target_count++] = (struct wait_target){.kind = TARGET_KERNEL, .name = name};
}

void gpu_call_enter(struct gpu_call *call)
{
	const struct gpu_api *api = call->api;

	gpu_call_stamp(call);
	if (call->waits)
		agent_wait_begin(call->thread, api->id, call->name, call->start,
				 call->target_count == LIMIT_WAIT_TARGETS ? WAIT_TRUNCATED : 0,
				 call->target_count);
	gpu_muted = call->outer_muted | (api->calls_back ? 0 : SOURCE_OF(api->id));
	errno = call->saved_errno;
}

void gpu_call_leave(struct gpu_call *call)
{
	call->saved_errno = errno;
	gpu_muted = GPU_MUTE_ALL;
	if (call->start)
		call->end = agent_ticks();
}

static void report_empty_poll(const struct gpu_call *call)
{
	if (call->waits)
		agent_wait_polled(call->thread, call->api->id, call->name, 0, call->target_count);
	agent_fold_poll(call->thread, call->api->id, call->name, call->start, call->end);
}

static void report_call(const struct gpu_call *call, int error)
{
	if (call->waits || own_poll_stands(call))
		agent_wait_end(call->thread);
	if (call->start)
		agent_emit(call->thread, EVENT_CALL, call->api->id, 0, call->name, call->start,
			   call->end,
			   (const int64_t[CALL_FIELDS]){[CALL_CORR] = call->corr,
							[CALL_ERROR] = error,
							[CALL_BYTES] = call->bytes});
}

void gpu_call_close(struct gpu_call *call, int error)
{
	if (call->thread) {
		if (call->found_nothing)
			report_empty_poll(call);
		else
			report_call(call, error);
	}
	gpu_muted = call->outer_muted;
	errno = call->saved_errno;
}
