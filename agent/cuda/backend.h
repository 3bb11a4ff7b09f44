/* Keeps CUPTI doing what the session and the program's subscribers need, and nothing more. */
#pragma once

#include <stdbool.h>

/* The process uses CUDA; false if it cannot be traced. In backend.c, or else in left_out.c. */
bool cuda_start(void);

enum cuda_claim {
	CLAIM_RECORDS,
	CLAIM_ALL,	/* to shut CUPTI down */
	CLAIM_FOR_GOOD, /* by another copy of CUPTI */
};

/* A guest is about to use this much of CUPTI. We take it back once the guest has left. */
void cuda_give_way(enum cuda_claim claim);
