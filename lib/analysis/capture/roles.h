/* What a runtime's call means to the model. Only its name tells, so all runtimes' names are here.
 */
#pragma once

#include "lib/abi/event.h"

enum role {
	ROLE_OPENS = 1 << 0,	     /* the world */
	ROLE_CLOSES = 1 << 1,	     /* the same */
	ROLE_SETS_UP = 1 << 2,	     /* it belongs to start-up, unless the program repeats it */
	ROLE_ONLY_BEGINS = 1 << 3,   /* another call completes its message or collective */
	ROLE_SYNCHRONOUS = 1 << 4,   /* its send ends only once the receive has begun */
	ROLE_PROBES = 1 << 5,	     /* it waits for the message of the receive that follows */
	ROLE_COMPLETES = 1 << 6,     /* a Wait or a Test */
	ROLE_MEETS = 1 << 7,	     /* it is collective, but its event names no communicator */
	ROLE_HIDES_PEER = 1 << 8,    /* it may wait for a rank that no event names */
	ROLE_FILE = 1 << 9,	     /* its time is a file system's, and not the network's */
	ROLE_AWAITS_QUEUE = 1 << 10, /* it returns once some of a device's work is done */
	ROLE_MAY_AWAIT = 1 << 11,    /* so it does at times, as a free does */
	ROLE_COPIES = 1 << 12,	     /* it may wait for the copy that it queues */
	ROLE_SUBMITS = 1 << 13,	     /* it is part of queueing work for a device */
	ROLE_COMMUNICATES = 1 << 14, /* of a kernel: it is a runtime's own, such as NCCL's */
};

/* Whom the members of a collective must wait for. */
enum shape {
	SHAPE_ALL,
	SHAPE_FROM_ROOT,
	SHAPE_TO_ROOT,
	SHAPE_SOME, /* neighbours, or lower ranks: only the times tell */
};

unsigned roles_of_call(enum api api, const char *name);
enum shape shape_of_collective(const char *name);
