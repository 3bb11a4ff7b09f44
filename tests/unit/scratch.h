/* A folder of this process's own, and a store in it. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/jsonl/json.h"

#define REQUIRE(condition)                                                                      \
	((condition) ? (void)0                                                                  \
		     : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), \
			abort()))

static inline void remove_scratch(int status, void *folder)
{
	(void)status;
	remove_tree(AT_FDCWD, folder);
}

/* It goes when the process exits. */
static inline char *scratch_folder(void)
{
	static char *folder;

	if (!folder) {
		folder = must_format("%s/gputrace-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
		REQUIRE(mkdtemp(folder));
		on_exit(remove_scratch, folder);
	}
	return folder;
}

static inline void empty_scratch(void)
{
	remove_tree(AT_FDCWD, scratch_folder());
	REQUIRE(!make_folders(scratch_folder(), 0700));
}

static inline void keep_report(void *reports, const char *text)
{
	if (reports)
		buffer_puts(reports, text);
}

/* Its reports of damage go to `reports`, which may be NULL. */
static inline struct store *open_scratch_store(struct store_cursor known_end,
					       struct buffer *reports)
{
	struct store *store = NULL;
	struct failure why;

	REQUIRE(!store_open(&store, scratch_folder(), &known_end, keep_report, reports, &why));
	return store;
}

/* The whole store as JSON Lines, made in steps of about `step` bytes. The caller frees it. */
static inline struct buffer store_as_json(struct store *store, size_t step)
{
	struct json_writer writer = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	struct buffer text = {0};
	int result;

	store_snapshot(store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	while ((result = json_write(&writer, &reader, text.size + step, &text)) > 0)
		continue;
	REQUIRE(!result);
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	json_writer_free(&writer);
	buffer_text(&text);
	return text;
}
