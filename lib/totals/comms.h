/*
 * The totals' record of communicators. A node keeps only what its own processes say of themselves.
 * That is put together once the nodes' totals are merged, so no order of events or nodes matters.
 */
#pragma once

#include "lib/base/roster.h"

struct name_reader;
struct name_writer;

/* The id of an API's one member that stands for all those that were freed, or are past the limit.
 */
#define FOLDED_COMMS UINT64_MAX

struct comm_id {
	uint64_t api, comm;
};

struct member_key {
	uint64_t job, api, comm;
	int64_t rank;
};

/* One world rank's part in one communicator. */
struct comm_member {
	struct member_key key;
	const struct name *name, *list; /* as in its `comm` event, or empty */
	uint64_t size;			/* 0 if it is not known */
	uint64_t places;		/* in the roster: one process may drive several devices */
	uint64_t collectives, bytes;
};

struct placed_sends_key {
	struct place_query to;
	int64_t from; /* a world rank */
};

/* Sends whose destination is known only by its place. */
struct placed_sends {
	struct placed_sends_key key;
	uint64_t count, bytes;
};

/* Zeroed, it is empty. Each `limit` below is on the rows of one kind, and of one API's members.
 */
struct comms {
	struct map members, sends;
	struct roster roster;
	size_t member_counts[API_COUNT];
	size_t unfolded; /* the members that summary_fold_comms last left */
	bool has_folded; /* for want of room */
};

void comms_free(struct comms *comms);

/* These two find or add. Past the limit the first gives the folded one, and the second NULL. */
struct comm_member *comms_member(struct comms *comms, struct member_key key, size_t limit);
struct placed_sends *comms_sends(struct comms *comms, const struct placed_sends_key *key,
				 size_t limit);

/* Takes in a `comm` event, whose names must outlive `comms`. */
void comms_describe(struct comms *comms, const struct event *event, size_t limit);

/* The stored forms of the three parts. The bytes are not to be trusted. */
void comms_put_members(const struct comms *comms, struct buffer *out, struct name_writer *names);
void comms_put_sends(const struct comms *comms, struct buffer *out);
void comms_put_roster(const struct comms *comms, struct buffer *out);

/* Each of these adds the next row. */
void comms_merge_member(struct comms *comms, struct reader *in, struct name_reader *names,
			size_t limit);
void comms_merge_holder(struct comms *comms, struct reader *in, size_t limit);

/* The caller adds it, as only that has somewhere to count it past the limit. */
struct placed_sends comms_get_sends(struct reader *in);
