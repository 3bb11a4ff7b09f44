/* The events that are kept while a period is sought, and when to look at them again. */
#pragma once

#include "lib/steps/period.h"

#define HEARD_KINDS (MARKER_KIND_COUNT - MARKER_RANGE)

struct heard_list {
	struct heard_event *events;
	size_t count;
	size_t examined; /* how many of them `period` was found in */
	int64_t examined_ns;
	struct period period;
};

/* Zeroed, it is empty. */
struct hearing {
	struct heard_list lists[HEARD_KINDS];
};

static inline struct heard_list *heard(struct hearing *hearing, enum marker_kind kind)
{
	return &hearing->lists[kind - MARKER_RANGE];
}

/*
 * Adds to a list that is not full. True if the list is due to be examined, which it is the less
 * often the more it holds, so that this costs a small multiple of examining it once.
 */
bool heard_add(struct heard_list *list, enum marker_kind kind, const struct heard_event *event);
bool heard_is_full(const struct heard_list *list);
void heard_drop_older_half(struct heard_list *list);

/* The period of the best kind that covers the time, or NULL. It holds until the next change. */
const struct period *hearing_examine(struct hearing *hearing, bool has_start);
void hearing_free(struct hearing *hearing);
