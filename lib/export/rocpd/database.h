/* A new rocpd database, and adding rows to it. The first error sticks. */
#pragma once

#include <sqlite3.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/export/rocpd/schema.h"
#include "lib/timeline/task.h"

/* A kind for each table. database.c says which numbers it takes, and then which texts. */
enum rocpd_row {
	ROW_METADATA,
	ROW_STRING,
	ROW_NODE,
	ROW_PROCESS,
	ROW_THREAD,
	ROW_AGENT,
	ROW_QUEUE,
	ROW_STREAM,
	ROW_CODE_OBJECT,
	ROW_SYMBOL,
	ROW_TRACK,
	ROW_COUNTER,
	ROW_EVENT,
	ROW_ARGUMENT,
	ROW_REGION,
	ROW_SAMPLE,
	ROW_COUNTER_VALUE,
	ROW_KERNEL,
	ROW_COPY,
	ROW_KIND_COUNT
};

/* Rows wait here, since SQLite takes many in a statement much faster than one in each. */
struct rocpd_table {
	sqlite3_stmt *insert_one, *insert_batch; /* into the latest part; NULL until needed */
	int64_t last_id;
	size_t waiting, numbers_per_row, texts_per_row;
	struct buffer numbers, texts;
};

struct rocpd_database {
	sqlite3 *connection;
	struct rocpd_part *parts;
	size_t part_count;
	struct rocpd_table tables[ROW_KIND_COUNT];
	int error;
	struct failure *why;
};

/* Close it even if this fails. Both return 0, or -errno with the reason. */
int rocpd_open(struct rocpd_database *database, const struct task *task, const char *path,
	       struct failure *why);
int rocpd_close(struct rocpd_database *database);

/* Rows go to the latest part. There must be one before the database is closed. */
void rocpd_begin_part(struct rocpd_database *database, int64_t node);

/* Returns the row's id. They count from 1 through all parts, so a join needs no guid. */
int64_t rocpd_insert(struct rocpd_database *database, enum rocpd_row row, const int64_t *numbers,
		     size_t number_count, const char *const *texts, size_t text_count);

/* Chooses the id of the next row of this kind. */
static inline void rocpd_number_next(struct rocpd_database *database, enum rocpd_row row,
				     int64_t id)
{
	database->tables[row].last_id = id - 1;
}

/* Each gives rocpd_insert two arguments. */
#define LISTED(type, ...) (type[]){__VA_ARGS__}, COUNT_OF(((type[]){__VA_ARGS__}))
#define NUMBERS(...) LISTED(const int64_t, __VA_ARGS__)
#define TEXTS(...) LISTED(const char *const, __VA_ARGS__)
#define NOTHING NULL, 0
