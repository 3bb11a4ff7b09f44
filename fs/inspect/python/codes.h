/*
 * The code objects that frames run, by their addresses. Python frees them and uses their addresses
 * again, and those of their names too. So each use compares all that was read with what is there.
 */
#pragma once

#include "fs/inspect/python/chain.h"
#include "lib/base/map.h"

/* A zeroed one is empty. */
struct codes {
	struct map by_address; /* of struct code */
	struct map texts;      /* only the keys matter */
	size_t text_bytes, code_bytes;
	uint64_t round;
	struct batch batch;
};

struct code_place {
	const char *function, *file; /* NULL for a frame that Python's tracebacks leave out too */
	int32_t line;
	bool is_own;
};

/* Reads the chain's code objects that are new or have changed. Returns whether there were any. */
bool codes_load(struct codes *codes, const struct interpreter *interpreter,
		const struct chain *chain);

/* Forgets those of them that have changed. */
void codes_check(struct codes *codes, const struct interpreter *interpreter,
		 const struct chain *chain);

/* False if the frame's code is not loaded, or has no such instruction. */
bool codes_place(struct codes *codes, const struct chain_frame *frame, struct code_place *place);

void codes_free(struct codes *codes);
