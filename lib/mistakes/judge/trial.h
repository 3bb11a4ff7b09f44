/* What the judge knows of one job, and what its parts share. */
#pragma once

#include "lib/alerts/alert.h"
#include "lib/base/memory.h"
#include "lib/mistakes/note.h"

/* Zeroed, it is empty. */
struct notes {
	struct note *items;
	size_t count;
};

struct tried_rank {
	bool has_begun, is_threaded;
};

struct trial {
	uint64_t job;
	int32_t world_size;
	struct map ranks;	/* of struct tried_rank, by int32_t */
	struct map out_of_step; /* by api and comm: after one mismatch, all its later ones follow */
	struct notes steps;	/* the latest of each rank */
	struct notes votes;	/* the NOTE_COLLs of collectives that are not judged yet */
	struct notes reports;	/* errors and leaks that are not raised yet */
	struct notes tallies;	/* the final ones */
	int64_t first_death_ns; /* or INT64_MAX */
	bool has_aborted;	/* and that has been raised */
	uint64_t latest_look;	/* at which a note came */
	uint64_t tallied_look;	/* likewise for tallies that are not judged yet, or 0 */
	size_t finished_count;
};

/* One look at a trial. */
struct hearing {
	struct trial *trial;
	uint64_t look;
	bool is_final;
	struct alert_sink sink;
};

/* Whether a note has waited that many looks. */
static inline bool has_waited(const struct hearing *hearing, const struct note *note,
			      unsigned looks)
{
	return hearing->is_final || hearing->look - note->look >= looks;
}

static inline void notes_add(struct notes *notes, const struct note *note)
{
	*ARRAY_PUSH(notes->items, notes->count) = *note;
}

void notes_free(struct notes *notes);

/* The notes that share a cause, and so a row. Zeroed, it is empty. */
struct finding {
	int32_t *ranks;
	size_t rank_count;
	struct buffer text;
};

void finding_add_rank(struct finding *finding, int32_t rank);

/* Appends "Rank 2" or "Ranks 0-3" to the text. Returns how many they are. */
size_t finding_put_ranks(struct finding *finding);

/* Raises it, with `cause` as what tells it from the job's others of the kind, and frees it. */
void finding_raise(struct finding *finding, const struct hearing *hearing, enum alert_kind kind,
		   const struct name *site, uint64_t cause);

void put_comm_of(struct buffer *out, const struct note *note);
const char *datatype_words(enum datatype datatype);

/* Raises a mismatch between the datatypes of a send and of its receive. */
void raise_datatypes(const struct hearing *hearing, const struct note *send,
		     const struct note *receive);
