/* The export formats. One table serves `ctl`, the command and the daemon. */
#pragma once

#include "lib/base/failure.h"
#include "lib/ctl/window.h"

/*
 * A row is the name; the file or folder that it makes; and for a folder, the function that knows an
 * earlier export from anything else. NAME_writer, in lib/export/, does the work. Only export.c
 * names those, so that a program which merely parses commands does not load their libraries.
 */
#define EXPORT_FORMATS(ROW)                  \
	ROW(perfetto, "trace.pftrace", NULL) \
	ROW(rocpd, "trace.db", NULL)         \
	ROW(ctf, "ctf", ctf_is_export)       \
	ROW(html, "report.html", NULL)       \
	IF_OTF2(ROW(otf2, "otf2", otf2_is_export))

/* The build defines HAVE_OTF2 for the files that expand the table. */
#ifdef HAVE_OTF2
#define IF_OTF2(row) row
#else
#define IF_OTF2(row)
#endif

struct export_request {
	uint32_t formats; /* a bit for each row of the table */
	struct window window;
};

struct export_format {
	const char *name;
	const char *result;
};
extern const struct export_format export_formats[];
extern const unsigned export_format_count;

/* Reads a comma list, in any letter case. Returns 0, or -EINVAL with the known formats. */
int export_parse_formats(const char *list, uint32_t *formats, struct failure *why);
