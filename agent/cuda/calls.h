/* Host calls, from CUPTI's callbacks: `call` events, waits, and the moment before a launch. */
#pragma once

#include "agent/cuda/cupti/library.h"

void cuda_call_reported(CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const CUpti_CallbackData *data);

/* The same, once nothing more will be collected. */
void cuda_late_call_reported(CUpti_CallbackDomain domain, CUpti_CallbackId id,
			     const CUpti_CallbackData *data);

/* Whether a thread is inside a call that is being recorded, whose exit CUPTI must still report. */
bool cuda_calls_in_flight(void);

/* The subscription has ended: no exit will come for the calls that were entered under it. */
void cuda_calls_abandon(void);

bool cuda_is_nccl_kernel(uint32_t name);

/* The name of a host function or CUfunction whose launch has been seen, or NULL. */
const char *cuda_kernel_name(const void *handle);
