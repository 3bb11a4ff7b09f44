/* A new OTF2 archive, with its strings and markers. The first error sticks. */
#pragma once

#include <otf2/otf2.h>
#include <setjmp.h>

#include "lib/timeline/timeline.h"

enum noted {
	NOTED_COMMAND,
	NOTED_FAULT,
	NOTED_DEATH,
	NOTED_LOSS,
	NOTED_ALERT,
	NOTED_COUNT
};

struct otf2_archive {
	OTF2_Archive *handle;
	/* OTF2 wants a definition before any other that refers to it, and numbered from 0 in order.
	 */
	OTF2_GlobalDefWriter *definitions;
	OTF2_MarkerWriter *markers;
	struct task *task;
	struct map strings;	  /* of OTF2_StringRef, by text */
	OTF2_StringRef *of_names; /* by a name's index: 1 more, or 0 */
	int64_t last_ns;	  /* nothing in it is later */
	int error;
	/*
	 * OTF2 3.0 frees a file's buffer when a write fails, and again when the file is closed. So
	 * it is abandoned, with its memory, after any failure but that of closing the file itself.
	 */
	bool is_closing, is_abandoned;
	jmp_buf escape; /* while it is closing: the way out between the last write and that close */
	const char *path;
	struct failure *why;
};

/* Close it even if this fails, in the same thread. It must not be moved. Both return 0 or -errno.
 */
int otf2_open(struct otf2_archive *archive, const struct timeline *timeline, const char *path,
	      struct failure *why);
int otf2_close(struct otf2_archive *archive);

void otf2_close_events(struct otf2_archive *archive, OTF2_EvtWriter *writer);

/* Notes that a call has failed, unless the library has said why. */
void otf2_check(struct otf2_archive *archive, OTF2_ErrorCode code);

/* Writes a global definition, as in DEFINE(archive, String, 0, "a"). */
#define DEFINE(archive, what, ...)                                                \
	((archive)->error ? (void)0                                               \
			  : otf2_check(archive, OTF2_GlobalDefWriter_Write##what( \
							(archive)->definitions, __VA_ARGS__)))

OTF2_StringRef otf2_string(struct otf2_archive *archive, const char *text);
OTF2_StringRef otf2_name(struct otf2_archive *archive,
			 const struct name *name); /* the timeline's */

void otf2_mark(struct otf2_archive *archive, enum noted marker, int64_t ts, const char *text);
