#include "agent/timing/work.h"

#include <stdlib.h>

#include "agent/markers/launch.h"
#include "agent/timing/collect.h"
#include "agent/timing/lifecycle.h"
#include "agent/timing/queue.h"

static void recycle(struct gpu_runtime *runtime, struct gpu_device *device, struct gpu_pair *pair)
{
	pthread_mutex_lock(&runtime->lock);
	pair->next = device->idle;
	device->idle = pair;
	pthread_mutex_unlock(&runtime->lock);
}

static struct gpu_pair *take_pair(struct gpu_runtime *runtime, struct gpu_device *device)
{
	const uint32_t limit = runtime->driver->max_pending;

	pthread_mutex_lock(&runtime->lock);
	const bool finished = runtime->finished;
	struct gpu_pair *pair = finished ? NULL : device->idle;
	const bool full = !pair && device->pair_count >= limit;

	if (pair) {
		device->idle = pair->next;
	} else if (!finished && !full) {
		pair = calloc(1, sizeof(*pair));
		device->pair_count += pair != NULL;
	}
	pthread_mutex_unlock(&runtime->lock);
	if (full && !finished)
		agent_log("%s: more than %u kernels and copies were pending on a device; "
			  "those beyond have `timing: host`",
			  runtime->api->name, limit);
	return pair;
}

/* A marker belongs to the device that was current when it was made. */
static int create_markers(const struct gpu_runtime *runtime, struct gpu_pair *pair, int device)
{
	const struct gpu_driver *driver = runtime->driver;
	const int current = driver->device_of(NULL);
	int error = current == device ? 0 : driver->set_device(device);
	void **const markers[] = {&pair->begin, &pair->end};

	if (error)
		return error;
	for (unsigned i = 0; i < 2 && !error; i++) {
		if (!*markers[i])
			error = driver->create(markers[i]);
		if (error)
			*markers[i] = NULL;
	}
	if (current != device)
		driver->set_device(current);
	return error;
}

static void give_up_timing(struct gpu_runtime *runtime, struct gpu_work *work, int error)
{
	if (error)
		agent_log("%s: the runtime refused a timing marker with error %d; "
			  "the work concerned has `timing: host`",
			  runtime->api->name, error);
	recycle(runtime, &runtime->devices[work->queue->device], work->pair);
	work->pair = NULL;
}

static void place_begin(struct gpu_runtime *runtime, struct gpu_work *work, int device,
			int pending_error)
{
	struct gpu_pair *pair = take_pair(runtime, &runtime->devices[device]);
	int error = 0;

	work->pair = pair;
	if (!pair)
		return;
	pair->detaches = atomic_load_explicit(&runtime->detaches, memory_order_relaxed);
	gpu_start_collecting(runtime);
	if (!pair->begin || !pair->end) {
		/* A refusal would replace an error that the program has yet to read. */
		if (atomic_load(&runtime->captures) || (pending_error && runtime->was_refused)) {
			give_up_timing(runtime, work, 0);
			return;
		}
		error = create_markers(runtime, pair, device);
		runtime->was_refused = error;
	}
	work->record.began_ns = monotonic_ns();
	if (!error)
		error = runtime->driver->place(pair->begin, work->stream);
	if (error)
		give_up_timing(runtime, work, error);
}

static void load_once(struct gpu_runtime *runtime, const struct gpu_kernel *kernel, int device)
{
	const uint64_t key =
		gpu_hash((uintptr_t)kernel->handle * GPU_MAX_DEVICES + (unsigned)device);
	_Atomic uint64_t *slot = &runtime->loaded_kernels[(key >> 48) % GPU_LOADED_SLOTS];

	if (atomic_load_explicit(slot, memory_order_relaxed) == key)
		return;
	atomic_store_explicit(slot, key, memory_order_relaxed);
	if (runtime->driver->device_of(NULL) == device)
		kernel->load(kernel->handle);
}

/* `kernel` is NULL for other work. */
static void begin_recorded(struct gpu_runtime *runtime, struct gpu_call *call,
			   struct gpu_work *work, const struct gpu_kernel *kernel, bool queued)
{
	const struct gpu_driver *driver = runtime->driver;
	const int saved = gpu_error_save(runtime);
	const int device = driver->device_of(work->stream);
	const bool valid = device >= 0 && device < GPU_MAX_DEVICES;
	bool capturing = false;

	/* A stream whose state is in doubt gets no marker: it could end up in a graph. */
	queued = queued && valid && !driver->is_capturing(work->stream, &capturing);
	work->runs = !capturing;
	work->recorded = !capturing;
	if (work->recorded) {
		if (!call->corr)
			call->corr = agent_next_corr();
		work->queue = valid ? gpu_queue_of(runtime, work->stream, device) : NULL;
		work->record.run.tid = call->thread->tid;
		work->record.run.call = call->name;
		work->record.run.device = device;
		work->record.run.queue = work->queue ? work->queue->number : 0;
		work->record.run.corr = call->corr;
		if (queued && work->queue) {
			if (kernel && kernel->load)
				load_once(runtime, kernel, device);
			place_begin(runtime, work, device, saved);
		}
		if (!work->pair)
			work->record.began_ns = monotonic_ns();
	}
	gpu_error_restore(runtime, saved);
}

