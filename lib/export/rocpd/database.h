/* A new rocpd database, and adding rows to it. The first error sticks. */
#pragma once

#include <sqlite3.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/timeline/task.h"

/* A kind for each table. database.c says which numbers it takes, and then which text. */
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
	ROW_REGION,
	ROW_SAMPLE,
	ROW_COUNTER_VALUE,
	ROW_KERNEL,
	ROW_COPY,
	ROW_KIND_COUNT
};

/* Rows wait here, since SQLite takes many in a statement much faster than one in each. */
struct rocpd_table {
	sqlite3_stmt *insert_one, *insert_batch;
	int64_t row_count;
	size_t waiting, numbers_per_row;
	struct buffer numbers, texts;
};

struct rocpd_database {
	sqlite3 *connection;
	struct rocpd_table tables[ROW_KIND_COUNT];
	int error;
	struct failure *why;
};

/* Close it even if this fails. Both return 0, or -errno with the reason. */
int rocpd_open(struct rocpd_database *database, const struct task *task, const char *path,
	       struct failure *why);
int rocpd_close(struct rocpd_database *database);

/* Returns the row's id; they count from 1. `text` is NULL for a kind of row that takes none. */
int64_t rocpd_insert(struct rocpd_database *database, enum rocpd_row row, const char *text,
		     const int64_t *numbers, size_t count);

/* Gives rocpd_insert its last two arguments. */
#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
