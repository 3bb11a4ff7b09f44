/*
 * What the agent knows of each command queue. A record is never freed, since events outlive
 * their queue; it is used again when the runtime gives out the same handle.
 */
#pragma once

#include "agent/opencl/device/command.h"
#include "agent/timing/offset.h"

struct opencl_device {
	struct opencl_device *next;
	cl_device_id handle;
	int64_t number;
	struct clock_offset offset; /* under the timeline's lock */
};

struct opencl_commands {
	struct opencl_command *items;
	size_t first, end, capacity;
};

/* A hint for `waits`, read without a lock. */
struct opencl_oldest {
	_Atomic uint32_t name; /* NAME_NONE if no kernel is unfinished */
	_Atomic bool started;  /* it waits for nothing but the device */
	_Atomic uint64_t age;
};

/*
 * A command reaches the collector only after its call returns, which may be after later ones have
 * ended. So those that ended up to `horizon` wait for the calls that were then in flight.
 */
struct opencl_hold {
	uint64_t last_ticket, calls;
	int64_t horizon;
	int64_t deadline; /* monotonic ns */
};

struct opencl_queue {
	struct opencl_queue *next;
	_Atomic uint32_t generation; /* released after the description: publishes it */

	/* The description. It is written under `collector`, while the program cannot enqueue. */
	int64_t id;
	struct opencl_device *device;
	bool in_order, profiled;
	bool hides_profiling; /* the agent asked for it, and the program did not */
	/* With that, the CL_QUEUE_PROPERTIES_ARRAY that the program expects. */
	cl_queue_properties *asked;
	size_t asked_bytes;

	_Atomic uint64_t enqueues_begun;

	/* Guards the next four. It is never held across a call into the runtime. */
	pthread_mutex_t lock;
	struct opencl_commands incoming;
	uint64_t enqueues_ended;
	struct opencl_hold hold;
	_Atomic bool is_shared; /* two enqueues have overlapped, so the lists' order says nothing */

	/* Guards the rest; taken before `lock`. */
	pthread_mutex_t collector;
	struct opencl_commands pending;
	int64_t last_end, last_device_end; /* of the latest event: in ns, and by the device */
	struct opencl_oldest oldest;
};

/* All records. They are only ever added at the head, with a release that publishes them. */
extern AGENT_LOCAL struct opencl_queue *_Atomic opencl_queues;
/* Changes when the program may have made or freed handles unseen. It is never 0. */
extern AGENT_LOCAL _Atomic uint32_t opencl_generation;

/* Since a detach, the handle may have gone to a queue that the program wants profiled. */
static inline bool opencl_hides_profiling(const struct opencl_queue *queue)
{
	return queue && queue->hides_profiling && queue->generation == opencl_generation;
}

/* The record of a handle that has one, or NULL. */
struct opencl_queue *opencl_known_queue(cl_command_queue handle);

/* Finds or makes the records of a queue and its device. NULL if memory ran out. */
struct opencl_queue *opencl_add_queue(cl_command_queue handle, cl_device_id id,
				      struct opencl_device **device);

/* The record of an event's queue, or NULL. */
struct opencl_queue *opencl_queue_of_event(cl_event event);

void opencl_queues_forked(void);
