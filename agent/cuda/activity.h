/* Kernels, copies and fills, from CUPTI's activity records. */
#pragma once

#include "agent/cuda/cupti/library.h"

/* Before the rest, each time that the records become ours. */
bool cuda_activity_prepare(void);

/* The caller serialises these. */
void cuda_activity_switch(bool on);
/* Records what has completed. It never waits for the device. */
void cuda_activity_collect(void);
/* Records everything, completed or not, and gives up on the rest. */
void cuda_activity_close(void);
/* Counts the kernels still due as lost, without calling CUPTI. Returns whether there were any. */
bool cuda_activity_give_up(void);

/* Has CUPTI hand over what has completed, on any thread. */
void cuda_activity_flush(void);

/* Nonzero while records are being made, and different each time that begins. */
uint32_t cuda_activity_window(void);

/* A kernel was launched wholly inside one window, so a record of it is due. */
void cuda_activity_expect_kernel(void);

/* CUPTI's buffer callbacks, for us and for a guest alike. */
void cuda_activity_request_buffer(uint8_t **records, size_t *size, size_t *record_limit);
void cuda_activity_complete_buffer(CUcontext context, uint32_t stream, uint8_t *records,
				   size_t size, size_t used);

bool cuda_activity_awaits_kernels(void);

/* How many of our buffers have come back. */
unsigned cuda_activity_delivered(void);
