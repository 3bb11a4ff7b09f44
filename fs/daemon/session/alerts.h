/*
 * A session's `alerts` and `postmortem`. They are in memory, and in a file of their own that `keep`
 * does not touch. Any thread may use them, with any lock.
 */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/alerts/ledger.h"

/* Goes on from what the session's folder holds. */
struct alerts *alerts_open(const struct session *session);
void alerts_close(struct alerts *alerts);

/* Adds a row at the present, unless one has that kind and key. Returns whether it did. */
bool alerts_raise(struct alerts *alerts, const struct alert *alert);
struct alert_sink alerts_sink(struct alerts *alerts);

bool alerts_have(struct alerts *alerts, enum alert_kind kind, uint64_t key);

/* The key of the job's hang or slowdown that no row has ended yet, or 0. */
uint64_t alerts_standing(struct alerts *alerts, enum alert_kind kind, uint64_t job);

/* For another node or an archive; and the rows that are new from one. */
void alerts_encode(struct alerts *alerts, enum ledger_rows which, struct buffer *out);
void alerts_merge(struct alerts *alerts, const struct buffer *encoded, enum ledger_rows which,
		  int64_t shift_ns);

/* For a brief look, during which no other lock may be taken. */
const struct ledger *alerts_lock(struct alerts *alerts);
void alerts_unlock(struct alerts *alerts);