static void start_work(struct gpu_work *work, enum event_type type, uint32_t name, void *stream)
{
	*work = (struct gpu_work){
		.runs = true, .stream = stream, .record.work = {.type = type, .name = name}};
}

void gpu_kernel_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		      const struct gpu_kernel *kernel)
{
	const uint32_t name =
		kernel->name != NAME_NONE ? kernel->name : AGENT_NAME(GPU_UNKNOWN_KERNEL);
	struct agent_work *what = &work->record.work;

	start_work(work, EVENT_KERNEL, name, kernel->stream);
	for (unsigned axis = 0; axis < 3; axis++) {
		what->grid[axis] = kernel->grid[axis];
		what->block[axis] = kernel->block[axis];
	}
	what->function_type = kernel->function_type;
	if (agent_launch_watched()) {
		gpu_muted = call->outer_muted; /* a subscriber's calls are the program's */
		agent_before_kernel(call->api->name, what, kernel->handle, kernel->stream);
		gpu_muted = GPU_MUTE_ALL;
	}
	if (gpu_call_stamp(call))
		begin_recorded(runtime, call, work, kernel, true);
}

static uint32_t graph_number(struct gpu_runtime *runtime, const void *graph)
{
	uint32_t number = (uint32_t)agent_map_get(&runtime->graph_numbers, (uintptr_t)graph);

	if (!number) {
		number = atomic_fetch_add(&runtime->graphs_made, 1) + 1;
		agent_map_set(&runtime->graph_numbers, (uintptr_t)graph, number);
	}
	return number;
}

void gpu_graph_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		     const void *graph, void *stream)
{
	start_work(work, EVENT_KERNEL, AGENT_NAME("(graph)"), stream);
	if (!graph || !gpu_call_stamp(call))
		return;
	work->record.run.graph = graph_number(runtime, graph);
	begin_recorded(runtime, call, work, NULL, true);
}

void gpu_graph_destroyed(struct gpu_runtime *runtime, const void *graph)
{
	if (graph)
		agent_map_set(&runtime->graph_numbers, (uintptr_t)graph, 0);
}

void gpu_copy_begin(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		    struct gpu_copy copy, void *stream, bool queued)
{
	start_work(work, EVENT_COPY, call->name, stream);
	if (!gpu_call_stamp(call) || !copy.bytes)
		return;
	call->bytes += (int64_t)copy.bytes;
	work->record.work.kind = copy.kind;
	work->record.work.bytes = copy.bytes;
	begin_recorded(runtime, call, work, NULL, queued);
}

/* False if the process has begun to exit, so that nobody would read the markers. */
static bool hand_over(struct gpu_runtime *runtime, const struct gpu_work *work)
{
	struct gpu_pair *pair = work->pair;
	struct gpu_queue *queue = work->queue;

	pair->next = NULL;
	pair->queue = queue;
	pair->record = work->record;
	pair->unfinished_at_ns = 0;
	pthread_mutex_lock(&runtime->lock);
	const bool open = !runtime->finished;

	if (open) {
		*(queue->last ? &queue->last->next : &queue->first) = pair;
		queue->last = pair;
		queue->pairs_out++;
		runtime->devices[queue->device].pairs_out++;
	}
	pthread_mutex_unlock(&runtime->lock);
	return open;
}

static void place_end(struct gpu_runtime *runtime, struct gpu_work *work)
{
	const int saved = gpu_error_save(runtime);
	const int error = runtime->driver->place(work->pair->end, work->stream);

	gpu_error_restore(runtime, saved);
	if (error || !hand_over(runtime, work))
		give_up_timing(runtime, work, error);
}

void gpu_work_end(struct gpu_runtime *runtime, struct gpu_call *call, struct gpu_work *work,
		  bool succeeded)
{
	/* No call of ours follows a failure: up to ROCm 6, any call replaces the last error. */
	if (!succeeded && work->pair)
		give_up_timing(runtime, work, 0);
	if (!succeeded || !work->runs || !call->thread)
		return;
	if (work->recorded) {
		work->record.returned_ns = monotonic_ns();
		if (work->pair)
			place_end(runtime, work);
		if (work->pair)
			agent_expect_events(call->thread, 1);
		else
			gpu_emit_host_timed(runtime, call->thread, &work->record);
	}
	if (work->record.work.type != EVENT_KERNEL)
		return;
	if (work->queue)
		gpu_queue_note_kernel(work->queue, work->record.work.name);
	else
		gpu_kernel_queued(runtime, work->stream, work->record.work.name);
}
