/*
 * Reads finished markers, and puts their times on the host's clock.
 *
 * A runtime gives only the distance between two markers, as a float, which is good to 7 digits.
 * So each marker is measured from the one read before it, never from one that is hours old.
 *
 * No work began before its call, or ended before a poll found it unfinished: that bounds the
 * offset between the clocks.
 */
#include "agent/timing/collect.h"
#include "agent/core/devices.h"

#include <sys/param.h>

#define DRIFT_PARTS 10000 /* 100 ppm */

/* The pairs that one pass over a device has found finished, queue by queue. */
struct batch {
	struct gpu_pair *first, **end;
	int64_t began_ns;
	int64_t least_offset_ns;
	int64_t latest_device_ns;
};

static void emit(const struct gpu_runtime *runtime, struct agent_thread *thread,
		 struct gpu_record *record, enum timing timing, int64_t start, int64_t end)
{
	record->run.timing = timing;
	record->run.start = (uint64_t)start;
	record->run.end = (uint64_t)end;
	agent_emit_work(thread, runtime->api->id, RECORD_IN_NS, &record->work, &record->run);
}

void gpu_emit_host_timed(const struct gpu_runtime *runtime, struct agent_thread *thread,
			 struct gpu_record *record)
{
	emit(runtime, thread, record, TIMING_HOST, record->began_ns, record->returned_ns);
}

/* Measures the pair's end from the reference, and makes it the new reference. */
static void locate(const struct gpu_driver *driver, struct gpu_device *device,
		   struct gpu_pair *pair, struct batch *batch)
{
	const int64_t earliest_end =
		MAX(pair->record.began_ns + pair->duration_ns, pair->unfinished_at_ns);
	void *const spare = device->reference;
	int64_t distance;

	if (!spare || driver->distance(spare, pair->end, &distance))
		distance = MAX(earliest_end - device->offset.ns - device->reference_ns,
			       pair->duration_ns);
	device->reference_ns += distance;
	device->reference = pair->end;
	pair->end = spare;
	pair->device_end_ns = device->reference_ns;
	batch->least_offset_ns = MAX(batch->least_offset_ns, earliest_end - pair->device_end_ns);
	batch->latest_device_ns = MAX(batch->latest_device_ns, pair->device_end_ns);
}

/* False if the pair is not finished. */
static bool read_pair(const struct gpu_runtime *runtime, struct gpu_device *device,
		      struct gpu_pair *pair, struct batch *batch)
{
	const int error = runtime->driver->duration(pair->begin, pair->end, &pair->duration_ns);

	if (error == GPU_NOT_READY) {
		pair->unfinished_at_ns = batch->began_ns;
		return false;
	}
	if (error || pair->duration_ns < 0) {
		pair->duration_ns = -1;
		agent_log("%s: the device gave no time for some work (error %d); "
			  "it has `timing: host`",
			  runtime->api->name, error);
	} else {
		locate(runtime->driver, device, pair, batch);
	}
	return true;
}

/* Moves the queue's pairs up to `last` into the batch. The caller holds `lock`. */
static void move_to_batch(struct gpu_queue *queue, struct gpu_pair *last, struct batch *batch)
{
	*batch->end = queue->first;
	batch->end = &last->next;
	queue->first = last->next;
	if (!queue->first)
		queue->last = NULL;
	last->next = NULL;
}

/* A queue runs in order, so its first unfinished pair ends the search. */
static void read_queue(struct gpu_runtime *runtime, int device, struct gpu_queue *queue,
		       struct batch *batch)
{
	struct gpu_pair *finished = NULL;

	pthread_mutex_lock(&runtime->lock);
	struct gpu_pair *pair = queue->device == device ? queue->first : NULL;
	const struct gpu_pair *last = queue->last; /* a launch changes only its `next` */

	pthread_mutex_unlock(&runtime->lock);
	while (pair && read_pair(runtime, &runtime->devices[device], pair, batch)) {
		finished = pair;
		pair = pair == last ? NULL : pair->next;
	}
	if (!finished)
		return;
	pthread_mutex_lock(&runtime->lock);
	move_to_batch(queue, finished, batch);
	pthread_mutex_unlock(&runtime->lock);
}

static void emit_pair(const struct gpu_runtime *runtime, struct agent_thread *thread,
		      const struct gpu_device *device, struct gpu_pair *pair, int64_t now)
{
	struct gpu_queue *queue = pair->queue;

	if (pair->duration_ns < 0) {
		gpu_emit_host_timed(runtime, thread, &pair->record);
		return;
	}
	/* When threads share a queue their pairs can interleave; no time may count twice. */
	const int64_t device_start =
		MAX(pair->device_end_ns - pair->duration_ns, queue->device_end_ns);
	const int64_t duration = MAX(pair->device_end_ns - device_start, 0);
	const int64_t start =
		MIN(MAX(device_start + device->offset.ns, queue->host_end_ns), now - duration);

	queue->device_end_ns = device_start + duration;
	queue->host_end_ns = start + duration;
	emit(runtime, thread, &pair->record, TIMING_DEVICE, start, start + duration);
}

static void recycle_batch(struct gpu_runtime *runtime, struct gpu_device *device,
			  const struct batch *batch)
{
	pthread_mutex_lock(&runtime->lock);
	for (struct gpu_pair *pair = batch->first; pair; pair = pair->next) {
		pair->queue->pairs_out--;
		device->pairs_out--;
	}
	if (batch->first) {
		*batch->end = device->idle;
		device->idle = batch->first;
	}
	pthread_mutex_unlock(&runtime->lock);
}

