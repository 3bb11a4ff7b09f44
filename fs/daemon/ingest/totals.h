/* This node's running totals, and the file that spares a new daemon counting them again. */
#pragma once

#include "fs/daemon/session/log.h"
#include "lib/store/store.h"
#include "lib/totals/summary.h"

struct running_totals;

/*
 * Reads what was saved in the session's folder, and says up to where in the store that counts.
 * NULL if a newer release wrote it.
 */
struct running_totals *totals_open(const char *folder, struct log *log,
				   struct store_cursor *counted);
void totals_close(struct running_totals *totals);

/* Counts this node's blocks from there to the store's end. Returns 0 or -errno. */
int totals_catch_up(struct running_totals *totals, struct store *store, struct store_cursor from);

/* Saves them as counting all up to `end`, unless that is done already. */
void totals_save(struct running_totals *totals, struct store_cursor end);
uint64_t totals_saved_sequence(const struct running_totals *totals);

/* The next totals_save saves them, wherever the store ends. */
void totals_replace_steps(struct running_totals *totals, const struct pace *pace);

/* Says in the log, once, that communicators have passed their limit. */
void totals_report_folding(struct running_totals *totals);

/* For ingest/ to count into. Everything else reads a copy. */
struct summary *totals_summary(struct running_totals *totals);

/* Appends a copy for summary_merge. `parts` are enum summary_part. */
void totals_encode(const struct running_totals *totals, unsigned parts, struct buffer *out);
