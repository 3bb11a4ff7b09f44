/*
 * The daemon's socket: SOCK_SEQPACKET messages of a header and a payload, with at most one
 * descriptor. The agent uses this too, so it neither allocates nor prints.
 *
 * An agent sends HELLO with its page and is answered by WELCOME, whose value is 0 or an errno.
 * One that cannot make a page sends HELLO with an errno for its value, and goes.
 * After the WELCOME it only sends; the daemon speaks to it through the page.
 * A command sends REQUEST, a list of words, and gets any number of DATA and PROGRESS, then DONE.
 *
 * The keeper listens at the same path plus KEEPER_SUFFIX. An agent that has been welcomed sends it
 * its HELLO and its RINGs too, and STOP if a later daemon refuses it. The daemon begins with
 * REQUEST, which DONE answers. A FETCH gets DONE, after these if the keeper has the process: DATA
 * with the agent's connection and the CLOCK_MONOTONIC of its end or 0, the HELLO, and the RINGs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

#include "lib/abi/limits.h"

#define WIRE_VERSION 3
/* A job may outlive an upgrade, so the daemon serves agents back to this version. */
#define WIRE_OLDEST_AGENT 2
#define WIRE_PAYLOAD_MAX (64 * KIB)
#define KEEPER_SUFFIX ".keep"

enum wire_kind {
	WIRE_HELLO,
	WIRE_WELCOME, /* with the session's rule page */
	WIRE_RING,    /* with the ring */
	WIRE_NUDGE,   /* a ring is filling */
	WIRE_START,
	WIRE_STOP,
	/* The kinds above pass between an agent and the daemon, and the rest serve commands. */
	WIRE_REQUEST,  /* words, each ended by NUL: the verb, the session, the arguments */
	WIRE_DATA,     /* either way */
	WIRE_PROGRESS, /* the value is in thousandths */
	WIRE_DONE,     /* the value is 0 or an errno, and the payload says why */
	/* From the daemon to the keeper, with a struct wire_process. */
	WIRE_FETCH, /* with a value of 0, one that is still connected gives only the DATA */
	WIRE_FORGET,
};

struct wire_header {
	uint16_t version;
	uint16_t kind;
	int32_t value;
};

struct wire_hello {
	uint64_t key;	      /* the same when it comes back to a new daemon */
	int64_t clock_gap_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC: reveals a time namespace */
	int32_t pid;	      /* as the process sees it */
	uint32_t is_rejoin;
	char session[LIMIT_SESSION_NAME + 8];
	char host[72];
	char command[256];
};

struct wire_ring {
	uint32_t thread;     /* the index of its slot in the page */
	uint32_t generation; /* from 1, in the order in which the slot's rings are written */
	uint64_t capacity;
};

struct wire_process {
	uint64_t key;
	int64_t pid; /* as the daemon sees it */
};

/* Returns a descriptor or -errno; -EPERM if the listener is neither root nor this user. */
int wire_connect(const char *path, bool blocking);

/* Returns a listening descriptor or -errno. */
int wire_listen(const char *path);

/* `passed_fd` is -1 for none. Returns 0 or -errno, and never raises SIGPIPE. */
int wire_send(int fd, enum wire_kind kind, int32_t value, const void *payload, size_t size,
	      int passed_fd);

/*
 * Returns the payload's size, -EPIPE at the end, -EPROTONOSUPPORT for another version, -EPROTO
 * for a malformed message, or another -errno. `passed_fd` may be NULL; it gets -1 for none.
 */
ssize_t wire_receive(int fd, struct wire_header *header, void *payload, size_t capacity,
		     int *passed_fd);

/* The same, but the message stays, and `passed_fd` is a copy. */
ssize_t wire_peek(int fd, struct wire_header *header, void *payload, size_t capacity,
		  int *passed_fd);

/* The limit that an agent has met, by its errno. ENOLCK stands for mmap's EAGAIN. */
const char *limit_behind(int error);

/* Shared memory that cannot shrink under its reader. Returns a descriptor or -errno. */
int wire_make_memory(const char *name, size_t size);
