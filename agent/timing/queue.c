#include "agent/timing/queue.h"

#include <stdlib.h>

#include "agent/timing/lifecycle.h"

#define LAUNCH_COUNT_STEP (UINT64_C(1) << 32)
#define ABOVE_NAME (~(uint64_t)UINT32_MAX) /* the bits of a word that its name id leaves */

static bool is_implicit(const struct gpu_runtime *runtime, const void *stream)
{
	return !stream || stream == runtime->driver->thread_stream;
}

/* Each device has its default stream, and on each device each thread has its own. */
static uintptr_t key_of(const struct gpu_runtime *runtime, const void *stream, int device)
{
	if (!is_implicit(runtime, stream))
		return (uintptr_t)stream;
	const uintptr_t owner = stream ? (uintptr_t)&agent_self : 0;

	return (owner * GPU_MAX_DEVICES + (uintptr_t)device) << 1 | 1;
}

static struct gpu_queue *lookup(const struct gpu_runtime *runtime, uintptr_t key)
{
	return (struct gpu_queue *)agent_map_get(&runtime->queue_by_key, key);
}

static int device_of(const struct gpu_runtime *runtime, void *stream)
{
	const int saved = gpu_error_save(runtime);
	const int device = runtime->driver->device_of(stream);

	gpu_error_restore(runtime, saved);
	return device < GPU_MAX_DEVICES ? device : -1;
}

/* NULL for a stream that has had no work. The runtime is not shown a handle that may be bad. */
static struct gpu_queue *known_queue(const struct gpu_runtime *runtime, void *stream)
{
	if (!atomic_load_explicit(&runtime->queues, memory_order_relaxed))
		return NULL;
	const int device = is_implicit(runtime, stream) ? device_of(runtime, NULL) : 0;

	return device < 0 ? NULL : lookup(runtime, key_of(runtime, stream, device));
}

/* The caller holds `lock`. */
static void set_capturing(struct gpu_runtime *runtime, struct gpu_queue *queue, bool capturing)
{
	if (capturing && !queue->capturing)
		atomic_fetch_add(&runtime->captures, 1);
	if (!capturing && queue->capturing)
		atomic_fetch_sub(&runtime->captures, 1);
	queue->capturing = capturing;
}

/* The caller holds map_lock. */
static void close_queue(struct gpu_runtime *runtime, uintptr_t key)
{
	struct gpu_queue *queue = lookup(runtime, key);

	if (!queue)
		return;
	agent_map_set(&runtime->queue_by_key, key, 0);
	atomic_store(&queue->last_kernel, 0);
	pthread_mutex_lock(&runtime->lock);
	queue->closed = true;
	set_capturing(runtime, queue, false);
	pthread_mutex_unlock(&runtime->lock);
}

/* The caller holds map_lock and `lock`. */
static struct gpu_queue *unused_queue(struct gpu_runtime *runtime)
{
	struct gpu_queue *queue = atomic_load(&runtime->queues);

	while (queue && (!queue->closed || queue->pairs_out))
		queue = queue->next;
	if (queue)
		return queue;
	queue = calloc(1, sizeof(*queue));
	if (queue) {
		queue->next = atomic_load(&runtime->queues);
		atomic_store(&runtime->queues, queue);
	}
	return queue;
}

/* The caller holds map_lock. */
static struct gpu_queue *open_queue(struct gpu_runtime *runtime, void *stream, int device)
{
	const uintptr_t key = key_of(runtime, stream, device);

	close_queue(runtime, key);
	pthread_mutex_lock(&runtime->lock);
	struct gpu_queue *queue = unused_queue(runtime);

	if (queue) {
		queue->closed = false;
		queue->number = stream ? ++runtime->queues_made : 0;
		queue->device_end_ns = queue->host_end_ns = INT64_MIN;
		atomic_store(&queue->device, device);
	}
	pthread_mutex_unlock(&runtime->lock);
	if (queue)
		agent_map_set(&runtime->queue_by_key, key, (uintptr_t)queue);
	return queue;
}

struct gpu_queue *gpu_queue_of(struct gpu_runtime *runtime, void *stream, int device)
{
	const uintptr_t key = key_of(runtime, stream, device);
	struct gpu_queue *queue = lookup(runtime, key);

	/* If the device differs, the runtime has given the handle to a new stream unseen. */
	if (caa_likely(queue && queue->device == device))
		return queue;
	gpu_enlist(runtime);
	pthread_mutex_lock(&runtime->map_lock);
	queue = lookup(runtime, key);
	if (!queue || queue->device != device)
		queue = open_queue(runtime, stream, device);
	pthread_mutex_unlock(&runtime->map_lock);
	return queue;
}

static struct gpu_queue *known_or_new_queue(struct gpu_runtime *runtime, void *stream)
{
	struct gpu_queue *queue = known_queue(runtime, stream);

	if (caa_likely(queue))
		return queue;
	const int device = device_of(runtime, stream);

	return device < 0 ? NULL : gpu_queue_of(runtime, stream, device);
}

void gpu_stream_destroyed(struct gpu_runtime *runtime, void *stream)
{
	if (is_implicit(runtime, stream))
		return;
	pthread_mutex_lock(&runtime->map_lock);
	close_queue(runtime, (uintptr_t)stream);
	pthread_mutex_unlock(&runtime->map_lock);
}

