/* Launches five kernels through whichever OpenCL it is linked to, and prints their result. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

int main(void)
{
	const char *source = "kernel void tick(global int *count) { ++*count; }";
	const size_t one = 1;
	cl_platform_id platform;
	cl_device_id device;
	int count = 0;

	clGetPlatformIDs(1, &platform, NULL);
	clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);

	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(count), &count, NULL);

	clBuildProgram(program, 0, NULL, NULL, NULL, NULL);

	cl_kernel tick = clCreateKernel(program, "tick", NULL);

	clSetKernelArg(tick, 0, sizeof(cl_mem), &buffer);
	for (int i = 0; i < 5; i++)
		clEnqueueNDRangeKernel(queue, tick, 1, NULL, &one, NULL, 0, NULL, NULL);
	clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(count), &count, 0, NULL, NULL);
	printf("%d\n", count);
	return 0;
}
