/*
 * Delayed messages. Where the library allows a second thread, the outbox keeps a copy and sends it
 * when it is due. Otherwise, and whenever it has no room, the sender waits out the delay.
 */
#pragma once

#include "agent/mpi/backend/call.h"

enum send_mode {
	SEND_LOCAL,		  /* may return before the receiver has it */
	SEND_SYNCHRONOUS,	  /* may not */
	SEND_SYNCHRONOUS_REQUEST, /* returns at once, with a request that may not complete before */
};

struct outgoing {
	uint32_t name; /* of the call */
	uint64_t start;
	struct envelope envelope;
	/* The rest matter only to outbox_offer. */
	MPI_Request *stand_in; /* gets the program's request, if the outbox makes one */
	const void *buf;
	int64_t count;
	MPI_Datatype type;
	int dest;
	MPI_Comm comm;
};

/* The library runs with MPI_THREAD_MULTIPLE. */
void outbox_open(void) PER_ABI(outbox_open);

/* Applies the rules. True if the outbox took the message; if not, it is now time to send it. */
bool outbox_offer(enum send_mode mode, const struct outgoing *message) PER_ABI(outbox_offer);

/* Applies the rules to a message that cannot be copied, and was sent at `now`. */
void outbox_hold_sender(const struct outgoing *message, int64_t now) PER_ABI(outbox_hold_sender);

/* These wait until the library has been given the held messages. */
void outbox_flush(void) PER_ABI(outbox_flush);
void outbox_flush_comm(MPI_Comm comm) PER_ABI(outbox_flush_comm);

/* Sends what is held, and ends the thread. It waits for the receivers if `delivered`. */
void outbox_close(bool delivered) PER_ABI(outbox_close);
