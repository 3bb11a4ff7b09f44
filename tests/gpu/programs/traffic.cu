/* For each line that it reads, a kernel reads a known number of bytes, which it then prints. */
#include "common.cuh"

/* Far more than any cache holds, so each round comes from the device's memory. */
constexpr size_t BYTES = size_t{1} << 30;
constexpr int ROUNDS = 200;
constexpr long DOUBLES_BYTES_PER_NS = 1000;

/* The data is zeros, so it never writes; but the compiler cannot know that. */
__global__ void read_all(long, uint4 *data)
{
	const size_t threads = size_t{gridDim.x} * blockDim.x;
	unsigned any = 0;

	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < BYTES / sizeof(*data);
	     i += threads) {
		const uint4 word = data[i];

		any |= word.x | word.y | word.z | word.w;
	}
	if (any)
		data->x = any;
}

int main()
{
	uint4 *data;

	setvbuf(stdout, nullptr, _IOLBF, 0);
	CHECK(cudaMalloc(&data, BYTES));
	CHECK(cudaMemset(data, 0, BYTES));
	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		for (int round = 0; round < ROUNDS; round++)
			read_all<<<4096, 256>>>(BYTES / DOUBLES_BYTES_PER_NS, data);
		CHECK(cudaDeviceSynchronize());
		printf("%zu\n", BYTES * ROUNDS);
	}
	return 0;
}
