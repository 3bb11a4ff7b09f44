#include "fs/daemon/cluster/archive.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/cluster/stacks.h"
#include "fs/daemon/cluster/state.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/stacks/reading.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/settings.h"
#include "lib/archive/archive.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/waits/live_codec.h"

/* Few of the names that rows mention are shown in any one file. */
#define QUOTING_FACTOR 4

#define PART_FRAME_BYTES MIB

static int send_frame(struct channel *channel, enum archive_file file, const struct buffer *body,
		      struct failure *why)
{
	channel_put(channel, file, 0, body->data, body->size);
	return channel_flush(channel) ? FAIL(why, EPIPE, "the caller has left") : 0;
}

/* It numbers the blocks afresh, without a gap: where the store has one, a `lost` event says so. */
static int send_blocks(struct session *session, struct channel *channel, struct node_list *list,
		       struct failure *why)
{
	struct store_snapshot snapshot;
	struct store_reader reader;
	SCOPED_BUFFER block = {0};
	int error = 0, result = 0;

	store_snapshot(session->store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	list->end_sequence = list->first_sequence += reader.cursor.sequence;
	while (!error && (result = self_next_block(session, &reader, &block)) > 0) {
		struct block_header header;

		block_header_read(block.data, &header);
		header.sequence = list->end_sequence;
		list->end_sequence += header.event_count;
		block_header_write(block.data, &header);
		error = send_frame(channel, ARCHIVE_BLOCKS, &block, why);
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	return result < 0 ? FAIL(why, -result, "cannot read the store: %s", strerror(-result))
			  : error;
}

/* In the archive, what a full store has left in the rings is lost too. Returns the whole gap. */
static uint64_t count_unstored(struct session *session, struct node_record *self)
{
	struct nodes *nodes = session->nodes;

	pthread_mutex_lock(&session->lock);
	self->untold_loss += recorder_waiting_events(session->recorder);

	uint64_t count = self->untold_loss + recorder_unstored_loss(session->recorder);

	pthread_mutex_unlock(&session->lock);
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++)
		if (nodes->list.records[i].state == NODE_LINKED)
			count += nodes->list.records[i].untold_loss;
	pthread_mutex_unlock(&nodes->lock);
	return count;
}

static int send_gap(const struct session *session, uint64_t count, struct channel *channel,
		    struct node_list *list, struct failure *why)
{
	SCOPED_BUFFER block = {0};

	store_gap_block(STORE_FULL, count, ts_now(&session->epoch), random_id(),
			++list->end_sequence, &block);
	return send_frame(channel, ARCHIVE_BLOCKS, &block, why);
}

/* The segments as they are, end to end. A writer that is ended early has the newest events. */
static int send_store_backwards(const struct store_snapshot *snapshot, struct channel *channel,
				struct failure *why)
{
	SCOPED_BUFFER frame = {0};
	uint64_t start = 0;
	int error = 0;

	for (size_t i = 0; i < snapshot->count; i++)
		start += snapshot->segments[i].size;
	for (size_t i = snapshot->count; i-- && !error;) {
		start -= snapshot->segments[i].size;
		for (uint64_t end = snapshot->segments[i].size; end && !error; frame.size = 0) {
			put_number(&frame, start + end - MIN(end, PART_FRAME_BYTES));
			error = store_copy_backwards(snapshot, i, &end, PART_FRAME_BYTES, &frame);
			error = error ? FAIL(why, -error, "cannot read the store: %s",
					     strerror(-error))
				      : send_frame(channel, ARCHIVE_BLOCKS, &frame, why);
		}
	}
	return error;
}

/* The first record has all of the session's, in that node's own time. */
static void encode_alerts(struct session *session, int64_t shift_ns, struct buffer *out)
{
	SCOPED_BUFFER encoded = {0};
	struct ledger shifted = {0};

	alerts_encode(session->alerts, ROWS_ALL, &encoded);
	ledger_merge(&shifted, &encoded, ROWS_ALL, -shift_ns);
	ledger_encode(&shifted, ROWS_ALL, out);
	ledger_free(&shifted);
}

/* `list` borrows the records, with each one's state changed to what an archive shows. */
static void encode_nodes(struct nodes *nodes, const struct node_record *self, struct node_list list,
			 enum save_scope scope, struct buffer *out)
{
	SCOPED_BUFFER alerts = {0};

