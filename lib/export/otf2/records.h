/*
 * OTF2's events, on their way to it. The library takes over 4 MiB for each location that is open,
 * so they are sorted on disk by location and time, and written one location after another.
 */
#pragma once

#include "lib/export/otf2/comms.h"
#include "lib/export/otf2/terms.h"

/* With the numbers that each takes. */
enum record {
	RECORD_ENTER,	   /* the region, and then what terms_attributes gives */
	RECORD_LEAVE,	   /* none */
	RECORD_SEND,	   /* enum message_number */
	RECORD_RECV,	   /* the same */
	RECORD_COLLECTIVE, /* the same, for its end */
	RECORD_JOIN,	   /* the request, or 0, of a collective that begins */
	RECORD_POST,	   /* the request of a receive */
	RECORD_SEND_DONE,  /* its request */
	RECORD_CANCELLED,  /* the same */
	RECORD_METRIC,	   /* the metric, and its value's bits */
};

enum message_number {
	NUMBER_REQUEST, /* or 0 */
	NUMBER_COMM,
	NUMBER_RANK, /* the world's, of the peer or the root; or -1 */
	NUMBER_TAG,  /* a collective's operation */
	NUMBER_BYTES,
	NUMBER_BYTES_RECEIVED, /* only a collective has it */
	MESSAGE_NUMBERS
};

#define RECORD_NUMBERS_MAX (1 + 2 * ATTRIBUTES_MAX)

struct records {
	struct otf2_archive *archive;
	struct sorter sorter;
	uint64_t count;
};

void records_open(struct records *records, struct otf2_archive *archive);
void records_close(struct records *records);

/* Of those at one time and location, the first added stays first. */
void records_add(struct records *records, uint64_t location, int64_t ts, enum record kind,
		 const uint64_t *numbers, size_t count);

/* Once the communicators are settled and the locations arranged. */
void records_write(struct records *records, const struct terms *terms,
		   const struct communicators *communicators);
