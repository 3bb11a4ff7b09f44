/* One device and a few kernels. The programs share the source, so PoCL compiles it once. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                     \
	((condition) ? (void)0                                                                 \
		     : (fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #condition), \
			exit(EXIT_FAILURE)))
#define OK(call) REQUIRE((call) == CL_SUCCESS)

/*
 * `tick` and `tock` count their launches. `nap` sleeps, which a CPU device allows: like a GPU's
 * kernel, it then takes a known time and none of the host's.
 */
static const char *const kernel_source =
	"#define FIRST !(get_global_id(0) | get_global_id(1) | get_global_id(2))\n"
	"kernel void tick(global uint *count) { if (FIRST) atomic_inc(count); }\n"
	"kernel void tock(global uint *count) { if (FIRST) atomic_inc(count); }\n"
	"kernel void nap(uint ms) {\n"
	"	long time[2] = {ms / 1000, ms % 1000 * 1000000L}, result;\n"
	"#ifdef __x86_64__\n"
	"	__asm__ volatile(\"syscall\" : \"=a\"(result) : \"0\"(35L), \"D\"(time), \"S\"(0L)\n"
	"			 : \"rcx\", \"r11\", \"memory\");\n"
	"#else\n"
	"	__asm__ volatile(\"mov x0, %0; mov x1, 0; mov x8, 101; svc 0\" : : \"r\"(time)\n"
	"			 : \"x0\", \"x1\", \"x8\", \"memory\");\n"
	"#endif\n"
	"}\n";

#define RIG_DEVICES 2

struct rig {
	cl_platform_id platform;
	cl_device_id devices[RIG_DEVICES];
	cl_uint device_count;
	cl_context context;
	cl_command_queue queue;
	cl_program program;
	cl_kernel tick, tock, nap;
	cl_mem count;
};

static inline cl_command_queue rig_queue(const struct rig *rig, cl_uint device,
					 cl_command_queue_properties properties)
{
	cl_command_queue queue =
		clCreateCommandQueue(rig->context, rig->devices[device], properties, NULL);

	REQUIRE(queue);
	return queue;
}

static inline cl_kernel rig_counter(const struct rig *rig, const char *name)
{
	cl_kernel kernel = clCreateKernel(rig->program, name, NULL);

	OK(clSetKernelArg(kernel, 0, sizeof(rig->count), &rig->count));
	return kernel;
}

static inline struct rig rig_open(cl_command_queue_properties properties)
{
	const char *source = kernel_source;
	struct rig rig;
	cl_uint zero = 0;

	OK(clGetPlatformIDs(1, &rig.platform, NULL));
	OK(clGetDeviceIDs(rig.platform, CL_DEVICE_TYPE_ALL, RIG_DEVICES, rig.devices,
			  &rig.device_count));
	rig.device_count = rig.device_count < RIG_DEVICES ? rig.device_count : RIG_DEVICES;
	rig.context = clCreateContext(NULL, rig.device_count, rig.devices, NULL, NULL, NULL);
	rig.queue = rig_queue(&rig, 0, properties);
	rig.program = clCreateProgramWithSource(rig.context, 1, &source, NULL, NULL);
	OK(clBuildProgram(rig.program, 0, NULL, NULL, NULL, NULL));
	rig.count = clCreateBuffer(rig.context, CL_MEM_COPY_HOST_PTR, sizeof(zero), &zero, NULL);
	rig.tick = rig_counter(&rig, "tick");
	rig.tock = rig_counter(&rig, "tock");
	rig.nap = clCreateKernel(rig.program, "nap", NULL);
	return rig;
}

static inline void rig_close(const struct rig *rig)
{
	OK(clReleaseKernel(rig->tick));
	OK(clReleaseKernel(rig->tock));
	OK(clReleaseKernel(rig->nap));
	OK(clReleaseMemObject(rig->count));
	OK(clReleaseProgram(rig->program));
	OK(clReleaseCommandQueue(rig->queue));
	OK(clReleaseContext(rig->context));
}

/* Launches a single item; `after` and `event` may be NULL. */
static inline void launch(cl_command_queue queue, cl_kernel kernel, cl_event after, cl_event *event)
{
	const size_t one = 1;

	OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, after != NULL,
				  after ? &after : NULL, event));
}

static inline void launch_times(cl_command_queue queue, cl_kernel kernel, long times)
{
	while (times--)
		launch(queue, kernel, NULL, NULL);
}

static inline void launch_nap(const struct rig *rig, cl_uint ms, cl_event *event)
{
	OK(clSetKernelArg(rig->nap, 0, sizeof(ms), &ms));
	launch(rig->queue, rig->nap, NULL, event);
}

/* How many launches the device itself has counted. It is a blocking read of four bytes. */
static inline cl_uint rig_count(const struct rig *rig)
{
	cl_uint count;

	OK(clEnqueueReadBuffer(rig->queue, rig->count, CL_TRUE, 0, sizeof(count), &count, 0, NULL,
			       NULL));
	return count;
}
