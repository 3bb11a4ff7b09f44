/*
 * The extension is provisional, and version 0.9.5 put a parameter into the middle of most of its
 * functions. The runtime's version need not be the headers', so its types are not used here: the
 * recording functions pass on as many words as the longest has, and read them by the version that
 * the device reports. Each argument is an integer or a pointer, and takes one word.
 */
#include <stdlib.h>
#include <string.h>

#include "agent/core/base/map.h"
#include "agent/core/base/names.h"
#include "agent/markers/launch.h"
#include "agent/opencl/command_buffer.h"
#include "agent/opencl/kernel.h"
#include "agent/opencl/memory.h"
#include "agent/opencl/runtime.h"

#define VERSION_WITH_PROPERTIES CL_MAKE_VERSION(0, 9, 5)

struct buffer {
	_Atomic size_t references; /* the program's */
	cl_command_queue queue;
	cl_version version; /* 0 if it is not known */
	struct opencl_batch *batch;
	pthread_mutex_t lock; /* guards additions to the batch */
};

static struct agent_map buffer_by_handle;
static _Atomic int64_t buffers_seen;

/* Where a copy's size is, counted in arguments after the queue and any properties. */
struct copy_layout {
	enum copy_kind kind;
	int image;  /* or NO_IMAGE, or SVM_POINTERS for two pointers that give the kind */
	int extent; /* a size, or with `is_region` a region */
	bool is_region;
};
#define NO_IMAGE (-1)
#define SVM_POINTERS (-2)

#define COPY_FUNCTIONS(X)                                          \
	X(clCommandCopyBufferKHR, COPY_D2D, NO_IMAGE, 4, false)    \
	X(clCommandCopyBufferRectKHR, COPY_D2D, NO_IMAGE, 4, true) \
	X(clCommandCopyBufferToImageKHR, COPY_D2D, 1, 4, true)     \
	X(clCommandCopyImageKHR, COPY_D2D, 0, 4, true)             \
	X(clCommandCopyImageToBufferKHR, COPY_D2D, 0, 3, true)     \
	X(clCommandFillBufferKHR, COPY_FILL, NO_IMAGE, 4, false)   \
	X(clCommandFillImageKHR, COPY_FILL, 0, 3, true)            \
	X(clCommandSVMMemcpyKHR, COPY_D2D, SVM_POINTERS, 2, false) \
	X(clCommandSVMMemFillKHR, COPY_FILL, NO_IMAGE, 3, false)

#define FUNCTIONS(X)                       \
	X(clCreateCommandBufferKHR)        \
	X(clRetainCommandBufferKHR)        \
	X(clReleaseCommandBufferKHR)       \
	X(clFinalizeCommandBufferKHR)      \
	X(clEnqueueCommandBufferKHR)       \
	X(clCommandNDRangeKernelKHR)       \
	X(clCommandBarrierWithWaitListKHR) \
	COPY_FUNCTIONS(X)

/* Each is set once, before the program has the wrapper's address. */
#define DECLARE_REAL(name, ...) static void *_Atomic real_##name;
FUNCTIONS(DECLARE_REAL)
#define REAL(name) ((__typeof__(&traced_##name))real_##name)

static struct buffer *buffer_of(const void *handle)
{
	return handle ? (struct buffer *)agent_map_get(&buffer_by_handle, (uintptr_t)handle) : NULL;
}

static cl_version extension_version(cl_device_id device)
{
	const cl_icd_dispatch *real = opencl_real();
	const cl_device_info what = CL_DEVICE_EXTENSIONS_WITH_VERSION;
	cl_version version = 0;
	size_t size;

	if (real->clGetDeviceInfo(device, what, 0, NULL, &size))
		return 0;

	cl_name_version *listed = malloc(size);

	if (listed && !real->clGetDeviceInfo(device, what, size, listed, NULL))
		for (size_t i = 0; i < size / sizeof(*listed); i++)
			if (!strcmp(listed[i].name, "cl_khr_command_buffer"))
				version = listed[i].version;
	free(listed);
	return version;
}

