/*
 * HSA calls, and what its agent handles stand for. The loads and stores of signals and queue
 * indexes are left alone: they take a few nanoseconds, and each dispatch makes several.
 */
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>

#include "agent/timing/call.h"
#include "lib/abi/count_of.h"

#define AGENT_NAME_BYTES 64 /* of HSA_AGENT_INFO_NAME */

static const struct gpu_api hsa_api = {
	.id = API_HSA,
	.name = "hsa",
	.missing = HSA_STATUS_ERROR,
	.calls_back = true,
	.find = hook_find,
	.hooks = {.api = API_HSA, .marker = "hsa_iterate_agents"},
};

/* The start of the recording window that has its `handle` events, or 0. */
static _Atomic uint64_t described_window;

static const char *type_name(hsa_device_type_t type)
{
	static const char *const names[] = {"cpu", "gpu", "dsp", "aie"};

	return (size_t)type < COUNT_OF(names) ? names[type] : "other";
}

static hsa_status_t describe_agent(hsa_agent_t agent, void *thread)
{
	char product[AGENT_NAME_BYTES + 1] = "", meaning[2 * AGENT_NAME_BYTES];
	hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;

	if (GPU_INVOKE(&hsa_api, hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type))
		return HSA_STATUS_SUCCESS;
	GPU_INVOKE(&hsa_api, hsa_agent_get_info, agent, HSA_AGENT_INFO_NAME, product);
	snprintf(meaning, sizeof(meaning), "%s%s%s", type_name(type), *product ? " " : "", product);
	agent_emit(thread, EVENT_HANDLE, API_HSA, 0, agent_name(meaning), agent_ticks(), 0,
		   (const int64_t[HANDLE_FIELDS]){[HANDLE_VALUE] = (int64_t)agent.handle});
	return HSA_STATUS_SUCCESS;
}

/*
 * After the first call of each window. Only a thread that has just used the runtime can be sure
 * that it is not being shut down; if it is not open yet, a later call tries again.
 */
static void describe_agents(const struct gpu_call *call)
{
	if (!call->recorded)
		return;
	const uint64_t window = agent_recording_since();

	if (atomic_load_explicit(&described_window, memory_order_relaxed) == window ||
	    atomic_exchange(&described_window, window) == window)
		return;
	if (GPU_INVOKE(&hsa_api, hsa_iterate_agents, describe_agent, call->thread))
		atomic_store(&described_window, 0);
}

/* The hooks follow the types of interface 1.0, so its headers can check them; but not its names. */
#if HSA_AMD_INTERFACE_VERSION_MINOR == 0 && !defined(__clang_analyzer__)
#define CHECK_PROTOTYPE(declaration) declaration;
#else
#define CHECK_PROTOTYPE(declaration)
#endif

#define HOOK(type, symbol, parameters, arguments, error, before, after) \
	CHECK_PROTOTYPE(type symbol parameters)                         \
	GPU_HOOK(type, &hsa_api, symbol, parameters, arguments, error, before, after)

#define CALL_WITH_BYTES(symbol, parameters, arguments, size)                                    \
	HOOK(hsa_status_t, symbol, parameters, arguments, result, call.bytes = (int64_t)(size), \
	     describe_agents(&call))
#define CALL(symbol, parameters, arguments) CALL_WITH_BYTES(symbol, parameters, arguments, 0)

/* The runtime's own threads idle in waits with a timeout, and would look like a hang. */
#define SIGNAL_WAIT(symbol)                                                                    \
	HOOK(hsa_signal_value_t, symbol,                                                       \
	     (hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t value, \
	      uint64_t timeout, hsa_wait_state_t state),                                       \
	     (signal, condition, value, timeout, state), 0,                                    \
	     if (timeout == UINT64_MAX) gpu_call_blocks(&call), describe_agents(&call))

CALL(hsa_init, (void), ())
HOOK(hsa_status_t, hsa_shut_down, (void), (), result, , atomic_store(&described_window, 0))
/* Its callback ends the search with this status, which is no failure. */
HOOK(hsa_status_t, hsa_iterate_agents, (hsa_status_t(*callback)(hsa_agent_t, void *), void *data),
     (callback, data), result == HSA_STATUS_INFO_BREAK ? 0 : result, , describe_agents(&call))
CALL(hsa_agent_get_info, (hsa_agent_t agent, hsa_agent_info_t attribute, void *value),
     (agent, attribute, value))

CALL(hsa_queue_create,
     (hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
      void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_size,
      uint32_t group_size, hsa_queue_t **queue),
     (agent, size, type, callback, data, private_size, group_size, queue))
CALL(hsa_queue_destroy, (hsa_queue_t * queue), (queue))

CALL(hsa_signal_create,
     (hsa_signal_value_t value, uint32_t count, const hsa_agent_t *consumers, hsa_signal_t *signal),
     (value, count, consumers, signal))
CALL(hsa_amd_signal_create,
     (hsa_signal_value_t value, uint32_t count, const hsa_agent_t *consumers, uint64_t attributes,
      hsa_signal_t *signal),
     (value, count, consumers, attributes, signal))
