/* What each function of the CUDA runtime and driver means to us, and which ones CUPTI reports. */
#pragma once

#include "agent/cuda/cupti/library.h"
#include "agent/markers/gputrace.h"

enum cuda_trait {
	CUDA_CALL = 1 << 0,    /* it is worth a `call` event */
	CUDA_SUBMITS = 1 << 1, /* records of device work carry its correlation id */
	CUDA_LAUNCHES = 1 << 2,
	CUDA_BLOCKS = 1 << 3,
	CUDA_AWAITS_DEVICE = 1 << 4,
	CUDA_AWAITS_STREAM = 1 << 5, /* the one that is its first argument */
	CUDA_POLLS = 1 << 6,
	CUDA_BEGINS_CAPTURE = 1 << 7,
	CUDA_ENDS_CAPTURE = 1 << 8,
	CUDA_DESTROYS_CONTEXT = 1 << 9,
	CUDA_LAUNCHES_GRAPH = 1 << 10,
};

struct cuda_function {
	unsigned traits;
	/* Fills the handles and the geometry from the call's parameters; NULL if we cannot. */
	void (*describe)(const void *parameters, struct gputrace_launch *launch);
	_Atomic uint32_t name;
};

/* Learns the functions of the loaded CUPTI, for a new subscriber, to whom none is reported. */
void cuda_functions_learn(void);

/* NULL for one that is of no interest. */
struct cuda_function *cuda_function_of(CUpti_CallbackDomain domain, CUpti_CallbackId id);

/* The id of the name that programs call it by, given CUPTI's name for it. */
uint32_t cuda_function_name(struct cuda_function *function, const char *symbol);

/* Has CUPTI report the functions with any of `traits`, and no others. The caller serialises it. */
void cuda_functions_report(unsigned traits);
