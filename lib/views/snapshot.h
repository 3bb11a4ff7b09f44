/* A session's `metrics`, read back: one consistent picture for the screens that people read. */
#pragma once

#include <stdint.h>

#include "lib/base/map.h"

enum subject {
	SUBJECT_SESSION,
	SUBJECT_RANKS,
	SUBJECT_KERNELS,
	SUBJECT_CALLS,
	SUBJECT_RANGES,
	SUBJECT_COPIES,
	SUBJECT_COUNT
};

/* Times are in ns. For the session and for ranks, the count is of events. */
enum measure {
	MEASURE_COUNT,
	MEASURE_TIME,
	MEASURE_BYTES,
	MEASURE_LOST,
	MEASURE_DEVICE_TIME,
	MEASURE_MPI_TIME,
	MEASURE_MPI_SETUP_TIME,
	MEASURE_MESSAGES,
	MEASURES
};

/* One kernel, call, range, kind of copy or rank. Its text is escaped as in the tables. */
struct item {
	char *name; /* a rank's is its host */
	int32_t rank;
	double value[MEASURES];
};

/* The percentage of a rank's time that is in MPI, with MPI_Init and MPI_Finalize left out of both.
 */
double item_mpi_share(const struct item *rank);

/* A zeroed snapshot is empty. */
struct snapshot {
	struct map items[SUBJECT_COUNT];
};

/* Lines that it does not know are passed over. It writes to the text. */
void snapshot_read(struct snapshot *snapshot, char *metrics);
void snapshot_free(struct snapshot *snapshot);

/* NULL if the rank is not in it. */
struct item *snapshot_rank(const struct snapshot *snapshot, int32_t rank);

/* A subject's items: ranks in order, and others longest first. */
struct item_list {
	struct item *items; /* the caller frees the array; the names stay the snapshot's */
	size_t count;
	struct item sum;
};

/* What was added between `before`, which may be NULL, and `now`. Ranks are listed even if idle. */
struct item_list snapshot_list(const struct snapshot *now, const struct snapshot *before,
			       enum subject subject);
