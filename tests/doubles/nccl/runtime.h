/* As much of the CUDA runtime as the real NCCL needs, over the double of the driver. */
#pragma once

/* The stand-in for a function of the runtime. Most need only succeed. */
void *runtime_function(const char *name);
