/* A saved session: a folder of four files. docs/store.md gives the format. */
#pragma once

#include "lib/archive/node_record.h"
#include "lib/base/map.h"
#include "lib/store/store.h"

#define ARCHIVE_VERSION STORE_VERSION
#define ARCHIVE_MARK "gputrace-archive"
/* Keys of the manifest, whose value is 1. */
#define MANIFEST_IN_PARTS "in_parts"
#define MANIFEST_UNFINISHED "unfinished"

/* These are also the kinds of frame in which `save` and `open` pass the files. */
enum archive_file {
	ARCHIVE_BLOCKS, /* a frame for each block */
	ARCHIVE_LOG,
	ARCHIVE_NODES, /* the last frame */
	ARCHIVE_MANIFEST,
	ARCHIVE_FILE_COUNT
};
extern const char *const archive_file_names[ARCHIVE_FILE_COUNT];

/* What a job's head or node saves. Each has the scene of a hang that has not ended, if any. */
enum save_scope {
	SAVE_WHOLE,  /* as `save`: all nodes, with their events */
	SAVE_TOTALS, /* all nodes, with no events */
	/* This node's store, after the rest and from its end: each frame starts with its offset. */
	SAVE_PART,
	SAVE_SCOPE_COUNT
};

struct archive {
	char *path;
	struct node_list nodes; /* the first is the node that saved it */
	uint64_t blocks_bytes;
	struct buffer log;
	struct buffer damage; /* what is wrong with it, or empty */
	/* See parts.h. */
	bool is_in_parts;   /* it is one, or leaves its events to them */
	bool is_unfinished; /* its writer was ended before the oldest events */
	struct archive *parts;
	size_t part_count;
	struct buffer absences; /* a line for each part that is missing */
	uint64_t absent_events; /* those that such parts are known to have had */
	uint64_t trimmed_in_parts;
	uint64_t unread_events; /* of its own `blocks`, in the latest walk */
	/* How it lies on the timeline of several; see archives_align. */
	enum alignment alignment;
	int64_t shift_ns, error_ns;
};

/*
 * Returns 0 if anything can be read, or -errno with the reason. Close it either way. If `nodes` is
 * lost its list is empty, and recount_archive must rebuild it.
 */
int archive_open(struct archive *archive, const char *path, struct failure *why);
void archive_close(struct archive *archive);
void archive_note_damage(struct archive *archive, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For a file that unpacks to more than LIMIT_UNPACKED. Returns -E2BIG. */
int archive_refuse_excess(const char *archive, enum archive_file file, uint64_t packed_bytes,
			  struct failure *why);

void archive_format_manifest(struct buffer *out, const char *session,
			     const struct node_list *nodes);

/*
 * Gets each whole block, header and all. Where `missing` events cannot be read, it gets a block of
 * one `lost` event instead. Returns 0, or -errno with the reason.
 */
typedef int archive_visit_fn(void *context, const struct block_header *header, struct buffer *block,
			     uint64_t missing, struct failure *why);

/*
 * It goes on through the parts. `seen` may be NULL. Otherwise it collects the blocks, and those
 * already in it are passed over.
 */
int archive_walk(struct archive *archive, struct map *seen, archive_visit_fn *visit, void *context,
		 struct failure *why);

/* Sets each one's shift, error and alignment against the first. Returns 0 or -errno. */
int archives_align(struct archive *archives, size_t count, struct failure *why);
