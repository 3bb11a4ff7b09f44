/* Two kernels, registered before main as hipcc's code does it. */
#pragma once

#include "tests/doubles/device/program.h"
#include "tests/doubles/hip/undeclared.h"

#define ONE ((dim3){1, 1, 1})

static const struct device_image image = {IMAGE_MAGIC, do_job};
static const char scale[1], plain[1]; /* their host functions */

static inline void register_kernel(const void *function, const char *name)
{
	__hipRegisterFunction(__hipRegisterFatBinary(&image), function, (char *)name, name, -1U,
			      NULL, NULL, NULL, NULL, NULL);
}

__attribute__((constructor)) static void register_kernels(void)
{
	register_kernel(scale, "_Z5scaleIfEvPT_i");
	register_kernel(plain, "plain");
}

static inline hipError_t launch(const void *function, enum job job, hipStream_t stream)
{
	return hipLaunchKernel(function, ONE, ONE, TO_DO(job), 0, stream);
}

static inline hipStream_t new_stream(void)
{
	hipStream_t stream;

	OK(hipStreamCreate(&stream));
	return stream;
}

static inline hipFunction_t load_function(hipModule_t *module, const char *name)
{
	static const struct device_image loaded = {IMAGE_MAGIC, do_job};
	hipFunction_t function;

	OK(hipModuleLoadData(module, &loaded));
	OK(hipModuleGetFunction(&function, *module, name));
	return function;
}
