#include "fs/daemon/ingest/totals.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/memory.h"
#include "lib/totals/checkpoint.h"

struct running_totals {
	struct summary *summary;
	char *path;
	uint64_t saved_sequence;
	bool has_new_steps;
	bool has_reported_folding;
	struct log *log;
};

struct running_totals *totals_open(const char *folder, struct log *log,
				   struct store_cursor *counted)
{
	struct running_totals *totals = must_calloc(1, sizeof(*totals));

	totals->path = must_format("%s/totals", folder);
	totals->log = log;

	const int error = checkpoint_read(totals->path, &totals->summary, counted);

	if (error)
		totals->summary = summary_new();
	if (error == -EPROTONOSUPPORT) {
		totals_close(totals);
		return NULL;
	}
	if (error && error != -ENOENT)
		log_line(log, "the saved totals cannot be read, so the events are counted again");
	totals->saved_sequence = counted->sequence;
	return totals;
}

void totals_close(struct running_totals *totals)
{
	summary_free(totals->summary);
	free(totals->path);
	free(totals);
}

static bool is_own(const void *unused, const struct block_header *header)
{
	(void)unused;
	return !(header->flags & BLOCK_IMPORTED);
}

int totals_catch_up(struct running_totals *totals, struct store *store, struct store_cursor from)
{
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	int item;

	store_snapshot(store, from.sequence, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, from);
	reader.wants = is_own;
	while ((item = store_decode_next(&reader, &decoder)) > STORE_END) {
		if (item == STORE_BLOCK)
			summary_add_block(totals->summary, &decoder);
		else if (item != STORE_SKIPPED)
			log_line(totals->log, "the tables lack %" PRIu64 " events that are %s",
				 reader.missing, store_gap_name((enum store_item)item));
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	return item;
}

void totals_save(struct running_totals *totals, struct store_cursor end)
{
	if ((end.sequence == totals->saved_sequence && !totals->has_new_steps) ||
	    checkpoint_write(totals->path, totals->summary, end))
		return;
	totals->saved_sequence = end.sequence;
	totals->has_new_steps = false;
}

/* Through the stored form, which holds no name of the other's pool. */
void totals_replace_steps(struct running_totals *totals, const struct pace *pace)
{
	SCOPED_BUFFER bytes = {0};

	pace_put(&bytes, pace);

	struct reader in = reader_of(bytes.data, bytes.size);

	pace_free(&totals->summary->pace);
	pace_merge(&totals->summary->pace, &in, 0);
	totals->has_new_steps = true;
}

uint64_t totals_saved_sequence(const struct running_totals *totals)
{
	return totals->saved_sequence;
}

void totals_report_folding(struct running_totals *totals)
{
	if (!totals->summary->comms.has_folded || totals->has_reported_folding)
		return;
	totals->has_reported_folding = true;
	log_line(
		totals->log,
		"this node's ranks have been members of communicators over %d times: `comms` folds "
		"further ones into one row, and NCCL's peers and roots in those may be -1",
		LIMIT_TABLE_ROWS);
}

struct summary *totals_summary(struct running_totals *totals)
{
	return totals->summary;
}

void totals_encode(const struct running_totals *totals, unsigned parts, struct buffer *out)
{
	summary_encode(totals->summary, parts, out);
}
