/* The traced runtimes. One table serves `trace`, the files, the exports, attach and dlsym. */
#pragma once

enum api_trait {
	TRAIT_KERNELS = 1,   /* it runs kernels */
	TRAIT_LOOKED_UP = 2, /* it is traced by interposition alone, so dlsym must give the hooks */
	TRAIT_COMMUNICATES = 4,
	/* Its calls only queue the communication, as kernels whose names begin with the API's. */
	TRAIT_ON_DEVICE = 8,
	/* It numbers the job's ranks, and its communicator 0 holds them all. Only one API can. */
	TRAIT_WORLD = 16,
};

/*
 * A row is the identifier; the name that users see; its traits; a glob for the library that shows
 * attach which process of a rank does the work, or ""; and how its hooks' names begin, if it has
 * any. A row's place is stored on disk: append to the table, never reorder.
 */
/* clang-format off */
#define APIS(ROW) \
	ROW(NONE, "-", 0, "", "") \
	ROW(MPI, "mpi", TRAIT_COMMUNICATES | TRAIT_WORLD, "libmpi*", "MPI_", "PMPI_") \
	ROW(OPENCL, "opencl", TRAIT_KERNELS, "libOpenCL*", "cl") \
	ROW(CUDA, "cuda", TRAIT_KERNELS, "libcuda.so*", "") \
	ROW(NCCL, "nccl", TRAIT_COMMUNICATES | TRAIT_ON_DEVICE, "", "") \
	ROW(HIP, "hip", TRAIT_KERNELS | TRAIT_LOOKED_UP, "libamdhip64*", "hip", "__hip", "_Z24hip") \
	ROW(HSA, "hsa", TRAIT_LOOKED_UP, "", "hsa_") \
	ROW(CNRT, "cnrt", TRAIT_KERNELS | TRAIT_LOOKED_UP, "libcnrt*", "cnrt", "__bang") \
	ROW(NVTX, "nvtx", 0, "", "") \
	ROW(ROCTX, "roctx", TRAIT_LOOKED_UP, "", "roctx") \
	ROW(USER, "user", 0, "", "gputrace_agent_")
/* clang-format on */

#define API_ENUM_ROW(id, ...) API_##id,
enum api {
	APIS(API_ENUM_ROW) API_COUNT
};

/* In an `apis_seen`, an API's bit moved up this far says that some of its activity was not seen. */
#define UNSEEN_SHIFT 16
_Static_assert(API_COUNT < UNSEEN_SHIFT, "the two sets of bits must not overlap");