	nodes_lock_awake(nodes);
	if (!nodes_are_archived(nodes))
		*ARRAY_PUSH(list.records, list.count) = *self;
	for (size_t i = 0; i < nodes->list.count; i++)
		*ARRAY_PUSH(list.records, list.count) = nodes->list.records[i];
	if (list.count) {
		encode_alerts(nodes->session, list.records->shift_ns, &alerts);
		list.records->alerts = alerts;
	}
	for (struct node_record *record = list.records; record < list.records + list.count;
	     record++) {
		if (record->state == NODE_STALE || record->state == NODE_LEFT)
			record->live.size = 0;
		if (record->state == NODE_LINKED || record->state == NODE_EXITED)
			record->state = NODE_ARCHIVED;
		/* The other parts will need their clocks. */
		if (scope == SAVE_WHOLE)
			record->clock.count = 0;
		if (scope == SAVE_TOTALS)
			record->fetched = 0;
	}
	node_list_encode(&list, out);
	pthread_mutex_unlock(&nodes->lock);
	free(list.records);
}

static void describe(struct session *session, enum save_scope scope, const struct scene *scene,
		     struct node_record *self)
{
	struct stack_set stacks = {0};

	if (!scene->stacks.size && scope == SAVE_WHOLE)
		nodes_stacks(session->nodes, NULL, NULL, &stacks);
	if (!scene->stacks.size && scope == SAVE_PART)
		stacks_read_here(session, NULL, &(struct rank_set){0}, &stacks);
	if (scope != SAVE_TOTALS)
		sampler_sync(session->sampler);
	if (scope != SAVE_PART)
		nodes_refresh(session->nodes, PARTS_SHARED | PART_LIVE);
	if (scope == SAVE_WHOLE)
		nodes_fetch_events(session->nodes, NULL);
	collector_sync(session->collector);
	self_describe(session, self, PARTS_SHARED | PART_LIVE, 0, 0);
	self->fetched = self->sequence;
	self->holds_scene = scene->live.size > 0;
	if (self->holds_scene) {
		self->live.size = 0;
		buffer_append(&self->live, scene->live.data, scene->live.size);
	}
	buffer_append(&self->stacks, scene->stacks.data, scene->stacks.size);
	self->scene_has_stacks = scene->stacks.size > 0;
	if (!self->scene_has_stacks)
		stacks_encode(&stacks, &self->stacks);
	stacks_free(&stacks);
}

int archive_send(struct session *session, int socket, enum save_scope scope,
		 const struct scene *scene, struct failure *why)
{
	struct channel channel = {.fd = socket};
	struct node_list list = {.epoch_ns = session->epoch.wall_ns};
	struct store_snapshot part = {0};
	SCOPED_BUFFER log = {0}, nodes = {0};
	struct node_record self;
	int error = 0;

	describe(session, scope, scene, &self);

	const uint64_t unstored = count_unstored(session, &self);

	if (scope == SAVE_WHOLE) {
		list.first_sequence = nodes_facts(session->nodes).trimmed;
		error = send_blocks(session, &channel, &list, why);
		if (!error && unstored)
			error = send_gap(session, unstored, &channel, &list, why);
	} else if (scope == SAVE_PART) {
		store_snapshot(session->store, 0, SIZE_MAX, &part);
		list.end_sequence = list.first_sequence = store_snapshot_start(&part).sequence;
		if (part.count)
			list.end_sequence = part.segments[part.count - 1].end_sequence;
	}
	log_read(session->log, &log);
	encode_nodes(session->nodes, &self, list, scope, &nodes);
	error = error ?: send_frame(&channel, ARCHIVE_LOG, &log, why)
			 ?: send_frame(&channel, ARCHIVE_NODES, &nodes, why)
			    ?: send_store_backwards(&part, &channel, why);
	if (scope == SAVE_PART)
		store_snapshot_free(&part);
	node_record_free(&self);
	channel_free(&channel);
	return error;
}

static int take_block(struct session *session, struct reader in, struct failure *why)
{
	struct block_header header;
	SCOPED_BUFFER block = {0};
	const int error =
		block_take(&in, &header, &block) ?: self_import_block(session, &header, &block);

	return error ? FAIL(why, -error, "cannot store the archive's events: %s", strerror(-error))
		     : 0;
}

static void take_log(struct session *session, struct reader in)
{
	while (reader_left(&in)) {
		const uint8_t *end = memchr(in.at, '\n', reader_left(&in)) ?: in.end;

		log_line(session->log, "%.*s", (int)(end - in.at), in.at);
		in.at = end + (end < in.end);
	}
}

/* What one node made of its part of a job need not hold once the others are here too. */
static void take_alerts(struct session *session, struct node_list *list)
{
	size_t tellers = 0;

	for (size_t i = 0; i < list->count; i++)
		tellers += list->records[i].alerts.size > 0;
	for (size_t i = 0; i < list->count; i++) {
		struct node_record *record = &list->records[i];

		alerts_merge(session->alerts, &record->alerts,
			     i || tellers > 1 ? ROWS_SHARED : ROWS_ALL, record->shift_ns);
		buffer_free(&record->alerts);
	}
}

/* Whether the records take no more than their file may, as tables and as the text of those. */
static bool is_modest(const struct node_list *list)
{
	const uint64_t most_bytes = LIMIT_UNPACKED(list->packed_bytes);
	struct summary *summary = summary_new();
	struct live_state live = {0};
	bool fits = true;

	summary->row_limit = LIMIT_MERGED_ROWS;
	summary->byte_limit = most_bytes;
	for (const struct node_record *record = list->records;
	     fits && record < list->records + list->count; record++) {
		live_merge(&live, record->live.data, record->live.size);
		fits = summary_merge(summary, record->summary.data, record->summary.size, PARTS_ALL,
				     0) != -E2BIG &&
		       summary->names.quoted_bytes + live.names.quoted_bytes <=
			       QUOTING_FACTOR * most_bytes;
	}
	live_free(&live);
	summary_free(summary);
	return fits;
}

static int take_nodes(struct session *session, const struct reader *body, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	struct node_list list;
	int error = node_list_decode(body->at, reader_left(body), &list);

	if (error == -EPROTONOSUPPORT)
		return FAIL(
			why, EPROTONOSUPPORT,
			"the archive's totals are from a newer gputrace than the running daemon");
	/* For a larger one, the limit on any table of all nodes comes first. */
	if (error == -E2BIG ||
	    (LIMIT_UNPACKED(list.packed_bytes) < LIMIT_MERGED_BYTES && !is_modest(&list))) {
		node_list_free(&list);
		return archive_refuse_excess("the archive", ARCHIVE_NODES, reader_left(body), why);
	}
	if (error || !list.count) {
		node_list_free(&list);
		return FAIL(why, EBADMSG, "the archive's totals cannot be read");
	}
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < list.count && !error; i++) {
		if (!i || list.records[i].state == NODE_LINKED)
			list.records[i].state = NODE_ARCHIVED;
		error = nodes_charge(nodes, NULL, &list.records[i], why);
	}
	if (!error && (nodes->head || nodes->list.count))
		error = FAIL(why, EBUSY, "`cluster` has been run on session '%s'", session->name);
	if (error) {
		node_list_free(&list);
	} else {
		take_alerts(session, &list);
		nodes->list = list;
		error = nodes_save(nodes);
		pthread_mutex_lock(&session->lock);
		session->epoch.wall_ns = list.epoch_ns;
		error = error ? error : settings_save(session->settings);
		pthread_mutex_unlock(&session->lock);
		if (error)
			failure_set(why, "cannot store the archive's totals: %s", strerror(-error));
	}
	pthread_mutex_unlock(&nodes->lock);
	return error;
}

