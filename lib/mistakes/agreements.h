/*
 * Compares the collectives of a job's members on one node, every one of them. The first member to
 * come to a collective sets its terms, and only a dispute about those becomes notes.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/mistakes/note.h"

#define DISPUTES_MAX 8

struct terms {
	uint64_t seq;
	const struct name *call, *site, *text;
	int64_t bytes;
	int32_t root;
	uint8_t hints, op;
	bool is_disputed;
	uint32_t votes;
};

/* A communicator. */
struct agreement {
	enum api api;
	uint64_t comm;
	int32_t size;
	bool is_void;	     /* its numbers have turned out not to be comparable */
	struct terms *terms; /* of the latest collectives, by seq & mask */
	size_t mask;
	struct seat *seats;
	uint32_t seat_count;
	/* A mistake in a loop is disputed once. */
	const struct name *disputed_sites[DISPUTES_MAX];
	unsigned dispute_count;
};

/* A rank's part in one. */
struct seat {
	struct agreement *agreement;
	struct seat *next;
	int32_t rank;
	uint64_t first, last;		/* it has been seen in all the collectives between these */
	const struct name *call, *site; /* of the last */
};

/* Zeroed, it is empty. */
struct agreements {
	struct map comms, seats;
	size_t term_count;
};

struct seat *agreements_seat(struct agreements *agreements, enum api api, uint64_t comm,
			     int32_t size, int32_t rank);

static inline bool agreements_are_full(const struct agreements *agreements)
{
	return agreements->seats.count >= 1U << 16;
}

enum comparison {
	COMPARED,
	DISPUTED,
	TOO_LATE, /* the terms are gone, as the member is far behind the others */
	INCOMPARABLE,
};

/*
 * Compares a member's collective, which has ended unless it `is_under_way`. At a new dispute, `out`
 * gets notes for the members that came to it earlier.
 */
enum comparison agreements_compare(struct agreements *agreements, struct seat *seat,
				   const struct note *note, bool is_under_way, struct buffer *out);

/* The usual cases of that, in which there is no dispute. False if this is none of them. */
ALWAYS_INLINE bool agreement_holds(struct seat *seat, struct terms given)
{
	struct agreement *agreement = seat->agreement;
	struct terms *terms = &agreement->terms[given.seq & agreement->mask];

	if (given.seq != seat->last + 1 || !seat->last)
		return false;
	if (terms->seq == given.seq) {
		if (terms->call != given.call || terms->root != given.root ||
		    terms->op != given.op || terms->hints != given.hints || terms->is_disputed ||
		    (terms->bytes != given.bytes && given.hints & HINT_EQUAL_SIZE))
			return false;
		terms->votes++;
	} else if (terms->seq < given.seq && terms->votes >= agreement->seat_count) {
		*terms = given;
	} else {
		return false;
	}
	seat->last = given.seq;
	seat->call = given.call;
	seat->site = given.site;
	return true;
}

/* Adds a NOTE_PROGRESS for each seat, but for communicators whose members are all here and level.
 */
void agreements_tally(const struct agreements *agreements, uint64_t job, struct buffer *out);
void agreements_free(struct agreements *agreements);
