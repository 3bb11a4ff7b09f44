/* Recorded sends that nobody has received, from which `hang` tells a likely mistake. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UNRECEIVED_SITE_BYTES 200

/* The messages of one envelope. Both ranks were recorded from MPI_Init on, and lost no event. */
struct unreceived_send {
	uint64_t job, comm;
	int32_t sender, receiver; /* world ranks */
	int32_t tag;
	char site[UNRECEIVED_SITE_BYTES]; /* of the latest such send, or empty */
};

/* A zeroed list is empty. Its owner frees `sends`. */
struct unreceived {
	struct unreceived_send *sends;
	size_t count;
};
