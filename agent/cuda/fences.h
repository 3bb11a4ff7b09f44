/* The backend's side of follow.h's fences, which are CUDA events. */
#pragma once

#include "agent/cuda/follow.h"

/* Finds the driver's functions. Until it has, no stream is queued and no fence is placed. */
void cuda_fences_prepare(void);

/* Whether work for the stream is queued or captured. */
enum cuda_launch_kind cuda_stream_takes(void *stream);

/* Lets go of the fences that the device has passed. It never waits for the device. */
void cuda_fences_check(void);

/* Lets go of all without calling CUDA: their context is about to end, or might unseen. */
void cuda_fences_forget(void);
