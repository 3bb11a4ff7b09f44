/* The export formats. One table serves `ctl`, the command and the daemon. */
#pragma once

#include <stdint.h>

#include "lib/abi/rank_set.h"
#include "lib/base/failure.h"

/*
 * A row is the name, the file or folder that it makes, and its share of the progress shown.
 * NAME_write, an export_write_fn, does the work. Only export.c names those, so that a program
 * which merely parses commands does not load their libraries.
 */
#define EXPORT_FORMATS(ROW)               \
	ROW(perfetto, "trace.pftrace", 2) \
	ROW(rocpd, "trace.db", 12)        \
	ROW(ctf, "ctf", 1)

/* What to export. Times are ns since the session's epoch. */
struct export_request {
	uint32_t formats; /* a bit for each row of the table */
	int64_t from_ns;  /* INT64_MIN for no bound */
	int64_t to_ns;	  /* INT64_MAX for no bound */
	int64_t last_ns;  /* 0 for no bound */
	struct rank_set ranks;
};

struct export_format {
	const char *name;
	const char *result;
	unsigned effort;
};
extern const struct export_format export_formats[];
extern const unsigned export_format_count;

/* Reads a comma list, in any letter case. Returns 0, or -EINVAL with the known formats. */
int export_parse_formats(const char *list, uint32_t *formats, struct failure *why);
