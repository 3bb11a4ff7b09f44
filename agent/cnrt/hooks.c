/* The CNRT functions that are traced. build.mk makes a static wrapper for each hook_NAME here. */
#include <dlfcn.h>

#include "agent/cnrt/runtime.h"
#include "agent/timing/hooks.h"
#include "agent/timing/kernel_names.h"

#define RUNTIME (&cnrt_runtime)
#define HOOK(symbol, parameters, arguments, before, after) \
	GPU_HOOK(int, &cnrt_api, symbol, parameters, arguments, result, before, after)

/* Compilers pass eight or ten arguments. Passing on two words too many does no harm. */
void hook___bangRegisterFunction(void **module, const char *function, char *device_function,
				 const char *name, int union_limit, void *sixth, void *seventh,
				 void *eighth, void *ninth, void *tenth);
void hook___bangUnregisterFatBinary(void **module);

HOOK_FUNCTION(&cnrt_api.hooks, __bangRegisterFunction, hook___bangRegisterFunction);
HOOK_FUNCTION(&cnrt_api.hooks, __bangUnregisterFatBinary, hook___bangUnregisterFatBinary);

void hook___bangRegisterFunction(void **module, const char *function, char *device_function,
				 const char *name, int union_limit, void *sixth, void *seventh,
				 void *eighth, void *ninth, void *tenth)
{
	static struct gpu_symbol cache;
	__typeof__(&hook___bangRegisterFunction) const real =
		gpu_real(&cnrt_api, &cache, "__bangRegisterFunction");

	kernel_names_add(module, function, name ? name : device_function);
	if (real)
		real(module, function, device_function, name, union_limit, sixth, seventh, eighth,
		     ninth, tenth);
}

void hook___bangUnregisterFatBinary(void **module)
{
	static struct gpu_symbol cache;
	void (*const real)(void **) = gpu_real(&cnrt_api, &cache, "__bangUnregisterFatBinary");

	kernel_names_forget(module);
	if (real)
		real(module);
}

/* CNRT cannot be asked about a kernel that predates an attach, but its host stub may be named. */
static uint32_t name_of(const void *kernel)
{
	const uint32_t name = kernel_names_find(kernel);
	Dl_info stub;

	if (caa_likely(name != NAME_NONE) || !dladdr(kernel, &stub))
		return name;
	return kernel_names_add_copy(UNKNOWN_MODULE, kernel,
				     stub.dli_saddr == kernel ? stub.dli_sname
							      : GPU_UNKNOWN_KERNEL);
}

static void begin_kernel(struct gpu_call *call, struct gpu_work *work, const void *handle,
			 struct cnrt_dim3 tasks, int function_type, void *queue)
{
	const struct gpu_kernel kernel = {
		.handle = handle,
		.name = name_of(handle),
		.stream = queue,
		.grid = {tasks.x, tasks.y, tasks.z},
		.block = {1, 1, 1},
		.function_type = function_type,
	};

	gpu_kernel_begin(RUNTIME, call, work, &kernel);
}

HOOK(cnrtInvokeKernel,
     (const void *kernel, struct cnrt_dim3 tasks, int type, void **args, size_t reserved,
      void *queue),
     (kernel, tasks, type, args, reserved, queue), struct gpu_work work;
     begin_kernel(&call, &work, kernel, tasks, type, queue),
     gpu_work_end(RUNTIME, &call, &work, !result))
GRAPH_LAUNCH(cnrtTaskTopoEntityInvoke, (void *graph, void *queue), (graph, queue), graph, queue)
HOOK(cnrtTaskTopoEntityDestroy, (void *graph), (graph), gpu_graph_destroyed(RUNTIME, graph), )
HOOK(cnrtQueueBeginCapture, (void *queue, int mode), (queue, mode),
     gpu_capture_expected(RUNTIME, queue), gpu_capture_changed(RUNTIME, queue))
HOOK(cnrtQueueEndCapture, (void *queue, void **graph), (queue, graph), ,
     gpu_capture_changed(RUNTIME, queue))

static bool is_on_device(const void *pointer)
{
	union cnrt_pointer_attributes attributes = {0};

	return !CNRT_INVOKE(cnrtPointerGetAttributes, &attributes, pointer) &&
	       attributes.memory_type == CNRT_MEMORY_DEVICE;
}

