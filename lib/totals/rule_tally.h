/* The `faults` file, added up over nodes. Rules match by text, as each node numbers its own. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"

enum rule_hold {
	HOLDS_MESSAGE = 1,
	HOLDS_SENDER = 2,
	HOLDS_LAUNCH = 4,
};

/* Appends a rule to a node's list. `holds` are enum rule_hold. */
void rule_list_put(struct buffer *list, uint32_t number, uint64_t fired, unsigned holds,
		   const char *command);

/* A zeroed tally is empty. */
struct rule_tally {
	struct map rows;
	size_t list_count;
};

/* The list is not trusted. */
void rule_tally_add(struct rule_tally *tally, const struct buffer *list);

/* Appends the table to `out`, and frees the tally. */
void rule_tally_finish(struct rule_tally *tally, struct buffer *out);
