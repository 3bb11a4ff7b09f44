/* Collectives and messages as events, which wait for the times of their kernel. */
#pragma once

#include "agent/nccl/comms.h"

struct nccl_request {
	enum event_type type; /* EVENT_COLL, EVENT_SEND or EVENT_RECV */
	uint32_t name;
	int member; /* the peer or the root, in the communicator; -1 for none */
	uint64_t bytes;
};

/* Whether an operation is part of a CUDA graph. NCCL says so from 2.28 on. */
enum nccl_graph {
	GRAPH_UNKNOWN,
	GRAPH_NONE,
	GRAPH_CAPTURED
};

/* Without nccl_lock: one operation of the kernel that NCCL is describing; and its last. */
void nccl_operation_add(struct nccl_comm *comm, const struct nccl_request *request,
			enum nccl_graph graph);
void nccl_operations_described(void);

/* With the lock: records the operations that have ended, and with `all` the rest as unfinished. */
void nccl_operations_retire(bool all);
