/* What a fuzz target defines, and what support.c gives it. */
#pragma once

#include "lib/totals/summary.h"
#include "lib/waits/live.h"
#include "tests/unit/scratch.h"

/* Runs once, and adds the target's seeds. */
void fuzz_set_up(void);
void fuzz_one(struct reader in);

/* Saves a first input, and empties the buffer. */
void add_seed(struct buffer *seed);
void add_text_seed(const char *text);

/* These append well-formed seeds: a block as make_block takes it, and two stored forms. */
void put_made_block(struct buffer *out);
void put_made_summary(struct buffer *out);
void put_made_live_state(struct buffer *out);

/* Compresses the fuzzer's bytes into a block with right checksums. False if none can be. */
bool make_block(struct reader in, struct buffer *block);

/* Each aborts if an output is not fit to be shown. They free `text` and `summary`. */
void check_text(struct buffer *text);
void check_views(struct summary *summary);
void check_live_views(const struct live_state *state);

/* Empties the daemon of a target that runs one. */
void remove_sessions(void);
