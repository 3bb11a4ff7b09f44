/*
 * Who the events belong to: OTF2's locations, their groups and the hosts. They are numbered last,
 * as Score-P does it: with one job, a rank's group and its first location have the rank's number.
 */
#pragma once

#include "lib/export/otf2/archive.h"
#include "lib/export/placing.h"

struct location {
	const struct timeline_process *process; /* NULL if it stands in for an absent rank */
	OTF2_LocationType type;
	OTF2_StringRef name;
	int64_t device;
	unsigned claim; /* to be its process's first: the highest wins */
	OTF2_LocationRef self;
	uint64_t event_count;
};

/* One rank of one job. Peers that are outside their job share a rank of -1. */
struct rank_slot {
	size_t job; /* from 1, in the order of their first processes */
	int32_t rank;
	const struct timeline_process *process; /* or NULL */
	bool communicates;			/* so that process holds the rank for good */
	OTF2_LocationGroupRef group;		/* also its first location */
};

/* A location goes by its number in `all`, counted from 1. */
struct locations {
	struct otf2_archive *archive;
	const struct timeline *timeline;
	struct location *all;
	size_t count;
	struct map jobs, slots;
	size_t absent_count;
	struct process_locations *of_processes; /* by index */
};

void locations_open(struct locations *locations, struct otf2_archive *archive,
		    const struct timeline *timeline);
void locations_close(struct locations *locations);

uint64_t locations_add(struct locations *locations, const struct new_track *track);
uint64_t locations_of_metrics(struct locations *locations, const struct timeline_process *process);

/* Says that this location sends, receives or joins a collective. */
void locations_note_partner(struct locations *locations, uint64_t number);

/* The second gives NULL where the first would add a rank that has no process here. */
struct rank_slot *locations_slot(struct locations *locations, uint64_t job, int32_t rank);
struct rank_slot *locations_known_slot(const struct locations *locations, uint64_t job,
				       int32_t rank);

/* Once all are known: defines their groups and numbers them. It may add empty ones. */
void locations_arrange(struct locations *locations);

/* Once their events are counted. */
void locations_define(struct locations *locations);
