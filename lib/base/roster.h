/*
 * Who holds which place in a communicator. A place is 1 + a rank within the communicator.
 *
 * A runtime that communicates on the device tells a process only its own place, so its events name
 * peers and roots by place, with at best a guess at the world rank. They are stored like that, as
 * the holder may be on another node or not yet seen, and each reader looks the place up here.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/base/runtime.h"

struct comm_place {
	uint64_t job, api, comm;
	int64_t place;
};

struct place_query {
	struct comm_place place;
	int64_t guess; /* the agent's world rank, or -1 */
};

/* A zeroed roster is empty. */
struct roster {
	struct map holders;   /* of int32_t world ranks, by struct comm_place */
	struct map reordered; /* the communicators in which some member's two ranks differ */
};

/* Returns whether the place is new. One that two ranks claim is nobody's. */
bool roster_add(struct roster *roster, const struct comm_place *place, int32_t rank);

/* The holder's world rank; else the guess, unless a member refutes it; else -1. */
int32_t roster_find(const struct roster *roster, const struct place_query *query);
void roster_free(struct roster *roster);

/* The field that an event of this type has for another member's world rank, or -1. */
static inline int member_field(enum event_type type)
{
	if (type == EVENT_SEND || type == EVENT_RECV)
		return MESSAGE_PEER;
	return type == EVENT_COLL ? COLL_ROOT : -1;
}

/* For such a type: whether that field must be looked up. */
ALWAYS_INLINE bool needs_roster(enum event_type type, enum api api, const union field *field)
{
	return field[type == EVENT_COLL ? COLL_COMM_ROOT : MESSAGE_COMM_PEER].integer &&
	       api_has(api, TRAIT_ON_DEVICE);
}

/* Where readers get a session's roster. `load` fills an empty one, and may take a while. */
struct roster_source {
	void (*load)(void *context, struct roster *roster);
	void *context;
};

struct place_answer {
	struct place_query query;
	int32_t rank;
};

/*
 * One reader's copy of a roster. It is loaded at the first query, and so after the events that are
 * being read were stored. It is ready once zeroed; without a source, guesses stand.
 */
struct roster_reader {
	struct roster_source source;
	struct roster roster;
	bool is_loaded;
	bool is_behind;	    /* set it if events have come since: a vacant place then reloads it */
	struct map answers; /* of struct place_answer: each stands until the reader frees this */
};

int32_t roster_ask(struct roster_reader *reader, const struct place_query *query);

/* Asks for the member_field of an event that needs_roster. */
int32_t roster_member(struct roster_reader *reader, enum event_type type, enum api api,
		      uint64_t job, const union field *field);
void roster_reader_free(struct roster_reader *reader);

/* One item of a COMM_MEMBERS list, such as "64-16:16", in rising order. */
struct member_run {
	int32_t least, most, step;
};

/* Reads the item at *text, and steps past it. False at the end, or where the text is no list. */
bool member_run_read(const char **text, struct member_run *run);
