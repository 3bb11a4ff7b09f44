/* Names in stored forms: the text comes once, after a 0, and from then on its number, from 1. */
#pragma once

#include "lib/base/varint.h"
#include "lib/store/name_pool.h"

/* The caller frees `numbers`. */
struct name_writer {
	uint32_t *numbers; /* by pool index */
	uint32_t count;
};

/* The caller sets `pool`, and frees `names`. */
struct name_reader {
	struct name_pool *pool;
	const struct name **names;
	size_t count;
};

struct name_writer name_writer_for(const struct name_pool *pool);
void put_name(struct buffer *out, struct name_writer *names, const struct name *name);
const struct name *get_name(struct reader *in, struct name_reader *names);

/* From -1, the daemon's. */
void put_rank(struct buffer *out, int32_t rank);
int32_t get_rank(struct reader *in);

void put_process_info(struct buffer *out, struct name_writer *names,
		      const struct process_info *info);
struct process_info get_process_info(struct reader *in, struct name_reader *names);
