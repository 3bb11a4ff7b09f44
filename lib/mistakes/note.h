/*
 * What a node's audit tells the judge, who may be on another node. Any subset of a job's notes
 * supports only true findings, so notes may be left out, but for the parts of one tally.
 */
#pragma once

#include "lib/abi/hints.h"
#include "lib/base/varint.h"
#include "lib/store/name_pool.h"

enum note_kind {
	NOTE_BEGIN, /* the rank has returned from MPI_Init, or has a collective without it */
	NOTE_DEATH,
	NOTE_ERROR, /* `number` is the code, and `text` its name */
	NOTE_LEAK,  /* of one request */

	/* Steps of a rank, in its order. `number` counts an envelope's messages, or is a `seq`. */
	NOTE_SEND,
	NOTE_RECV,
	NOTE_WAIT, /* for the send that made `request` */
	NOTE_COLL, /* `peer` is the root */

	/* A tally. It has an envelope unless its sends and receives on the node cancel out. */
	NOTE_SENT, /* `number` messages, the latest at `site` */
	NOTE_RECEIVED,
	NOTE_PROGRESS, /* the rank's last collective on `comm` */
	NOTE_RANK,     /* all of the rank's messages are counted */
	NOTE_KIND_COUNT
};

enum note_flag {
	NOTE_BLOCKS = 1,    /* without buffering, the rank would wait here for its counterpart */
	NOTE_BUFFERED = 2,  /* and MPI may spare it that wait */
	NOTE_IN_ORDER = 4,  /* a receive whose `number` is sure to be that of its send */
	NOTE_THREADED = 8,  /* several threads communicate, so the rank's steps have no one order */
	NOTE_ABORTED = 16,  /* the error ended the job */
	NOTE_FINAL = 32,    /* of the tally at the job's end, and not of one for `hang` */
	NOTE_FINISHED = 64, /* the rank has returned from MPI_Finalize */
	NOTE_RECEIVING =
		128,	   /* it has receives open, which may hold messages that seem unreceived */
	NOTE_AWAITS = 256, /* a send whose wait blocks, in its place */
};

struct note {
	enum note_kind kind;
	enum api api;
	unsigned flags, hints;
	enum reduction op;
	int32_t rank, peer, tag;
	int32_t size; /* of the communicator, or else of the world */
	uint64_t job, comm, number, request;
	int64_t bytes;
	uint64_t position; /* of a step's call among the rank's, from 1; 0 if that is not known */
	int64_t ns;	   /* the `ts` of the call's start, or 0 */
	int64_t chose_ns;  /* when timing last had a say in the rank's course, or 0 */
	const struct name *call, *site, *text; /* never NULL once read */

	/* The judge's own: when it came, and how far off its writer's clock may be. */
	uint64_t arrival, look;
	int64_t clock_error_ns;
};

void note_put(struct buffer *out, const struct note *note);

/* Bad bytes set in->failed. */
void note_get(struct reader *in, struct name_pool *names, struct note *note);

enum difference {
	DIFFER_NOT,
	DIFFER_IN_KIND,
	DIFFER_IN_ROOT,
	DIFFER_IN_OPERATION,
	DIFFER_IN_DATATYPE,
	DIFFER_IN_SIZE,
};

/* The gravest way in which two members' calls of one collective cannot both be right. */
enum difference collectives_differ(const struct note *a, const struct note *b);

static inline enum datatype note_datatype(const struct note *note)
{
	return (enum datatype)(note->hints & HINT_DATATYPE);
}

static inline bool datatypes_differ(const struct note *a, const struct note *b)
{
	return note_datatype(a) && note_datatype(b) && note_datatype(a) != note_datatype(b);
}
