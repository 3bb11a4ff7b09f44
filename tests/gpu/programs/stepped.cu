/*
 * A CUDA program that waits for orders. For each number that it reads, it runs so many kernels and
 * says "done". For -1 it launches a kernel that is stuck, between others, and waits for them.
 */
#include "common.cuh"

int main()
{
	setvbuf(stdout, nullptr, _IOLBF, 0);
	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		const long count = strtol(line, nullptr, 10);

		/* Loading a kernel can wait for the device, so both are loaded beforehand. */
		if (count == STUCK) {
			spin<<<1, 1>>>(1);
			tiny<<<1, 1>>>(1);
			spin<<<1, 1>>>(STUCK);
			tiny<<<1, 1>>>(1);
		}
		for (long i = 0; i < count; i++)
			tiny<<<1, 1>>>(1);
		CHECK(cudaDeviceSynchronize());
		puts("done");
	}
	return 0;
}
