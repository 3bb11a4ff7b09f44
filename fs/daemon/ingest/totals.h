/*
 * This node's running totals, and the file that spares a new daemon counting them again. Large
 * totals of an idle session *rest*: they are in that file alone, where readers find them.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/store/store.h"
#include "lib/totals/summary.h"

/* These are called without the session's lock. */

/* Says up to where in the store the saved totals count. NULL if a newer release wrote them. */
struct running_totals *totals_open(struct session *session, struct store_cursor *counted);

/* Counts this node's blocks from there to the store's end. Returns 0 or -errno. */
int totals_catch_up(struct running_totals *totals);

/* Waits for a save that is under way, which then tells nobody. */
void totals_stop_saving(struct running_totals *totals);
void totals_close(struct running_totals *totals);

/* Whether a copy of them may take megabytes. */
bool totals_are_large(const struct running_totals *totals);

/* The rest are called with it. */

/* For ingest/ to count into, after totals_wake. It never moves. Everything else reads a copy. */
struct summary *totals_summary(struct running_totals *totals);

/* Comes before a change, or a look at their rows. */
void totals_wake(struct running_totals *totals);

/*
 * Appends a copy as of now for summary_merge, and returns without the lock. It opens that many
 * times a millisecond, so the drain goes on. The arguments are as for summary_copy_begin.
 */
void totals_copy_and_unlock(struct running_totals *totals, unsigned parts, int32_t rank,
			    struct buffer *out);

/*
 * Saves them as counting all that the store has, unless that is done already. Large ones are left
 * to a thread, which takes a fifth of a core at most and drops what is asked meanwhile. It calls
 * `saved`, with the lock, when the file is written and again when it would take another.
 */
void totals_save(struct running_totals *totals, void (*saved)(void *context), void *context);
uint64_t totals_saved_sequence(const struct running_totals *totals);

/* The same, however long that takes. */
void totals_save_now(struct running_totals *totals);

/* The next save saves them, wherever the store ends. */
void totals_replace_steps(struct running_totals *totals, const struct pace *pace);

/*
 * Charges the owner for them, and for `other_bytes` that the session holds. Returns 0, or -EDQUOT
 * with the reason if that is much, and more than before, and the owner is past the limit.
 */
int totals_charge(struct running_totals *totals, size_t other_bytes, struct failure *why);

/* Whether they have not changed since totals_rest; and not for so long that it is worth trying. */
bool totals_have_rested(const struct running_totals *totals);
bool totals_are_quiet(const struct running_totals *totals);

/* Whether they are saved, and nobody copies them. Only then may they rest. */
bool totals_may_rest(const struct running_totals *totals);

/* If they are large it frees their rows and their names, to which nothing may point any more. */
void totals_rest(struct running_totals *totals);