static void add_buffer(const void *handle, cl_command_queue queue_handle)
{
	const struct opencl_queue *queue = opencl_queue_of(queue_handle);
	struct buffer *buffer = calloc(1, sizeof(*buffer));
	struct opencl_batch *batch = calloc(1, sizeof(*batch));

	if (queue && buffer && batch) {
		*batch = (struct opencl_batch){.users = 1, .id = ++buffers_seen};
		*buffer = (struct buffer){.references = 1,
					  .queue = queue_handle,
					  .version = extension_version(queue->device->handle),
					  .batch = batch,
					  .lock = PTHREAD_MUTEX_INITIALIZER};
		if (agent_map_set(&buffer_by_handle, (uintptr_t)handle, (uintptr_t)buffer))
			return; /* NOLINT(clang-analyzer-unix.Malloc): the map has it */
	}
	agent_log("OpenCL: out of memory, so a command buffer is not traced");
	free(buffer);
	free(batch);
}

static void retain_buffer(const void *handle)
{
	struct buffer *buffer = buffer_of(handle);

	if (buffer)
		buffer->references++;
}

static void release_buffer(const void *handle)
{
	struct buffer *buffer = buffer_of(handle);

	if (!buffer || --buffer->references)
		return;
	agent_map_set(&buffer_by_handle, (uintptr_t)handle, 0);
	opencl_batch_release(buffer->batch);
	free(buffer);
}

static void add_work(struct buffer *buffer, struct agent_work work)
{
	if (!buffer)
		return;

	struct opencl_batch *batch = buffer->batch;

	pthread_mutex_lock(&buffer->lock);
	if (batch->count == batch->capacity) {
		const size_t capacity = 2 * batch->capacity + 4;
		struct agent_work *grown = realloc(batch->work, capacity * sizeof(*grown));

		if (grown) {
			batch->work = grown;
			batch->capacity = capacity;
		}
	}
	if (batch->count < batch->capacity)
		batch->work[batch->count++] = work;
	else
		agent_log("OpenCL: out of memory, so part of a command buffer is not traced");
	pthread_mutex_unlock(&buffer->lock);
}

static void add_kernel(const void *handle, cl_kernel kernel, cl_uint dimensions,
		       const size_t *global, const size_t *local)
{
	struct agent_work work;

	opencl_describe_kernel(&work, opencl_kernel_name(kernel), dimensions, global, local);
	add_work(buffer_of(handle), work);
}

static void add_copy(uint32_t name, struct copy_layout layout, void *const *words)
{
	struct buffer *buffer = buffer_of(words[0]);
	struct agent_work work = {.type = EVENT_COPY, .name = name, .kind = layout.kind};

	if (!buffer || !buffer->version) {
		agent_log("OpenCL: the device gives no version of cl_khr_command_buffer, so copies "
			  "in command buffers are not traced");
		return;
	}
	words += buffer->version < VERSION_WITH_PROPERTIES ? 2 : 3;
	if (layout.image == SVM_POINTERS)
		work.kind = opencl_svm_copy_kind(words[0], words[1]);
	if (layout.is_region)
		work.bytes = opencl_region_bytes(layout.image < 0 ? NULL : words[layout.image],
						 words[layout.extent]);
	else
		work.bytes = (size_t)words[layout.extent];
	add_work(buffer, work);
}

static void replay_prepare(struct opencl_call *call, const struct buffer *buffer,
			   cl_command_queue queue, cl_event **event)
{
	if (!buffer)
		return;
	queue = queue ? queue : buffer->queue;
	for (size_t i = 0; agent_launch_watched() && i < buffer->batch->count; i++)
		if (buffer->batch->work[i].type == EVENT_KERNEL)
			agent_before_kernel("opencl", &buffer->batch->work[i], NULL, queue);
	opencl_command_prepare(call, queue, event, false);
}

