// Every kind of kernel, through nvcc's stubs. A comment names its line's event and function.
// clang-format off
#include <nvtx3/nvToolsExt.h>

namespace physics
{
template <typename Real> __global__ void advance(long)
{
}
} // namespace physics

__global__ void plain(long)
{
}

static __global__ void local(long)
{
}

extern "C" __global__ void unmangled(long)
{
}

__attribute__((noinline)) int step(char *cells)
{
	physics::advance<float><<<1, 1>>>(1); // physics::advance step
	plain<<<1, 1>>>(1); // plain step
	local<<<1, 1>>>(1); // local step
	unmangled<<<1, 1>>>(1); // unmangled step
	cudaMemset(cells, 0, 8); // memset step
	return cudaGetLastError() != cudaSuccess;
}

int main()
{
	char *cells;

	nvtxRangePushA("all"); // all main
	cudaMalloc(&cells, 8);
	const int failed = step(cells) + step(cells);

	cudaDeviceSynchronize(); // cudaDeviceSynchronize main
	nvtxRangePop();
	return failed;
}