void gpu_queue_note_kernel(struct gpu_queue *queue, uint32_t name)
{
	/* The count only tells one launch from the next, so a race may lose a step of it. */
	const uint64_t last = atomic_load_explicit(&queue->last_kernel, memory_order_relaxed);

	atomic_store_explicit(&queue->last_kernel, ((last + LAUNCH_COUNT_STEP) & ABOVE_NAME) | name,
			      memory_order_relaxed);
}

void gpu_kernel_queued(struct gpu_runtime *runtime, void *stream, uint32_t name)
{
	struct gpu_queue *queue = known_or_new_queue(runtime, stream);

	if (queue)
		gpu_queue_note_kernel(queue, name);
}

void gpu_capture_expected(struct gpu_runtime *runtime, void *stream)
{
	struct gpu_queue *queue = known_or_new_queue(runtime, stream);

	if (!queue)
		return;
	/* collect_lock waits out a reading that is under way. */
	pthread_mutex_lock(&runtime->collect_lock);
	pthread_mutex_lock(&runtime->lock);
	set_capturing(runtime, queue, true);
	pthread_mutex_unlock(&runtime->lock);
	pthread_mutex_unlock(&runtime->collect_lock);
}

void gpu_capture_changed(struct gpu_runtime *runtime, void *stream)
{
	struct gpu_queue *queue = known_queue(runtime, stream);
	bool capturing = false;

	if (!queue)
		return;
	const int saved = gpu_error_save(runtime);

	runtime->driver->is_capturing(stream, &capturing);
	gpu_error_restore(runtime, saved);
	pthread_mutex_lock(&runtime->lock);
	set_capturing(runtime, queue, capturing);
	pthread_mutex_unlock(&runtime->lock);
}

static uint32_t last_kernel_of(const struct gpu_queue *queue)
{
	return queue ? (uint32_t)atomic_load_explicit(&queue->last_kernel, memory_order_relaxed)
		     : NAME_NONE;
}

static _Atomic uint64_t *event_slot(struct gpu_runtime *runtime, const void *event, uint64_t *tag)
{
	*tag = gpu_hash((uintptr_t)event) & ABOVE_NAME;
	return &runtime->event_kernels[(*tag >> 48) % GPU_EVENT_SLOTS];
}

void gpu_event_placed(struct gpu_runtime *runtime, const struct gpu_call *call, const void *event,
		      void *stream)
{
	uint64_t tag;
	_Atomic uint64_t *slot = event_slot(runtime, event, &tag);

	if (call->thread)
		atomic_store_explicit(slot, tag | last_kernel_of(known_queue(runtime, stream)),
				      memory_order_relaxed);
}

static uint32_t kernel_before(struct gpu_runtime *runtime, const void *event)
{
	uint64_t tag;
	const uint64_t entry =
		atomic_load_explicit(event_slot(runtime, event, &tag), memory_order_relaxed);

	return (entry & ABOVE_NAME) == tag ? (uint32_t)entry : NAME_NONE;
}

static void await(struct gpu_call *call, struct gpu_queue *queue, struct gpu_awaited *awaited)
{
	const uint64_t kernel = atomic_load_explicit(&queue->last_kernel, memory_order_relaxed);

	if ((uint32_t)kernel == NAME_NONE || awaited->count == LIMIT_WAIT_TARGETS)
		return;
	awaited->entries[awaited->count].queue = queue;
	awaited->entries[awaited->count++].kernel = kernel;
	if (call->waits)
		gpu_call_add_kernel(call, (uint32_t)kernel);
}

void gpu_look_at_stream(struct gpu_runtime *runtime, struct gpu_call *call, void *stream,
			struct gpu_awaited *awaited)
{
	struct gpu_queue *queue = call->thread ? known_queue(runtime, stream) : NULL;

	awaited->count = 0;
	if (queue)
		await(call, queue, awaited);
}

void gpu_wait_for_stream(struct gpu_runtime *runtime, struct gpu_call *call, void *stream,
			 struct gpu_awaited *awaited)
{
	gpu_call_blocks(call);
	gpu_look_at_stream(runtime, call, stream, awaited);
}

void gpu_wait_for_device(struct gpu_runtime *runtime, struct gpu_call *call,
			 struct gpu_awaited *awaited)
{
	struct gpu_queue *queue = call->thread ? atomic_load(&runtime->queues) : NULL;
	const int device = queue ? device_of(runtime, NULL) : -1;

	awaited->count = 0;
	gpu_call_blocks(call);
	for (; queue; queue = queue->next)
		if (queue->device == device)
			await(call, queue, awaited);
}

void gpu_wait_for_event(struct gpu_runtime *runtime, struct gpu_call *call, const void *event)
{
	if (gpu_call_blocks(call))
		gpu_call_add_kernel(call, kernel_before(runtime, event));
}

void gpu_waited(const struct gpu_awaited *awaited, bool done)
{
	for (unsigned i = 0; done && i < awaited->count; i++) {
		uint64_t kernel = awaited->entries[i].kernel;

		/* It fails if another thread has launched since. */
		atomic_compare_exchange_strong(&awaited->entries[i].queue->last_kernel, &kernel,
					       kernel & ABOVE_NAME);
	}
}

void gpu_polled_stream(struct gpu_call *call, const struct gpu_awaited *awaited)
{
	if (gpu_call_found_nothing(call) && awaited->count)
		gpu_call_add_kernel(call, (uint32_t)awaited->entries[0].kernel);
}

void gpu_polled_event(struct gpu_runtime *runtime, struct gpu_call *call, const void *event)
{
	if (gpu_call_found_nothing(call))
		gpu_call_add_kernel(call, kernel_before(runtime, event));
}
