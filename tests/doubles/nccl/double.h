/* A stand-in for NCCL's side of its profiler interface. Ranks do not talk to each other. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct double_comm {
	void *context;
	uint64_t hash;
	int rank;
};

struct double_operation {
	char function[32]; /* as NCCL spells it to a plugin: "AllReduce" */
	char element[32];
	size_t count;
	int member; /* root or peer */
};

/* Loads NCCL_PROFILER_PLUGIN's interface of this version. Returns 0, or -1 if it has none. */
int double_load(int wanted);
int double_mask(void);
void double_comm_init(struct double_comm *comm, uint64_t hash, int rank, int size);
void double_comm_destroy(const struct double_comm *comm);

/* Tells the plugin of one kernel's operations, as NCCL does just after it has launched it. */
void double_report(const struct double_comm *comm, const struct double_operation *operations,
		   size_t count);
