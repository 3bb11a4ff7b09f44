/* Finds mistakes in the notes of a job's nodes, and words them. Its user does the locking. */
#pragma once

#include "lib/alerts/alert.h"
#include "lib/waits/unreceived.h"

struct note_source {
	uint64_t node;
	int64_t shift_ns, error_ns; /* from its `ts` to the judge's, and how far off that may be */
};

struct judge *judge_new(void);
void judge_free(struct judge *judge);

/* Takes what one audit_take_notes gave on a node. False if some of it cannot be read. */
bool judge_take(struct judge *judge, struct note_source source, const void *notes, size_t size);

/*
 * Raises what the notes so far show; call it about each second. Unless the look `is_final`, a
 * finding waits a look or two for the other ranks that share it.
 */
void judge_look(struct judge *judge, bool is_final, struct alert_sink sink);

/* Whether it has had to drop notes, as they came faster than it looked. */
bool judge_has_skipped(const struct judge *judge);

/* A moment, for judge_unreceived. */
uint64_t judge_mark(const struct judge *judge);

/* Appends what is unreceived by the tallies of audit_tally that were taken after `mark`. */
void judge_unreceived(const struct judge *judge, uint64_t mark, struct unreceived *out);
