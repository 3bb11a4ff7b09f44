/*
 * Device times for runtimes that offer only markers: HIP's events and CNRT's notifiers.
 *
 * The launching thread places a marker before and after each piece of work (work.c). The agent's
 * worker reads those that are done, and never waits for one (collect.c).
 */
#pragma once

#include "agent/core/base/map.h"
#include "agent/core/work.h"
#include "agent/timing/call.h"
#include "agent/timing/offset.h"

#define GPU_MAX_DEVICES 128
#define GPU_EVENT_SLOTS 1024
#define GPU_LOADED_SLOTS 4096
#define GPU_TIME_LIMIT_NS 1e17 /* three years */

/* A runtime's markers. Functions that return int give 0 or the runtime's error, unless noted. */
struct gpu_driver {
	uint32_t max_pending; /* timed pieces of work in flight on a device */
	void *thread_stream;  /* the handle that means each thread's own stream, or NULL */
	bool reads_on_device; /* a marker's device must be current to read it */
	int (*peek_error)(void);
	void (*clear_error)(void);
	int (*device_of)(void *stream); /* the current device for NULL; -1 if there is none */
	int (*set_device)(int device);
	uint64_t (*address_of)(int device); /* as from pci_address, or 0; it may be NULL */
	int (*is_capturing)(void *stream, bool *capturing);
	void (*relax_capture_mode)(void);
	int (*create)(void **marker);
	int (*place)(void *marker, void *stream);
	/* How long the work between a pair took; GPU_NOT_READY until both are done. */
	int (*duration)(void *begin, void *end, int64_t *ns);
	/* From one finished marker to another on the same device, which may be earlier. */
	int (*distance)(void *from, void *to, int64_t *ns);
};
#define GPU_NOT_READY (-1)

/* A kernel or a copy, as its event will show it. */
struct gpu_record {
	struct agent_work work;
	struct work_run run;	       /* but for its times */
	int64_t began_ns, returned_ns; /* of its call */
	bool call_blocks;	       /* the work has then ended, even if its end marker has not */
};

/* A pair of markers, and the work that they enclose. */
struct gpu_pair {
	struct gpu_pair *next;
	void *begin, *end;
	struct gpu_queue *queue;
	uint32_t detaches; /* the runtime's, at the launch */
	struct gpu_record record;
	/* The rest belongs to whoever holds collect_lock. */
	int64_t unfinished_at_ns;
	int64_t duration_ns; /* negative if the device gave none */
	int64_t device_end_ns;
};

struct gpu_queue {
	struct gpu_queue *next; /* queues are used again but never freed, so readers need no lock */
	_Atomic int device;
	/* The high half counts launches. The low half names the latest, while it may still run. */
	_Atomic uint64_t last_kernel;
	uint32_t number;
	/* Under `lock`. */
	bool closed;
	bool capturing;
	uint32_t pairs_out; /* pending, or being collected */
	struct gpu_pair *first, *last;
	/* Under collect_lock, while pairs are out: where its latest event ended, on each clock. */
	int64_t device_end_ns, host_end_ns;
};

struct gpu_device {
	/* Under `lock`. */
	struct gpu_pair *idle;
	uint32_t pair_count;
	uint32_t pairs_out;
	/* Under collect_lock: a finished marker, its time on the device's clock, and ours. */
	void *reference;
	int64_t reference_ns;
	struct clock_offset offset;
};

/* All but `api` and `driver` starts as zeros. */
struct gpu_runtime {
	const struct gpu_api *api;
	const struct gpu_driver *driver;
	/* Neither `lock` nor map_lock is ever held across a call of the runtime. */
	pthread_mutex_t collect_lock; /* taken before `lock` */
	pthread_mutex_t map_lock;     /* serialises new queues; taken before `lock` */
	pthread_mutex_t lock;
	_Atomic bool enlisted, collecting;
	_Atomic uint32_t detaches; /* work from before one is not for the next session */
	_Atomic uint32_t captures;
	_Atomic bool was_refused; /* the runtime would not make the latest marker */
	bool finished;		  /* under `lock` */
	uint32_t queues_made;
	struct agent_map queue_by_key;
	struct gpu_queue *_Atomic queues;
	struct agent_map graph_numbers;
	_Atomic uint32_t graphs_made;
	/* Caches in which a newer entry may replace an older. */
	_Atomic uint64_t event_kernels[GPU_EVENT_SLOTS];
	_Atomic uint64_t loaded_kernels[GPU_LOADED_SLOTS];
	struct gpu_device devices[GPU_MAX_DEVICES];
};

static inline uint64_t gpu_hash(uintptr_t handle)
{
	return handle * UINT64_C(0x9e3779b97f4a7c15);
}

/* A runtime's time, which is in units of `unit_ns`; -1 for one that cannot be real. */
static inline int64_t gpu_round_ns(float time, int64_t unit_ns)
{
	const double ns = (double)time * (double)unit_ns;

	if (!(ns > -GPU_TIME_LIMIT_NS && ns < GPU_TIME_LIMIT_NS))
		return -1;
	return (int64_t)(ns < 0 ? ns - 0.5 : ns + 0.5);
}

/* Around the agent's own calls: their errors must not become the program's last error. */
static inline int gpu_error_save(const struct gpu_runtime *runtime)
{
	return runtime->driver->peek_error();
}

static inline void gpu_error_restore(const struct gpu_runtime *runtime, int saved)
{
	if (!saved)
		runtime->driver->clear_error();
}
