/* The traced runtimes. One table serves `trace`, the files, the exports and attach. */
#pragma once

enum api_trait {
	TRAIT_KERNELS = 1, /* it runs kernels */
	TRAIT_COMMUNICATES = 2,
	/* Its calls only queue the communication, as kernels whose names begin with the API's. */
	TRAIT_ON_DEVICE = 4,
	/* It numbers the job's ranks, and its communicator 0 holds them all. Only one API can. */
	TRAIT_WORLD = 8,
	/*
	 * Its own threads communicate. An event spans the operation, and the program waits for that
	 * in another call, whose name ends with WAIT_SUFFIX.
	 */
	TRAIT_IN_BACKGROUND = 16,
};
#define WAIT_SUFFIX ".wait"

/*
 * A row is the identifier; the name that users see; its traits; and a glob for the library that
 * shows attach which process of a rank does the work, or "". A row's place is stored on disk:
 * append to the table, never reorder.
 */
/* clang-format off */
#define APIS(ROW) \
	ROW(NONE, "-", 0, "") \
	ROW(MPI, "mpi", TRAIT_COMMUNICATES | TRAIT_WORLD, "libmpi*") \
	ROW(OPENCL, "opencl", TRAIT_KERNELS, "libOpenCL*") \
	ROW(CUDA, "cuda", TRAIT_KERNELS, "libcuda.so*") \
	ROW(NCCL, "nccl", TRAIT_COMMUNICATES | TRAIT_ON_DEVICE, "") \
	ROW(HIP, "hip", TRAIT_KERNELS, "libamdhip64*") \
	ROW(HSA, "hsa", 0, "") \
	ROW(CNRT, "cnrt", TRAIT_KERNELS, "libcnrt*") \
	ROW(NVTX, "nvtx", 0, "") \
	ROW(ROCTX, "roctx", 0, "") \
	ROW(USER, "user", 0, "") \
	ROW(GLOO, "gloo", TRAIT_COMMUNICATES | TRAIT_IN_BACKGROUND, "") \
	ROW(TORCH, "torch", 0, "libtorch_cpu.so")
/* clang-format on */

#define API_ENUM_ROW(id, ...) API_##id,
enum api {
	APIS(API_ENUM_ROW) API_COUNT
};

/* In an `apis_seen`, an API's bit moved up this far says that some of its activity was not seen. */
#define UNSEEN_SHIFT 16
_Static_assert(API_COUNT < UNSEEN_SHIFT, "the two sets of bits must not overlap");