static struct gpu_copy directed(int direction, const void *dst, const void *src, size_t bytes)
{
	static const enum copy_kind kinds[CNRT_NO_DIRECTION] = {
		[CNRT_HOST_TO_DEVICE] = COPY_H2D, [CNRT_DEVICE_TO_DEVICE] = COPY_D2D,
		[CNRT_DEVICE_TO_HOST] = COPY_D2H, [CNRT_HOST_TO_HOST] = COPY_H2H,
		[CNRT_PEER_TO_PEER] = COPY_D2D,
	};

	if (direction >= 0 && direction < CNRT_NO_DIRECTION)
		return gpu_copy_of(kinds[direction], bytes);
	const int saved = gpu_error_save(RUNTIME);
	const enum copy_kind kind = gpu_copy_kind(is_on_device(src), is_on_device(dst));

	gpu_error_restore(RUNTIME, saved);
	return gpu_copy_of(kind, bytes);
}

/* The blocking forms go through no queue, so the host times them. */
#define HOST_TIMED_COPY(symbol, parameters, arguments, copy)               \
	HOOK(symbol, parameters, arguments, COPY_BEGIN(copy, NULL, false); \
	     gpu_call_blocks(&call), gpu_work_end(RUNTIME, &call, &work, !result))
#define QUEUED_COPY(symbol)                                                                 \
	ASYNC_COPY(symbol, (void *dst, void *src, size_t size, void *queue, int direction), \
		   (dst, src, size, queue, direction), directed(direction, dst, src, size), queue)

HOST_TIMED_COPY(cnrtMemcpy, (void *dst, void *src, size_t size, int direction),
		(dst, src, size, direction), directed(direction, dst, src, size))
QUEUED_COPY(cnrtMemcpyAsync)
QUEUED_COPY(cnrtMemcpyAsync_V2)
QUEUED_COPY(cnrtMemcpyAsync_V3)
HOST_TIMED_COPY(cnrtMemcpyPeer, (void *dst, int to, void *src, int from, size_t size),
		(dst, to, src, from, size), gpu_copy_of(COPY_D2D, size))
ASYNC_COPY(cnrtMemcpyPeerAsync, (void *dst, int to, void *src, int from, size_t size, void *queue),
	   (dst, to, src, from, size, queue), gpu_copy_of(COPY_D2D, size), queue)
HOST_TIMED_COPY(cnrtMemset, (void *dst, int value, size_t size), (dst, value, size),
		gpu_copy_of(COPY_FILL, size))
ASYNC_COPY(cnrtMemsetAsync, (void *dst, int value, size_t size, void *queue),
	   (dst, value, size, queue), gpu_copy_of(COPY_FILL, size), queue)

STREAM_WAIT(cnrtQueueSync, (void *queue), (queue), queue)
STREAM_POLL(cnrtQueueQuery, (void *queue), (queue), queue, cnrt_is_busy(result))
DEVICE_WAIT(cnrtSyncDevice, (void), (), true)
EVENT_PLACE(cnrtPlaceNotifier, (void *notifier, void *queue), (notifier, queue), notifier, queue)
EVENT_WAIT(cnrtWaitNotifier, (void *notifier), (notifier), notifier)
EVENT_POLL(cnrtQueryNotifier, (void *notifier), (notifier), notifier, cnrt_is_busy(result))
CALL(cnrtQueueWaitNotifier, (void *notifier, void *queue, unsigned flags), (notifier, queue, flags))

CALL(cnrtQueueCreate, (void **queue), (queue))
HOOK(cnrtQueueDestroy, (void *queue), (queue), gpu_stream_destroyed(RUNTIME, queue), )
HOOK(cnrtDeviceReset, (void), (), gpu_before_reset(RUNTIME), )
CALL_WITH_BYTES(cnrtMalloc, (void **pointer, size_t size), (pointer, size), size)
CALL(cnrtFree, (void *pointer), (pointer))
CALL_WITH_BYTES(cnrtHostMalloc, (void **pointer, size_t size), (pointer, size), size)
CALL(cnrtFreeHost, (void *pointer), (pointer))
