/* Finding the kernel that the device is stuck on, which follow.h gives to NCCL. */
#pragma once

/* On the worker, after each flush of CUPTI. `delivered` counts the buffers that it has given back.
 */
void cuda_stuck_look(unsigned delivered);