/* Under collect_lock. Whichever thread collects, the events stay in order in this one ring. */
static struct agent_thread *lane_of(const struct gpu_runtime *runtime)
{
	static struct agent_thread lanes[API_COUNT];

	return agent_lane(&lanes[runtime->api->id]);
}

static void collect_device(struct gpu_runtime *runtime, int index)
{
	struct agent_thread *thread = lane_of(runtime);
	struct gpu_device *device = &runtime->devices[index];
	struct batch batch = {.began_ns = monotonic_ns(),
			      .least_offset_ns = INT64_MIN,
			      .latest_device_ns = INT64_MIN};

	batch.end = &batch.first;
	for (struct gpu_queue *queue = runtime->queues; queue; queue = queue->next)
		read_queue(runtime, index, queue, &batch);
	const int64_t now = monotonic_ns();

	if (batch.least_offset_ns != INT64_MIN)
		clock_offset_bound(&device->offset, now, batch.least_offset_ns,
				   now - batch.latest_device_ns, DRIFT_PARTS);
	for (struct gpu_pair *pair = batch.first; pair; pair = pair->next) {
		if (!thread || pair->detaches != runtime->detaches)
			continue;
		emit_pair(runtime, thread, device, pair, now);
		agent_expect_events(thread, -1);
	}
	recycle_batch(runtime, device, &batch);
	if (runtime->driver->address_of && !agent_has_told_device(runtime->api->id, index))
		agent_tell_device(runtime->api->id, index, runtime->driver->address_of(index));
}

static void abandon_device(struct gpu_runtime *runtime, int index, const char *occasion)
{
	struct agent_thread *thread = lane_of(runtime);
	struct batch batch = {0};
	uint64_t lost = 0;

	batch.end = &batch.first;
	pthread_mutex_lock(&runtime->lock);
	for (struct gpu_queue *queue = runtime->queues; queue; queue = queue->next)
		if (queue->device == index && queue->last)
			move_to_batch(queue, queue->last, &batch);
	pthread_mutex_unlock(&runtime->lock);
	for (struct gpu_pair *pair = batch.first; pair; pair = pair->next) {
		if (!thread || pair->detaches != runtime->detaches)
			continue;
		if (pair->record.call_blocks)
			gpu_emit_host_timed(runtime, thread, &pair->record);
		else
			lost++;
		agent_expect_events(thread, -1);
	}
	recycle_batch(runtime, &runtime->devices[index], &batch);
	if (!lost)
		return;
	agent_count_lost(lost);
	agent_log("%s: kernels or copies were unfinished %s, and count as lost", runtime->api->name,
		  occasion);
}

static bool has_pairs_out(struct gpu_runtime *runtime, int index)
{
	pthread_mutex_lock(&runtime->lock);
	const bool out = runtime->devices[index].pairs_out;

	pthread_mutex_unlock(&runtime->lock);
	return out;
}

/* The worker does not go back to its earlier device: that would make a context on device 0. */
static void visit_device(struct gpu_runtime *runtime, int index, bool own_thread)
{
	const struct gpu_driver *driver = runtime->driver;
	const int saved = gpu_error_save(runtime);
	const int current = driver->reads_on_device && !own_thread ? driver->device_of(NULL) : -1;

	if (own_thread)
		driver->relax_capture_mode();
	if (driver->reads_on_device && current != index)
		driver->set_device(index);
	collect_device(runtime, index);
	if (current >= 0 && current != index)
		driver->set_device(current);
	gpu_error_restore(runtime, saved);
}

void gpu_collect(struct gpu_runtime *runtime, enum gpu_occasion occasion)
{
	const uint32_t outer_muted = gpu_muted;
	const bool exits = occasion == GPU_EXIT;

	gpu_muted = GPU_MUTE_ALL;
	pthread_mutex_lock(&runtime->collect_lock);
	pthread_mutex_lock(&runtime->lock);
	runtime->finished |= exits;
	pthread_mutex_unlock(&runtime->lock);
	for (int index = 0; index < GPU_MAX_DEVICES; index++) {
		if (!has_pairs_out(runtime, index))
			continue;
		if (exits || !runtime->captures)
			visit_device(runtime, index, !exits);
		if (occasion != GPU_POLL)
			abandon_device(runtime, index,
				       exits ? "when the program exited" : "when tracing ended");
	}
	pthread_mutex_unlock(&runtime->collect_lock);
	gpu_muted = outer_muted;
}

/* The markers are not destroyed: that is the reset's work. */
static void forget_markers(struct gpu_runtime *runtime, struct gpu_device *device)
{
	pthread_mutex_lock(&runtime->lock);
	for (struct gpu_pair *pair = device->idle; pair; pair = pair->next)
		pair->begin = pair->end = NULL;
	pthread_mutex_unlock(&runtime->lock);
	device->reference = NULL;
}

void gpu_before_reset(struct gpu_runtime *runtime)
{
	if (!atomic_load(&runtime->queues))
		return;
	const int saved = gpu_error_save(runtime);
	const int index = runtime->driver->device_of(NULL);

	if (index >= 0 && index < GPU_MAX_DEVICES) {
		pthread_mutex_lock(&runtime->collect_lock);
		collect_device(runtime, index);
		abandon_device(runtime, index, "when their device was reset");
		forget_markers(runtime, &runtime->devices[index]);
		pthread_mutex_unlock(&runtime->collect_lock);
	}
	gpu_error_restore(runtime, saved);
}
