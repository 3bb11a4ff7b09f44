/*
 * Turns a session's places into sites. A thread of its own puts each to `gputrace-inspect` once,
 * whatever the number of ranks. The caller holds the session's lock.
 */
#pragma once

#include "fs/daemon/ingest/sites/subject.h"
#include "fs/daemon/session/log.h"
#include "lib/base/buffer.h"

struct symbolizer;
struct question;

struct answer {
	uint32_t depth;
	struct buffer words; /* as in lib/client/sites.h, without the line for the log */
};

struct symbolizer *symbolizer_new(struct log *log);

/* It never waits for the thread. */
void symbolizer_free(struct symbolizer *symbolizer);

/* No process is left, and no question is held. Returns the symbolizer to use from now on. */
struct symbolizer *symbolizer_rest(struct symbolizer *symbolizer);

/* The eventfd to wake when all has been answered, or -1. */
void symbolizer_wake_by(struct symbolizer *symbolizer, int wake_fd);

/* `frames` are a question's words. NULL past the limits. */
struct question *symbolizer_ask(struct symbolizer *symbolizer, struct subject *subject,
				const struct buffer *frames);

/* NULL if it does not come within that time. If the program fails, the guess is the answer. */
const struct answer *symbolizer_answer(struct symbolizer *symbolizer,
				       const struct question *question, int64_t patience_ns);

/* What the files' names alone tell: LIBRARY+0xOFFSET. */
const struct answer *symbolizer_guess(const struct question *question);

/* Whether a question has been open for so long that no answer is worth waiting for. */
bool symbolizer_is_late(struct symbolizer *symbolizer);

/* About how much memory its questions and answers take. */
size_t symbolizer_bytes(struct symbolizer *symbolizer);
