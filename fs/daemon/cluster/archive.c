/* The daemon's part of `save` and `open`. It sees frames on the socket, never the user's files. */
#include <errno.h>
#include <string.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/control/control.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/socket/node_requests.h"
#include "lib/archive/archive.h"
#include "lib/base/memory.h"

static int send_frame(struct request *request, struct channel *channel, enum archive_file file,
		      const struct buffer *body)
{
	channel_put(channel, file, 0, body->size ? body->data : "", body->size);
	return channel_flush(channel) ? FAIL(&request->why, EPIPE, "the caller has left") : 0;
}

/* It numbers the blocks afresh, without a gap: where the store has one, a `lost` event says so. */
static int send_blocks(struct request *request, struct channel *channel, struct node_list *list)
{
	struct session *session = request->session;
	struct store_snapshot snapshot;
	struct store_reader reader;
	struct buffer block = {0};
	int error = 0, result = 0;

	store_snapshot(session->store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	list->end_sequence = list->first_sequence += reader.cursor.sequence;
	while (!error && (result = nodes_next_block(session, &reader, &block)) > 0) {
		struct block_header header;

		block_header_read(block.data, &header);
		header.sequence = list->end_sequence;
		list->end_sequence += header.event_count;
		block_header_write(block.data, &header);
		error = send_frame(request, channel, ARCHIVE_BLOCKS, &block);
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	buffer_free(&block);
	return result < 0 ? FAIL(&request->why, -result, "cannot read the store: %s",
				 strerror(-result))
			  : error;
}

/* The records stay the session's. */
static void encode_nodes(struct session *session, const struct node_record *self,
			 struct node_list list, struct buffer *out)
{
	struct nodes *nodes = session->nodes;

	pthread_mutex_lock(&nodes->lock);
	if (!nodes_are_archived(nodes))
		*ARRAY_PUSH(list.records, list.count) = *self;
	for (size_t i = 0; i < nodes->list.count; i++)
		*ARRAY_PUSH(list.records, list.count) = nodes->list.records[i];
	for (struct node_record *record = list.records; record < list.records + list.count;
	     record++) {
		if (record->state != NODE_LINKED && record->state != NODE_ARCHIVED)
			record->live.size = 0;
		if (record->state == NODE_LINKED || record->state == NODE_EXITED)
			record->state = NODE_ARCHIVED;
		record->clock.count = 0;
	}
	node_list_encode(&list, out);
	pthread_mutex_unlock(&nodes->lock);
	free(list.records);
}

int serve_save(struct request *request)
{
	struct session *session = request->session;
	struct channel channel = {.fd = request->socket};
	struct node_list list = {0};
	struct buffer log = {0}, nodes = {0};
	struct node_record self;
	int error = session_check(session, &request->caller, RIGHT_READ, &request->why);

	if (error)
		return error;
	nodes_refresh(session, PARTS_SHARED | PART_LIVE);
	nodes_fetch_events(session);
	nodes_describe_self(session, &self, PARTS_SHARED | PART_LIVE, 0, 0);
	self.fetched = self.sequence;
	list.first_sequence = nodes_facts(session).trimmed;
	session_lock(session);
	list.epoch_ns = session->epoch_ns;
	session_unlock(session);
	error = send_blocks(request, &channel, &list);
	session_read_log(session, &log);
	encode_nodes(session, &self, list, &nodes);
	if (!error)
		error = send_frame(request, &channel, ARCHIVE_LOG, &log);
	if (!error)
		error = send_frame(request, &channel, ARCHIVE_NODES, &nodes);
	node_record_free(&self);
	buffer_free(&log);
	buffer_free(&nodes);
	channel_free(&channel);
	return error;
}

static int take_block(struct session *session, const struct reader *body, struct failure *why)
{
	struct block_header header;
	struct reader in = *body;
	struct buffer block = {0};
	int error = block_take(&in, &header, &block);

	if (!error) {
		header.flags |= BLOCK_IMPORTED;
		block_header_write(block.data, &header);
		session_lock(session);
		error = recorder_import(session, &block);
		session_unlock(session);
	}
	buffer_free(&block);
	return error ? FAIL(why, -error, "cannot store the archive's events: %s", strerror(-error))
		     : 0;
}

static void take_log(struct session *session, struct reader in)
{
	while (reader_left(&in)) {
		const uint8_t *end = memchr(in.at, '\n', reader_left(&in)) ?: in.end;

		session_log(session, "%.*s", (int)(end - in.at), in.at);
		in.at = end + (end < in.end);
	}
}

static int take_nodes(struct session *session, const struct reader *body, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	struct node_list list;
	int error = node_list_decode(body->at, reader_left(body), &list);

	if (error || !list.count) {
		node_list_free(&list);
		return FAIL(why, EBADMSG, "the archive's totals cannot be read");
	}
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < list.count && !error; i++) {
		if (!i || list.records[i].state == NODE_LINKED)
			list.records[i].state = NODE_ARCHIVED;
		error = nodes_charge(session, NULL, &list.records[i], why);
	}
	if (!error && (nodes->link || nodes->list.count))
		error = FAIL(why, EBUSY, "`cluster` has been run on session '%s'", session->name);
	if (error) {
		node_list_free(&list);
	} else {
		nodes->list = list;
		error = nodes_save(session);
		session_lock(session);
		session->epoch_ns = list.epoch_ns;
		error = error ? error : settings_save(session);
		session_unlock(session);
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
			error = take_block(session, &frame.body, why);
		else if (frame.kind == ARCHIVE_LOG &&
			 reader_left(&frame.body) <= 4 * LIMIT_LOG_BYTES)
			take_log(session, frame.body);
		else if (frame.kind == ARCHIVE_NODES)
			error = take_nodes(session, &frame.body, why);
	}
	channel_free(&channel);
	return error;
}

int serve_open(struct request *request)
{
	struct session *session;
	struct failure ignored;
	int error =
		registry_create(&session, request->session_name, &request->caller, &request->why);

	if (error == -EEXIST)
		return FAIL(&request->why, EEXIST, "%s: choose another name with -s, or remove it",
			    request->why.text);
	if (error)
		return error;
	/* Not by `exit`, whose event the saved session never had. */
	session_lock(session);
	session->state = SESSION_EXITED;
	settings_save(session);
	session_unlock(session);
	error = take_frames(session, request->socket, &request->why);
	if (error)
		registry_remove(session, &request->caller, &ignored);
	else
		control_exit(session);
	session_release(session);
	return error;
}
