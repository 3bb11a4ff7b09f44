#include "agent/opencl/device/timeline.h"

#include <sys/param.h>

/* Two clocks are taken to drift apart by less than one part in this many. */
#define DRIFT_PARTS 4096

/* Guards the lane and the devices' offsets. It is never held across a call into the runtime. */
static pthread_mutex_t timeline_lock = PTHREAD_MUTEX_INITIALIZER;
static struct agent_thread lane;

struct span {
	int64_t start, end;
	enum timing timing;
};

/* The duration is the device's own, and a change of offset never reorders or overlaps commands. */
static struct span device_span(struct opencl_queue *queue, const struct opencl_command *command)
{
	int64_t offset = queue->device->offset.ns;

	if (command->start >= queue->last_device_end)
		offset = MAX(offset, queue->last_end - command->start);
	else if (command->end >= queue->last_device_end)
		offset = MAX(offset, queue->last_end - command->end);
	queue->last_device_end = command->end;
	return (struct span){command->start + offset, command->end + offset, TIMING_DEVICE};
}

/* Without the device's word, a command starts at its launch or when the one before it ends. */
static struct span host_span(const struct opencl_queue *queue, const struct opencl_command *command,
			     int64_t end)
{
	const int64_t start = MAX(command->launched, queue->in_order ? queue->last_end : 0);

	return (struct span){start, MAX(start, end), TIMING_HOST};
}

static struct span place(struct opencl_queue *queue, const struct opencl_command *command)
{
	struct span span;

	if (command->on_host)
		span = host_span(queue, command, command->end);
	else if (command->batch) /* PoCL times only a marker at the end of a command buffer. */
		span = host_span(queue, command, device_span(queue, command).end);
	else
		span = device_span(queue, command);
	/* A stray command without times ends when it was found: that must not push the rest. */
	if (command->on_host != queue->profiled)
		queue->last_end = span.end;
	return span;
}

static void emit(struct agent_thread *thread, const struct opencl_queue *queue,
		 const struct opencl_command *command, const struct agent_work *work,
		 struct span span)
{
	agent_emit_work(thread, API_OPENCL, RECORD_IN_NS, work,
			&(const struct work_run){.tid = command->tid,
						 .call = command->call,
						 .timing = span.timing,
						 .device = queue->device->number,
						 .queue = queue->id,
						 .corr = command->corr,
						 .graph = command->batch ? command->batch->id : 0,
						 .start = (uint64_t)span.start,
						 .end = (uint64_t)span.end});
}

/* OpenCL has no times for the commands in a buffer, so they share the buffer's evenly. */
static void emit_batch(struct agent_thread *thread, const struct opencl_queue *queue,
		       const struct opencl_command *command, struct span whole)
{
	const struct opencl_batch *batch = command->batch;
	struct span part = {.end = whole.start, .timing = TIMING_HOST};

	for (size_t i = 0; i < batch->count; i++) {
		part.start = part.end;
		part.end += (whole.end - part.start) / (int64_t)(batch->count - i);
		emit(thread, queue, command, &batch->work[i], part);
	}
}

static int compare_ends(const void *left, const void *right)
{
	const struct opencl_command *a = left, *b = right;

	if (a->end != b->end)
		return a->end < b->end ? -1 : 1;
	return (a->age > b->age) - (a->age < b->age);
}

/* Returns whether any of them is to be recorded. */
static bool sort_by_end(struct opencl_command *commands, size_t count)
{
	bool wanted = false;
	int64_t end = 0;

	for (size_t i = 0; i < count; i++) {
		if (!commands[i].launched)
			continue;
		wanted = true;
		if (commands[i].end < end) {
			qsort(commands, count, sizeof(*commands), compare_ends);
			break;
		}
		end = commands[i].end;
	}
	return wanted;
}

void opencl_record(struct opencl_queue *queue, struct opencl_command *commands, size_t count)
{
	if (!sort_by_end(commands, count))
		return;

	const int64_t now = monotonic_ns();

	pthread_mutex_lock(&timeline_lock);
	struct agent_thread *thread = agent_lane(&lane);

	for (size_t i = 0; thread && i < count; i++) {
		const struct opencl_command *command = &commands[i];

		if (!command->launched)
			continue;
		/* Not every runtime gives a pair of host and device times to go by. */
		if (!command->on_host)
			clock_offset_bound(&queue->device->offset, command->queued,
					   command->launched - command->queued, now - command->end,
					   DRIFT_PARTS);
		if (command->batch)
			emit_batch(thread, queue, command, place(queue, command));
		else
			emit(thread, queue, command, &command->work, place(queue, command));
		agent_expect_events(thread, -(int64_t)opencl_command_events(command));
	}
	pthread_mutex_unlock(&timeline_lock);
}

void opencl_timeline_forked(void)
{
	pthread_mutex_init(&timeline_lock, NULL);
}
