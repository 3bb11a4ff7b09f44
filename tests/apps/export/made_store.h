/* A store of made-up events, to export without a daemon. A failure here ends the program. */
#pragma once

#include "lib/export/export.h"
#include "lib/store/block_encode.h"
#include "lib/store/name_pool.h"

#define MADE_EPOCH_NS INT64_C(1700000000123456789)

struct made_store {
	struct store *store;
	struct name_pool names;
	struct block_encoder encoder;
	struct buffer block;
};

/* Opens the store in `folder`, which it makes if need be. */
void made_store_open(struct made_store *made, const char *folder);
void made_store_add(struct made_store *made, const struct event *event);
void made_store_end_block(struct made_store *made);
void made_store_close(struct made_store *made);

/* Carries out an `export` line of `ctl`. `task` gives the folder, and perhaps `progress`. */
void made_store_export(struct made_store *made, const char *line, struct task task);
