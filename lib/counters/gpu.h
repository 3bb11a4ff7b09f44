/*
 * Between gputrace and gputrace-devices, which alone loads the GPU vendors' libraries, so that one
 * that hangs or crashes harms nothing else. Its standard input is a socket, as in
 * lib/client/helper.h. It ends when the other side has shut that.
 */
#pragma once

#include <stdbool.h>

#include "lib/abi/event.h"
#include "lib/ctl/command.h"

#define DEVICES_PATH "libexec/gputrace-devices"
#define HEALTH_MODE "health" /* sends a struct device_news for each device, each second */
#define COUNT_MODE "count"   /* takes a struct gpu_order, and sends struct gpu_samples */
#define LIST_MODE "list"     /* needs no socket: is `gputrace counters` */

struct device_news {
	int32_t number, device_count; /* with no device at all, one message has only `trouble` */
	uint64_t address;	      /* as from pci_address, or 0 if it is not known */
	/* By enum device_field, and as in the event: 1 more than they show, or 0 if unknown. */
	int64_t figures[DEVICE_FIELDS];
	uint64_t memory_errors; /* those of the errors that are uncorrected ECC ones */
	uint64_t xid;		/* the latest one's number */
	int64_t xid_ns;		/* CLOCK_MONOTONIC when it was noticed, or 0 */
	bool is_lost;
	bool has_counters; /* `count` can sample this make */
	char name[96], uuid[96], throttle[64];
	char trouble[512]; /* why something is unknown that the device should have */
};

struct gpu_order {
	uint64_t address; /* or 0, only to check the names on the first device */
	struct count_request request;
};

#define GPU_SAMPLES_MAX 64

enum gpu_message {
	GPU_READY, /* the names are good, and any sampling has begun */
	GPU_FAILED,
	GPU_NOTE,
	GPU_SAMPLES,
};

/* Only the part that is in use is sent. */
struct gpu_samples {
	uint32_t kind; /* enum gpu_message */
	uint32_t count;
	union {
		char text[1024];
		struct gpu_sample {
			int64_t start_ns, end_ns; /* CLOCK_MONOTONIC */
			double values[LIMIT_COUNTERS];
		} samples[GPU_SAMPLES_MAX];
	};
};

struct gpu_counter {
	const char *name, *metric; /* the second is CUPTI's name */
	const char *description;
};
extern const struct gpu_counter gpu_counters[];
extern const size_t gpu_counter_count;

/* The row of a short name, or NULL. */
const struct gpu_counter *gpu_counter_named(const char *name);

/* The part of a request that is for GPUs, or else for processors, with its period. */
struct count_request count_request_for(const struct count_request *request, bool gpus);
