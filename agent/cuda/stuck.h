/* Finding the kernel that the device is stuck on, which follow.h gives to NCCL. */
#pragma once

/* On the worker, after each flush of CUPTI. */
void cuda_stuck_look(void);
