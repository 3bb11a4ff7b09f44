/*
 * A flight is what one call, or one group of calls, asks of a communicator, from the call until the
 * device has done it. Beacons before and after it tell whether it is queued, running or over, so
 * `hang` needs neither CUPTI nor a recording. A flight also runs while its call blocks on the host.
 */
#pragma once

#include "agent/nccl/comms.h"

struct nccl_call {
	enum target_kind kind;
	uint32_t name;
	int member; /* a message's peer in the communicator; -1 if it is not known */
	void *stream;
	bool is_on_host; /* it has no stream, and is over when it returns */
};

/* These take nccl_lock, and concern the calling thread's flights. */

/* Adds a call to the next launch. The program would poll `handle` for its end. */
void nccl_flights_add(struct nccl_comm *comm, const void *handle, const struct nccl_call *call);

/* Around the call that launches. After a result of "in progress", they end with a poll.
 * Calls that were added but not launched are dropped. */
void nccl_flights_launch(void);
void nccl_flights_returned(int result);

/* NCCL says that `handle` has no call in progress. */
void nccl_flights_polled(const void *handle);

/* The rest need the caller to hold the lock. */

/* The communicator that the thread's latest call is making has this handle. */
void nccl_flights_name_handle(const void *handle);

/* Gives a peer to the first of the thread's messages of this kind that lacks one. */
void nccl_flights_name_peer(const struct nccl_comm *comm, enum target_kind kind, int member);

/*
 * An operation's name with the site of the thread's call that asked for it. NCCL reorders a group,
 * so it is NAME_NONE unless all the calls that fit are from one site. `peer` is -1 for any.
 */
uint32_t nccl_flights_sited(const struct nccl_comm *comm, uint32_t name, int peer);

enum nccl_launch {
	LAUNCH_NONE, /* the thread is not inside a launch */
	LAUNCH_QUEUES,
	LAUNCH_CAPTURES,
};
enum nccl_launch nccl_flights_launching(const struct nccl_comm *comm);

/* The communicator is about to be freed. */
void nccl_flights_forget(const struct nccl_comm *comm);

/* Flights are numbered as they are launched: the latest, and whether all up to one are over. */
uint64_t nccl_flights_latest(void);
bool nccl_flights_are_over(uint64_t number);

/* Reads the beacons, and shows what the device is on as the wait of `watcher`. */
void nccl_flights_watch(struct agent_thread *watcher);
