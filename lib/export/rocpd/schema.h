/* The tables and views of rocpd, ROCm's SQLite format, in version 3.0.0. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

/*
 * A set of all the tables. ROCm's readers take its guid for one process, and its rows refer only to
 * each other. So a file of many processes has many parts, as one from `rocpd merge` does.
 */
struct rocpd_part {
	char guid[37];
	char suffix[38]; /* of its tables' names */
	int64_t node;	 /* the `nid` that views show for it, or 0 for each row's own */
};

/* SQLite's time to make tables grows with the square of their number. */
#define ROCPD_MOST_PARTS 72

struct rocpd_part rocpd_new_part(int64_t node);

/* Each appends SQL. The views come last, and are over all parts. */
void rocpd_tables(struct buffer *out, const struct rocpd_part *part);
void rocpd_views(struct buffer *out, const struct rocpd_part *parts, size_t count);