CALL(hsa_signal_destroy, (hsa_signal_t signal), (signal))
CALL(hsa_amd_signal_async_handler,
     (hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t value,
      hsa_amd_signal_handler handler, void *data),
     (signal, condition, value, handler, data))
SIGNAL_WAIT(hsa_signal_wait_scacquire)
SIGNAL_WAIT(hsa_signal_wait_acquire)
SIGNAL_WAIT(hsa_signal_wait_relaxed)

CALL_WITH_BYTES(hsa_memory_allocate, (hsa_region_t region, size_t size, void **pointer),
		(region, size, pointer), size)
CALL(hsa_memory_free, (void *pointer), (pointer))
CALL_WITH_BYTES(hsa_memory_copy, (void *dst, const void *src, size_t size), (dst, src, size), size)
CALL_WITH_BYTES(hsa_amd_memory_pool_allocate,
		(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **pointer),
		(pool, size, flags, pointer), size)
CALL(hsa_amd_memory_pool_free, (void *pointer), (pointer))
CALL_WITH_BYTES(hsa_amd_memory_fill, (void *pointer, uint32_t value, size_t count),
		(pointer, value, count), count * sizeof(value))
CALL_WITH_BYTES(hsa_amd_memory_lock,
		(void *host, size_t size, hsa_agent_t *agents, int count, void **pointer),
		(host, size, agents, count, pointer), size)
CALL_WITH_BYTES(hsa_amd_memory_lock_to_pool,
		(void *host, size_t size, hsa_agent_t *agents, int count,
		 hsa_amd_memory_pool_t pool, uint32_t flags, void **pointer),
		(host, size, agents, count, pool, flags, pointer), size)
CALL(hsa_amd_memory_unlock, (void *host), (host))
CALL(hsa_amd_agents_allow_access,
     (uint32_t count, const hsa_agent_t *agents, const uint32_t *flags, const void *pointer),
     (count, agents, flags, pointer))
CALL_WITH_BYTES(hsa_amd_memory_async_copy,
		(void *dst, hsa_agent_t to, const void *src, hsa_agent_t from, size_t size,
		 uint32_t count, const hsa_signal_t *after, hsa_signal_t done),
		(dst, to, src, from, size, count, after, done), size)
/* Newer than some headers, so the engine's type is not named. */
GPU_HOOK(hsa_status_t, &hsa_api, hsa_amd_memory_async_copy_on_engine,
	 (void *dst, hsa_agent_t to, const void *src, hsa_agent_t from, size_t size, uint32_t count,
	  const hsa_signal_t *after, hsa_signal_t done, unsigned engine, bool forced),
	 (dst, to, src, from, size, count, after, done, engine, forced), result,
	 call.bytes = (int64_t)size, describe_agents(&call))
CALL_WITH_BYTES(hsa_amd_memory_async_copy_rect,
		(const hsa_pitched_ptr_t *dst, const hsa_dim3_t *to, const hsa_pitched_ptr_t *src,
		 const hsa_dim3_t *from, const hsa_dim3_t *range, hsa_agent_t agent,
		 hsa_amd_copy_direction_t direction, uint32_t count, const hsa_signal_t *after,
		 hsa_signal_t done),
		(dst, to, src, from, range, agent, direction, count, after, done),
		range ? (size_t)range->x * range->y * range->z : 0)
CALL_WITH_BYTES(hsa_amd_svm_prefetch_async,
		(void *pointer, size_t size, hsa_agent_t agent, uint32_t count,
		 const hsa_signal_t *after, hsa_signal_t done),
		(pointer, size, agent, count, after, done), size)
CALL_WITH_BYTES(hsa_amd_ipc_memory_create,
		(void *pointer, size_t size, hsa_amd_ipc_memory_t *handle), (pointer, size, handle),
		size)
CALL_WITH_BYTES(hsa_amd_ipc_memory_attach,
		(const hsa_amd_ipc_memory_t *handle, size_t size, uint32_t count,
		 const hsa_agent_t *agents, void **pointer),
		(handle, size, count, agents, pointer), size)
CALL(hsa_amd_ipc_memory_detach, (void *pointer), (pointer))

CALL_WITH_BYTES(hsa_code_object_reader_create_from_memory,
		(const void *code, size_t size, hsa_code_object_reader_t *reader),
		(code, size, reader), size)
CALL(hsa_executable_create_alt,
     (hsa_profile_t profile, hsa_default_float_rounding_mode_t rounding, const char *options,
      hsa_executable_t *executable),
     (profile, rounding, options, executable))
CALL(hsa_executable_load_agent_code_object,
     (hsa_executable_t executable, hsa_agent_t agent, hsa_code_object_reader_t reader,
      const char *options, hsa_loaded_code_object_t *loaded),
     (executable, agent, reader, options, loaded))
CALL(hsa_executable_freeze, (hsa_executable_t executable, const char *options),
     (executable, options))
CALL(hsa_executable_get_symbol_by_name,
     (hsa_executable_t executable, const char *name, const hsa_agent_t *agent,
      hsa_executable_symbol_t *symbol),
     (executable, name, agent, symbol))
CALL(hsa_executable_destroy, (hsa_executable_t executable), (executable))
