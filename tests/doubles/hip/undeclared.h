/* HIP's header, and the exports that it leaves to the compiler, to C++ or to later releases. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

void **__hipRegisterFatBinary(const void *image);
void __hipRegisterFunction(void **module, const void *function, char *device_function,
			   const char *name, unsigned thread_limit, void *thread, void *group,
			   dim3 *block, dim3 *grid, int *warp_size);
void __hipUnregisterFatBinary(void **module);

#define MODULE_LAUNCH_START \
	hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

hipError_t hipExtModuleLaunchKernel(MODULE_LAUNCH_START, size_t, hipStream_t, void **, void **,
				    hipEvent_t, hipEvent_t, uint32_t);
/* Under the C++ name that it has in ROCm 5. */
hipError_t hipHccModuleLaunchKernel(
	MODULE_LAUNCH_START, size_t, hipStream_t, void **, void **, hipEvent_t,
	hipEvent_t) __asm__("_Z24hipHccModuleLaunchKernel"
			    "P18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_");
hipError_t hipModuleLaunchCooperativeKernel(MODULE_LAUNCH_START, unsigned, hipStream_t, void **);

struct launch_config {
	dim3 grid, block;
	size_t shared;
	hipStream_t stream;
	void *attributes;
	unsigned attribute_count;
};

struct driver_launch_config {
	unsigned grid[3], block[3], shared;
	hipStream_t stream;
	void *attributes;
	unsigned attribute_count;
};

/* The headers that have these give them types of their own. */
#define hipLaunchKernelExC launch_kernel_ex
#define hipDrvLaunchKernelEx driver_launch_kernel_ex
#define hipGetProcAddress get_proc_address
hipError_t hipLaunchKernelExC(const struct launch_config *, const void *,
			      void **) __asm__("hipLaunchKernelExC");
hipError_t hipDrvLaunchKernelEx(const struct driver_launch_config *, hipFunction_t, void **,
				void **) __asm__("hipDrvLaunchKernelEx");
hipError_t hipGetProcAddress(const char *, void **, int, uint64_t,
			     void *) __asm__("hipGetProcAddress");
