/* Adds made-up events to a summary. Eight ranks share a host. */
#pragma once

#include <stdio.h>

#include "lib/views/views.h"

static inline void add_event(struct summary *summary, int32_t rank, const char *name,
			     struct event event)
{
	char host[32];

	snprintf(host, sizeof(host), "node%d", rank / 8);

	const struct process_info process = {
		.key = (uint64_t)rank + 1,
		.rank = rank,
		.pid = 100 + rank,
		.host = name_pool_text(&summary->names, host),
		.command = name_pool_text(&summary->names, "app --size 8"),
	};

	event.process = &process;
	event.name = name_pool_text(&summary->names, name);
	summary_add(summary, &event);
}

static inline void add_command(struct summary *summary, const char *command, int64_t ts)
{
	add_event(summary, -1, command, (struct event){.type = EVENT_CONTROL, .ts = ts});
}

static inline void add_action(struct summary *summary, int32_t rank, enum process_action action,
			      int64_t ts)
{
	add_event(summary, rank, "",
		  (struct event){.type = EVENT_PROCESS, .ts = ts, .field = {{action}}});
}

static inline void add_kernel(struct summary *summary, int32_t rank, const char *name, int64_t dur)
{
	add_event(summary, rank, name,
		  (struct event){.type = EVENT_KERNEL, .api = API_OPENCL, .dur = dur});
}

static inline void add_send(struct summary *summary, int32_t rank, int64_t peer, int64_t bytes)
{
	add_event(summary, rank, "MPI_Send",
		  (struct event){.type = EVENT_SEND,
				 .api = API_MPI,
				 .field = {[MESSAGE_PEER] = {peer}, [MESSAGE_BYTES] = {bytes}}});
}

static inline void add_collective(struct summary *summary, int32_t rank, const char *name,
				  int64_t comm, int64_t dur)
{
	add_event(summary, rank, name,
		  (struct event){.type = EVENT_COLL,
				 .api = API_MPI,
				 .dur = dur,
				 .field = {[COLL_COMM] = {comm}, [COLL_BYTES] = {8}}});
}

static inline void add_fault(struct summary *summary, int32_t rank, int64_t peer, int64_t delay)
{
	add_event(summary, rank, "",
		  (struct event){.type = EVENT_FAULT,
				 .field = {[FAULT_PEER] = {peer}, [FAULT_DELAY] = {delay}}});
}
