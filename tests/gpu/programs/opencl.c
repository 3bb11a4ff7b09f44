/* Runs kernels on the first OpenCL GPU, or with an argument on any device, and prints their time.
 */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define KERNELS 50
#define ITEMS 4096
#define PLATFORMS_MAX 16
#define EXIT_NO_DEVICE 77

static const char *source = "kernel void churn(global float *v) {"
			    "	for (int i = 0; i < 1000; i++)"
			    "		v[get_global_id(0)] = v[get_global_id(0)] * 0.5f + i;"
			    "}";

static void check(cl_int error, const char *what)
{
	if (!error)
		return;
	printf("%s: error %d\n", what, error);
	exit(EXIT_FAILURE);
}

static cl_device_id first_device(cl_device_type type)
{
	cl_platform_id platforms[PLATFORMS_MAX];
	cl_device_id device;
	cl_uint count = 0;

	clGetPlatformIDs(PLATFORMS_MAX, platforms, &count);
	for (cl_uint i = 0; i < count && i < PLATFORMS_MAX; i++)
		if (clGetDeviceIDs(platforms[i], type, 1, &device, NULL) == CL_SUCCESS)
			return device;
	puts("OpenCL lists no GPU");
	exit(EXIT_NO_DEVICE);
}

static cl_ulong run_once(cl_command_queue queue, cl_kernel kernel)
{
	const size_t items = ITEMS;
	cl_ulong start, end;
	cl_event event;

	check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event),
	      "launch");
	check(clWaitForEvents(1, &event), "wait");
	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof(start), &start, NULL);
	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(end), &end, NULL);
	clReleaseEvent(event);
	return end - start;
}

int main(int count, char **words)
{
	static float values[ITEMS];
	const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
	cl_device_id device = first_device(count > 1 ? CL_DEVICE_TYPE_ALL : CL_DEVICE_TYPE_GPU);
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, timed, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(values), NULL, NULL);
	cl_ulong total = 0;

	(void)words;
	check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build");
	cl_kernel kernel = clCreateKernel(program, "churn", NULL);

	check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer), "argument");
	check(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof(values), values, 0, NULL,
				   NULL),
	      "write");
	for (int i = 0; i < KERNELS; i++)
		total += run_once(queue, kernel);
	printf("{\"kernels\": %d, \"kernels_ns\": %lu, \"copy_bytes\": %zu}\n", KERNELS,
	       (unsigned long)total, sizeof(values));
	return 0;
}
