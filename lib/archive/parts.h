/*
 * An archive in parts. Each node of a job writes its own into a subfolder, and the head writes only
 * what it knows of all: totals, clocks and alerts. Any of these may be missing or cut short.
 */
#pragma once

#include "lib/archive/archive.h"

#define ARCHIVE_FOLDER "archive" /* among the results of `run` */
#define PART_PREFIX "part-"

/*
 * Appends the archive at `given`, or among the results there, with the parts whose nodes it knows
 * folded in; and then, as archives of their own, any other parts. Returns 0, or -errno with the
 * reason. Close them either way.
 */
int archives_add(struct archive **archives, size_t *count, const char *given, struct failure *why);
