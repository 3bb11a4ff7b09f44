// OpenCL through opencl.hpp. A comment names each call that its line makes, and the function.
// clang-format off
#define CL_HPP_TARGET_OPENCL_VERSION 200
#include <CL/opencl.hpp>

static void run(cl::CommandQueue &queue, cl::Kernel &kernel, cl::Buffer &buffer)
{
	int cells[4];

	for (int step = 0; step < 3; step++)
		queue.enqueueNDRangeKernel(kernel, cl::NullRange, cl::NDRange(4)); // clEnqueueNDRangeKernel run
	queue.enqueueReadBuffer(buffer, CL_TRUE, 0, sizeof(cells), cells); // clEnqueueReadBuffer run
}

int main()
{
	cl::Program program("kernel void fill(global int *cells) { cells[get_global_id(0)] = 1; }");
	cl::Buffer buffer(CL_MEM_WRITE_ONLY, 4 * sizeof(int)); // clCreateBuffer main
	cl::CommandQueue queue = cl::CommandQueue::getDefault();

	program.build(); // clBuildProgram main
	cl::Kernel kernel(program, "fill"); // clCreateKernel main
	kernel.setArg(0, buffer);
	run(queue, kernel, buffer);
	return queue.finish(); // clFinish main
}
