/* A session's alerts and its postmortem, and their stored form. A zeroed ledger is empty. */
#pragma once

#include "lib/alerts/alert.h"
#include "lib/base/buffer.h"

/* Of each kind. One more row says that the rest are left out. */
#define LEDGER_ROWS_OF_A_KIND 256
#define LEDGER_TEXT_BYTES 1500
#define LEDGER_POSTMORTEM_BYTES (1 << 20)

struct ledger_row {
	enum alert_kind kind;
	uint64_t key, job;
	int64_t ts;
	int64_t lasted_ns; /* at `ts` */
	char *ranks, *site, *text;
	bool is_local;
	bool is_hidden; /* it is past the limit, and kept only as the latest of its kind */
};

struct ledger {
	struct ledger_row *rows; /* oldest first */
	size_t count;
	struct buffer postmortem, postmortem_graph;
	enum alert_kind postmortem_kind;
	uint64_t postmortem_key; /* with the kind, of the row that it belongs to */
};

/* Returns whether it is new. A row is never dated before the one above it. */
bool ledger_add(struct ledger *ledger, const struct alert *alert, int64_t ts);
const struct ledger_row *ledger_find(const struct ledger *ledger, enum alert_kind kind,
				     uint64_t key);

/* The job's latest hang or slowdown, unless a later row has ended it; or NULL. */
const struct ledger_row *ledger_standing(const struct ledger *ledger, enum alert_kind kind,
					 uint64_t job);

/* The header and the rows. What it has once given is the start of all that it gives later. */
void ledger_render(const struct ledger *ledger, struct buffer *out);
void ledger_render_row(const struct ledger_row *row, struct buffer *out);

enum ledger_rows {
	ROWS_ALL,
	ROWS_SHARED, /* all but the local ones */
};

/* No rows take no bytes. */
void ledger_encode(const struct ledger *ledger, enum ledger_rows which, struct buffer *out);

/* Untrusted bytes, with their times shifted. Returns how many rows are new, or -EBADMSG. */
int ledger_merge(struct ledger *ledger, const struct buffer *encoded, enum ledger_rows which,
		 int64_t shift_ns);

void ledger_free(struct ledger *ledger);
