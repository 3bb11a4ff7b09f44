#include "lib/totals/recount.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "lib/totals/summary.h"

struct recount {
	const struct archive *archive;
	struct node_list *nodes;
	uint64_t bytes;	      /* of all the summaries */
	struct map summaries; /* of pointers, by origin, in the order of the records */
	struct block_decoder decoder;
};

static int recount_block(void *context, const struct block_header *header, struct buffer *block,
			 uint64_t missing, struct failure *why)
{
	struct recount *recount = context;
	const struct archive *archive = recount->archive;
	const uint64_t most_bytes = LIMIT_UNPACKED(archive->blocks_bytes);
	struct block_header unshifted = *header;

	unshifted.shift_ns = 0;
	if (missing || block_open(&recount->decoder, &unshifted, block->data + BLOCK_HEADER_BYTES))
		return 0;

	struct node_record *record = node_list_find(recount->nodes, header->origin);
	struct summary **summary = map_get(&recount->summaries, &header->origin,
					   sizeof(header->origin), sizeof(*summary));

	if (!record) {
		record = ARRAY_PUSH(recount->nodes->records, recount->nodes->count);
		record->origin = header->origin;
		record->state = NODE_ARCHIVED;
		record->alignment = header->shift_ns ? ALIGNED_BY_WALL_CLOCK : ALIGNED_AS_REFERENCE;
		*summary = summary_new();
	}
	if (!record->host[0] && recount->decoder.process_count)
		snprintf(record->host, sizeof(record->host), "%s",
			 recount->decoder.processes->host->text);
	record->shift_ns = clock_clamp(header->shift_ns);
	recount->bytes -= summary_bytes(*summary);
	(*summary)->byte_limit = most_bytes - recount->bytes;
	summary_add_block(*summary, &recount->decoder);
	recount->bytes += summary_bytes(*summary);
	if (recount->bytes > most_bytes)
		return archive_refuse_excess(archive->path, ARCHIVE_BLOCKS, archive->blocks_bytes,
					     why);
	if (recount->nodes->count > LIMIT_NODES)
		return FAIL(why, E2BIG, "a session takes at most %d nodes", LIMIT_NODES);
	return 0;
}

static int recount_totals(struct archive *archive, struct failure *why)
{
	struct recount recount = {archive, .nodes = &archive->nodes};
	const int error = archive_walk(archive, NULL, recount_block, &recount, why);

	for (size_t i = 0; i < recount.summaries.count; i++) {
		struct summary *summary = *(struct summary **)recount.summaries.values[i];

		if (!error)
			summary_encode(summary, PARTS_ALL, &archive->nodes.records[i].summary);
		summary_free(summary);
	}
	map_free(&recount.summaries);
	block_decoder_free(&recount.decoder);
	if (!error && !archive->nodes.count)
		return FAIL(why, EBADMSG, "%s is damaged: %s, and no block is whole", archive->path,
			    buffer_text(&archive->damage));
	archive_note_damage(archive, "the tables were counted again from its whole blocks");
	return error;
}

static int try_totals(const struct node_record *record, uint64_t most_bytes)
{
	const struct buffer *stored = &record->summary;
	struct summary *summary = summary_new();

	summary->byte_limit = most_bytes;

	const int error =
		stored->size ? summary_merge(summary, stored->data, stored->size, PARTS_ALL, 0) : 0;

	summary_free(summary);
	return error;
}

int recount_archive(struct archive *archive, struct failure *why)
{
	struct node_list *nodes = &archive->nodes;

	for (size_t i = 0; i < nodes->count; i++) {
		const int error =
			try_totals(&nodes->records[i], LIMIT_UNPACKED(nodes->packed_bytes));

		if (error == -E2BIG)
			return archive_refuse_excess(archive->path, ARCHIVE_NODES,
						     nodes->packed_bytes, why);
		if (!error)
			continue;
		archive_note_damage(archive, "its file `" NODE_LIST_FILE "` is corrupt");
		while (nodes->count)
			node_record_free(&nodes->records[--nodes->count]);
	}
	return nodes->count ? 0 : recount_totals(archive, why);
}