static void replay_made(struct opencl_call *call, const struct buffer *buffer)
{
	if (!buffer || !buffer->batch->count)
		return;

	const struct agent_work *named = buffer->batch->work;

	while (named->type != EVENT_KERNEL &&
	       named < &buffer->batch->work[buffer->batch->count - 1])
		named++;
	opencl_command_follow(call,
			      &(struct opencl_command){.work = *named, .batch = buffer->batch});
}

#define TRACE_STATUS(name, before, arguments, after)                                           \
	cl_int status;                                                                         \
	OPENCL_TRACE(AGENT_NAME(#name), before, status = REAL(name) arguments, status, after); \
	return status

static void *traced_clCreateCommandBufferKHR(cl_uint count, const cl_command_queue *queues,
					     const cl_properties *properties, cl_int *error)
{
	cl_int own_error = CL_SUCCESS;
	void *handle;

	error = error ? error : &own_error;
	OPENCL_TRACE(AGENT_NAME("clCreateCommandBufferKHR"), (void)0,
		     handle = REAL(clCreateCommandBufferKHR)(count, queues, properties, error),
		     *error, add_buffer(handle, queues[0]));
	return handle;
}

static cl_int traced_clRetainCommandBufferKHR(void *handle)
{
	TRACE_STATUS(clRetainCommandBufferKHR, (void)0, (handle), retain_buffer(handle));
}

/* It is forgotten first, since another thread may be given the same handle at once. */
static cl_int traced_clReleaseCommandBufferKHR(void *handle)
{
	TRACE_STATUS(clReleaseCommandBufferKHR, release_buffer(handle), (handle), (void)0);
}

static cl_int traced_clFinalizeCommandBufferKHR(void *handle)
{
	TRACE_STATUS(clFinalizeCommandBufferKHR, (void)0, (handle), (void)0);
}

static cl_int traced_clEnqueueCommandBufferKHR(cl_uint count, cl_command_queue *queues,
					       void *handle, cl_uint wait_count,
					       const cl_event *wait_list, cl_event *event)
{
	const struct buffer *buffer = buffer_of(handle);

	TRACE_STATUS(clEnqueueCommandBufferKHR,
		     replay_prepare(call, buffer, count && queues ? queues[0] : NULL, &event),
		     (count, queues, handle, wait_count, wait_list, event),
		     replay_made(call, buffer));
}

#define WORD_PARAMETERS                                                                           \
	void *w0, void *w1, void *w2, void *w3, void *w4, void *w5, void *w6, void *w7, void *w8, \
		void *w9, void *w10, void *w11, void *w12, void *w13, void *w14, void *w15
#define WORDS w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13, w14, w15

static cl_int traced_clCommandNDRangeKernelKHR(WORD_PARAMETERS)
{
	TRACE_STATUS(clCommandNDRangeKernelKHR, (void)0, (WORDS),
		     add_kernel(w0, w3, (cl_uint)(uintptr_t)w4, w6, w7));
}

static cl_int traced_clCommandBarrierWithWaitListKHR(WORD_PARAMETERS)
{
	TRACE_STATUS(clCommandBarrierWithWaitListKHR, (void)0, (WORDS), (void)0);
}

#define DEFINE_COPY(function, ...)                                                             \
	static cl_int traced_##function(WORD_PARAMETERS)                                       \
	{                                                                                      \
		const struct copy_layout layout = {__VA_ARGS__};                               \
		void *const words[] = {WORDS};                                                 \
                                                                                               \
		TRACE_STATUS(function, (void)0, (WORDS), add_copy(call->name, layout, words)); \
	}
COPY_FUNCTIONS(DEFINE_COPY)

static void *wrap(void *_Atomic *kept, void *real, void *wrapper)
{
	void *first = NULL;

	if (atomic_compare_exchange_strong(kept, &first, real) || first == real)
		return wrapper;
	agent_log("OpenCL: command buffers are traced on one platform only");
	return real;
}

void *opencl_wrap_extension(const char *function, void *real)
{
	if (!function || !real)
		return real;
#define MATCH(name, ...)              \
	if (!strcmp(function, #name)) \
		return wrap(&real_##name, real, (void *)traced_##name);
	FUNCTIONS(MATCH)
	return real;
}
