/*
 * A stand-in for an NVIDIA driver and device (libcuda.so.1, with the runtime's functions in it)
 * and for CUPTI (libcupti.so.N). A kernel's first argument is a long: how many ns it runs for.
 */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#define DOUBLE_UNCAPTURED_STREAM 0x5ee /* it runs work while all others are captured */
#define DOUBLE_RUNS_UNTIL_RELEASED (-1L)
#define DOUBLE_HAS_NO_TIMES (-2L)
#define DOUBLE_HAS_FAR_TIMES (-3L)
#define DOUBLE_RUNS_AS_NCCL (-4L) /* for as long as double_nccl_kernels_take has said by then */

/* What the device is given to do. */
struct double_work {
	const char *name;
	CUpti_ActivityKind kind; /* INVALID for what CUPTI does not record */
	dim3 grid, block;
	uint8_t copy_kind;
	uint32_t stream, corr, graph;
	uint64_t bytes;
	long ns;
	_Atomic uint32_t *word; /* if not NULL, it gets `value` */
	uint32_t value;
	void (*function)(void *argument); /* if not NULL, it is called */
	void *argument;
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
void double_nccl_kernels_take(long ns);
void double_await_driver_lock(void);

/* Also the driver's, for programs that find them with dlsym. Each takes and returns a number. */
long double_release(long unused);
long double_synchronize(long unused);

/* CUPTI's, likewise. */
long double_enabled_kinds(long unused);
long double_launches_reported(long unused);
long double_has_subscriber(long unused);
long double_most_buffers(long unused);
long double_drop(long records);
long double_steal(long unused);
long double_fail(long unused);
