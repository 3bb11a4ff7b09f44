/* Collectives and messages, from the launch of their kernel until the device has done it. */
#pragma once

#include "agent/nccl/comms.h"

struct nccl_request {
	enum event_type type; /* EVENT_COLL, EVENT_SEND or EVENT_RECV */
	uint32_t name;
	int member; /* the peer or the root, in the communicator; -1 for none */
	uint64_t bytes;
};

/* Without nccl_lock: one operation of the kernel that this thread has launched; and the last. */
void nccl_operation_add(struct nccl_comm *comm, const struct nccl_request *request);
void nccl_operations_launched(struct nccl_comm *comm);

/* With the lock: records the operations that have ended, and with `all` the rest as unfinished. */
void nccl_operations_retire(bool all);

/* With the lock, on the worker: shows the oldest unfinished kernel as that thread's wait. */
void nccl_operations_show(struct agent_thread *thread);