static int take_frames(struct session *session, int socket, struct failure *why)
{
	struct channel channel = {.fd = socket};
	struct frame frame = {0};
	int error = 0;

	while (!error && frame.kind != ARCHIVE_NODES) {
		if (channel_get(&channel, &frame) <= 0)
			error = FAIL(why, EPIPE, "the archive did not come whole");
		else if (frame.kind == ARCHIVE_BLOCKS)
			error = take_block(session, frame.body, why);
		else if (frame.kind == ARCHIVE_LOG &&
			 reader_left(&frame.body) <= 4 * LIMIT_LOG_BYTES)
			take_log(session, frame.body);
		else if (frame.kind == ARCHIVE_NODES)
			error = take_nodes(session, &frame.body, why);
	}
	channel_free(&channel);
	return error;
}

int archive_receive(struct session *session, int socket, struct failure *why)
{
	pthread_mutex_lock(&session->lock);

	/* Anyone who knew its name may have used it since it was made. */
	const bool is_used = recorder_progress(session->recorder)->sequence != 0;

	/* Not by `exit`, whose event the saved session never had. */
	if (!is_used) {
		settings_set_state(session->settings, SESSION_EXITED, 0);
		settings_save(session->settings);
	}
	pthread_mutex_unlock(&session->lock);
	if (is_used)
		return FAIL(why, EEXIST, "session '%s' exists already", session->name);

	quota_await(access_get(session->access).owner, QUOTA_OPENINGS);

	const int error = take_frames(session, socket, why);

	quota_return(access_get(session->access).owner, QUOTA_OPENINGS, 1);
	if (!error)
		control_exit(session);
	return error;
}
