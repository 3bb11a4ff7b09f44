/* A window as a path names it: last/30s, time/10s-20s, step/40-59 or step/7. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/failure.h"

enum window_kind {
	WINDOW_WHOLE,
	WINDOW_LAST,
	WINDOW_TIME,
	WINDOW_STEP,
	WINDOW_KIND_COUNT
};

/* Zeroed, it is the whole session. */
struct window_name {
	enum window_kind kind;
	/* Times, or steps, of which `to` is the last. INT64_MAX for an open end. */
	int64_t from;
	int64_t to; /* for WINDOW_LAST, its length */
};

/* The kind whose folder has this name, or WINDOW_WHOLE. */
enum window_kind window_kind_named(const char *folder);

/* Returns 0, or -EINVAL with the reason. */
int window_name_parse(enum window_kind kind, const char *text, struct window_name *name,
		      struct failure *why);

static inline bool window_names_are_equal(const struct window_name *a, const struct window_name *b)
{
	return a->kind == b->kind && a->from == b->from && a->to == b->to;
}
