#include "fs/daemon/cluster/self.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "lib/text/units.h"
#include "lib/waits/live_codec.h"

#define ANSWER_BYTES (2 * MIB)
#define MEMBERSHIP_NS (30 * NS_PER_S)

unsigned self_describe(struct session *session, struct node_record *record, unsigned parts,
		       uint64_t sequence, unsigned held)
{
	*record = (struct node_record){.origin = session->origin};
	snprintf(record->host, sizeof(record->host), "%s", this_daemon.host);
	if (parts & PART_LIVE) {
		struct live_state live = {0};

		collector_live(session->collector, &live);
		live_encode(&live, &record->live);
		live_free(&live);
		alerts_encode(session->alerts, ROWS_SHARED, &record->alerts);
	}
	collector_lock_drained(session->collector);
	record->session_state = settings_values(session->settings)->state;
	record->is_full = recorder_progress(session->recorder)->full_error != 0;
	record->untold_loss = recorder_unrecorded_loss(session->recorder);
	record->apis_seen = settings_values(session->settings)->apis_seen;
	record->epoch_monotonic_ns = session->epoch.monotonic_ns;
	record->sequence = recorder_progress(session->recorder)->sequence;
	/* While the store is full, the totals change though its end does not. */
	if (sequence == record->sequence && !record->is_full)
		parts &= ~held;
	processes_encode_rules(session->processes, &record->rules);
	totals_copy_and_unlock(session->totals, parts & PARTS_SHARED, ALL_RANKS, &record->summary);
	return parts;
}

void self_note_head(struct nodes *nodes)
{
	nodes->member_until_ns = monotonic_ns() + MEMBERSHIP_NS;
}

void self_put_date(struct buffer *out)
{
	buffer_printf(out, "#%" PRId64 "\n", clock_ns(CLOCK_REALTIME));
}

void self_format_setup(struct session *session, struct buffer *out)
{
	const struct setting_values *values = settings_values(session->settings);

	pthread_mutex_lock(&session->lock);
	self_put_date(out);
	settings_format(session->settings, out);
	buffer_puts(out, SETUP_RULES);
	for (size_t i = 0; i < rules_count(session->rules); i++) {
		format_rule_command(out, rules_at(session->rules, i));
		buffer_putc(out, '\n');
	}
	buffer_puts(out, SETUP_STATE);

	const int64_t left_ns = values->stop_at_ns - ts_now(&session->epoch);

	if (values->state == SESSION_EXITED)
		buffer_puts(out, "exit\n");
	else if (values->state == SESSION_RECORDING && !values->stop_at_ns)
		buffer_puts(out, "start\n");
	else if (values->state == SESSION_RECORDING && left_ns > 0)
		buffer_printf(out, "start for %s\n", exact_duration(left_ns).text);
	else if (values->state != SESSION_READY)
		buffer_puts(out, "stop\n");
	/* A `sample` that came after the last `stop` holds. */
	if (values->state == SESSION_STOPPED && values->sampling.rate &&
	    !values->sampling.is_paused)
		settings_format_sampling(session->settings, out);
	pthread_mutex_unlock(&session->lock);
}

int self_next_block(const struct session *session, struct store_reader *reader, struct buffer *out)
{
	const int64_t after_ns = clock_clamp(reader->header.last_ns + reader->header.shift_ns);
	uint64_t missing;
	const int item = store_read(reader, &missing);

	if (item <= STORE_END)
		return item;
	if (item != STORE_BLOCK) {
		store_gap_block((enum store_item)item, missing, after_ns, session->origin,
				reader->cursor.sequence, out);
		return 1;
	}
	out->size = 0;
	block_header_write(buffer_reserve(out, BLOCK_HEADER_BYTES), &reader->header);
	out->size = BLOCK_HEADER_BYTES;
	buffer_append(out, reader->payload.data, reader->payload.size);
	return 1;
}

int self_import_block(struct session *session, struct block_header *header, struct buffer *block)
{
	header->flags |= BLOCK_IMPORTED;
	block_header_write(block->data, header);
	pthread_mutex_lock(&session->lock);
	const int error = recorder_import(session->recorder, block);
	pthread_mutex_unlock(&session->lock);
	return error;
}

/* Blocks that this node has from others are theirs to send. */
static int gather_blocks(struct session *session, struct store_reader *reader, struct buffer *out)
{
	SCOPED_BUFFER block = {0};
	struct block_header header;
	int result = 1;

	while (out->size < ANSWER_BYTES && (result = self_next_block(session, reader, &block)) > 0)
		if (!block_header_read(block.data, &header) && !(header.flags & BLOCK_IMPORTED))
			buffer_append(out, block.data, block.size);
	return result < 0 ? result : 0;
}

int self_put_blocks(struct nodes *nodes, uint64_t from, struct buffer *answer)
{
	struct session *session = nodes->session;
	SCOPED_BUFFER blocks = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;

	collector_sync(session->collector);
	put_number(answer, recorder_progress(session->recorder)->sequence);
	store_snapshot(session->store, from, SIZE_MAX, &snapshot);
	pthread_mutex_lock(&nodes->lock);
	store_reader_open(&reader, &snapshot,
			  nodes->served.sequence == from ? nodes->served
							 : (struct store_cursor){.sequence = from});
	pthread_mutex_unlock(&nodes->lock);

	const int error = gather_blocks(session, &reader, &blocks);

	pthread_mutex_lock(&nodes->lock);
	nodes->served = reader.cursor;
	pthread_mutex_unlock(&nodes->lock);
	put_number(answer, reader.cursor.sequence);
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	buffer_append(answer, blocks.data, blocks.size);
	return error;
}
