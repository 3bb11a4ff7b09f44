#pragma once

#include "lib/archive/archive.h"
#include "lib/store/sealed.h"
#include "tests/fuzz/fuzz.h"

#define NODE_LIST_MAGIC "GTND"

/* Appends a list of one node, as counted bytes without the checksum. */
static inline void put_made_node_list(struct buffer *out)
{
	struct node_record record = {.host = "node0", .state = NODE_ARCHIVED};
	struct buffer file = {0}, raw = {0};

	put_made_summary(&record.summary);
	put_made_live_state(&record.live);
	node_list_encode(&(struct node_list){.records = &record, .count = 1}, &file);
	REQUIRE(!sealed_unpack(NODE_LIST_MAGIC, file.data, file.size, SIZE_MAX, &raw));
	put_bytes(out, raw.data, raw.size);
	node_record_free(&record);
	buffer_free(&file);
	buffer_free(&raw);
}

/* Appends the fuzzer's bytes to a file of that kind, with right checksums. */
static inline void add_archive_part(struct buffer *file, unsigned kind, struct reader part)
{
	static struct buffer block;
	struct buffer raw = {(char *)part.at, reader_left(&part), 0};

	if (kind == ARCHIVE_BLOCKS && make_block(part, &block))
		raw = block;
	if (kind == ARCHIVE_NODES)
		sealed_pack(NODE_LIST_MAGIC, &raw, file);
	else
		buffer_append(file, raw.data, raw.size);
}
