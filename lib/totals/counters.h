/* The totals of counters, and each device's latest reading. */
#pragma once

#include "lib/base/varint.h"
#include "lib/store/name_pool.h"

struct name_reader;
struct name_writer;

struct counter_key {
	const struct name *name;
	const struct name *kernel; /* whose samples these are, or the empty name */
	int32_t device;		   /* or NO_DEVICE */
	int32_t rank;
};

/* Of the finite values. A kernel's row has no samples if it never filled one. */
struct counter_row {
	struct counter_key key;
	uint64_t samples;
	double min, max, total, latest;
};

/* As in a `device` event. A number of NO_DEVICE stands for a host on which none can be read. */
struct device_row {
	const struct name *name;
	union field field[DEVICE_FIELDS];
};

/* Zeroed, it is empty. Names are from one pool, and each `limit` is on the rows of one kind. */
struct counters {
	struct map rows;    /* of struct counter_row */
	struct map devices; /* of struct device_row */
	struct counter_row *last_row;
};

void counters_free(struct counters *counters);

/* Finds or adds. Past the limit, one row stands for all new ones. */
struct counter_row *counters_row(struct counters *counters, struct counter_key key, size_t limit);
void counter_row_add(struct counter_row *row, double value);
void counter_row_merge(struct counter_row *into, const struct counter_row *from);

/* Takes in a `device` event, but not its figures. A device keeps its ranks when they have ended. */
void counters_describe_device(struct counters *counters, const struct event *event, size_t limit);

/* The stored forms. Each merge adds the next row, from bytes that are not to be trusted. */
void counters_put_rows(const struct counters *counters, struct buffer *out,
		       struct name_writer *names);
void counters_put_devices(const struct counters *counters, struct buffer *out,
			  struct name_writer *names);
void counters_merge_row(struct counters *counters, struct reader *in, struct name_reader *names,
			size_t limit);
void counters_merge_device(struct counters *counters, struct reader *in, struct name_reader *names,
			   size_t limit);
