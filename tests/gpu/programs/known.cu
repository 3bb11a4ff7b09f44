/*
 * A CUDA program that prints what it did, as JSON, for check.py to compare with the trace.
 * It ends without a device reset, so the last records depend on the flush at exit.
 */
#include <chrono>
#include <nvtx3/nvToolsExt.h>

#include "common.cuh"

constexpr int SPINS = 20, REPLAYS = 10, NODES = 3, TINY_LAUNCHES = 20000;
constexpr long SPIN_NS = 5000000;
constexpr size_t BYTES = 1 << 20;

__global__ void node(long)
{
}

static void copy()
{
	static char host[BYTES];
	void *first, *second;

	CHECK(cudaMalloc(&first, BYTES));
	CHECK(cudaMalloc(&second, BYTES));
	CHECK(cudaMemset(second, 0, BYTES));
	CHECK(cudaMemcpy(first, host, BYTES, cudaMemcpyHostToDevice));
	CHECK(cudaMemcpy(second, first, BYTES, cudaMemcpyDeviceToDevice));
	CHECK(cudaMemcpy(host, second, BYTES, cudaMemcpyDeviceToHost));
}

/* The first spin is not timed: it loads the module, and keeps the device busy meanwhile. */
static double time_spins(cudaStream_t stream)
{
	cudaEvent_t start, end;
	float ms;

	CHECK(cudaEventCreate(&start));
	CHECK(cudaEventCreate(&end));
	for (int i = 0; i <= SPINS; i++) {
		spin<<<dim3(2, 3, 1), dim3(32, 1, 2), 0, stream>>>(SPIN_NS);
		if (i == 0)
			CHECK(cudaEventRecord(start, stream));
	}
	CHECK(cudaEventRecord(end, stream));
	CHECK(cudaStreamSynchronize(stream));
	CHECK(cudaEventElapsedTime(&ms, start, end));
	return ms * 1e6;
}

static void replay_graph(cudaStream_t stream)
{
	cudaGraphExec_t executable;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int i = 0; i < NODES; i++)
		node<<<1, 1, 0, stream>>>(1);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&executable, graph, 0));
	for (int i = 0; i < REPLAYS; i++)
		CHECK(cudaGraphLaunch(executable, stream));
	CHECK(cudaStreamSynchronize(stream));
}

static double time_launch(cudaStream_t stream)
{
	const auto start = std::chrono::steady_clock::now();

	for (int i = 0; i < TINY_LAUNCHES; i++)
		tiny<<<1, 1, 0, stream>>>(1);
	CHECK(cudaStreamSynchronize(stream));
	const std::chrono::duration<double, std::nano> taken =
		std::chrono::steady_clock::now() - start;

	return taken.count() / TINY_LAUNCHES;
}

int main()
{
	cudaStream_t stream;

	nvtxRangePushA("known");
	CHECK(cudaStreamCreate(&stream));
	copy();
	const double spins_ns = time_spins(stream);

	replay_graph(stream);
	const double launch_ns = time_launch(stream);

	CHECK(cudaGetLastError());
	nvtxRangePop();
	printf("{\"kernels\": {\"spin(long)\": %d, \"node(long)\": %d, \"tiny(long)\": %d}, "
	       "\"replays\": %d, \"copy_bytes\": %zu, \"spins_ns\": %.0f, \"launch_ns\": %.0f}\n",
	       SPINS + 1, NODES * REPLAYS, TINY_LAUNCHES, REPLAYS, BYTES, spins_ns, launch_ns);
	return 0;
}
