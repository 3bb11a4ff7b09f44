/*
 * A stand-in for an NVIDIA driver and device (libcuda.so.1, with the runtime's functions in it)
 * and for CUPTI (libcupti.so.N). A kernel's first argument is a long: how many ns it runs for.
 */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#define DOUBLE_RUNS_UNTIL_RELEASED (-1L)
#define DOUBLE_HAS_NO_TIMES (-2L)

/* What the device is given to do. */
struct double_work {
	const char *name;
	CUpti_ActivityKind kind; /* INVALID for an event */
	dim3 grid, block;
	uint8_t copy_kind;
	uint32_t stream, corr, graph;
	uint64_t bytes;
	long ns;
};

/* How CUPTI hooks into the driver. */
struct double_tool {
	void (*report)(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData *data);
	void *(*submitted)(const struct double_work *work); /* a token, or NULL if not traced */
	void (*completed)(void *token, uint64_t start, uint64_t end);
};

/* The driver's. */
void double_install(const struct double_tool *tool);
void double_register(const void *handle, const char *name);

/* Also the driver's, for programs that find them with dlsym. Each takes and returns a number. */
long double_release(long unused);
long double_launch_as_nccl(long ns);
long double_synchronize(long unused);
long double_capture(long begins);
long double_reset(long unused);
long double_live_events(long unused);
long double_event_queries(long unused);

/* CUPTI's, likewise. */
long double_enabled_kinds(long unused);
long double_launches_reported(long unused);
long double_has_subscriber(long unused);
long double_clock_is_realtime(long unused);
long double_drop(long records);
long double_steal(long unused);
long double_fail(long unused);
