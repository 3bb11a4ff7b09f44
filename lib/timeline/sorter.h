/* Sorts any number of small records in bounded memory, as sorted runs in a scratch file. */
#pragma once

#include "lib/base/varint.h"
#include "lib/timeline/heap.h"
#include "lib/timeline/output.h"

#define SORTER_RECORD_MAX 255
#define SORTER_RUN_RECORDS (256 * KIB)

struct sorter {
	struct task *task;
	struct output scratch;
	struct timed *items; /* of the run being gathered; a value locates a record in `records` */
	size_t count;
	struct buffer records;
	struct run *runs;
	size_t run_count;
	struct heap heads; /* the next record of each run; a value is the run's index */
	bool first_is_taken;
};

void sorter_open(struct sorter *sorter, struct task *task);
void sorter_close(struct sorter *sorter);

/* Where to write the next record. */
static inline uint8_t *sorter_reserve(struct sorter *sorter)
{
	return (uint8_t *)buffer_reserve(&sorter->records, SORTER_RECORD_MAX);
}

/* Adds that record, up to `end`; of equal ones, the first stays first. Returns 0 or -errno. */
int sorter_add(struct sorter *sorter, int64_t ts, uint64_t weight, const uint8_t *end);

/* Ends the adding, and starts or restarts the reading. Returns 0 or -errno. */
int sorter_rewind(struct sorter *sorter);

/* Returns 1 with a record that holds until the next call, 0 at the end, or -errno. */
int sorter_next(struct sorter *sorter, struct timed *key, struct reader *record);
