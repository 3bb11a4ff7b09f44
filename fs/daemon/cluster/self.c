/* A node's answers to a head. It keeps nothing for the head: its own store is the truth. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/files/status.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/socket/node_requests.h"
#include "lib/waits/live_codec.h"

#define BATCH_BYTES (2 * MIB)

int nodes_open_own(struct request *request)
{
	struct session *session;
	const int error = registry_open_or_create(&session, request->session_name, &request->caller,
						  &request->why);

	if (error)
		return error;
	request->session = session;
	return session_check(session, &request->caller, RIGHT_OWN, &request->why);
}

static uint64_t number_at(const struct request *request, size_t index)
{
	return strtoull(request->arguments[index], NULL, 10);
}

int nodes_check_origin(struct request *request, enum right right)
{
	if (number_at(request, 0) && number_at(request, 0) != request->session->origin)
		return FAIL(&request->why, ESTALE,
			    "its session has been replaced by a new one: run `cluster` again");
	return session_check(request->session, &request->caller, right, &request->why);
}

unsigned nodes_describe_self(struct session *session, struct node_record *record, unsigned parts,
			     uint64_t sequence, unsigned held)
{
	*record = (struct node_record){.origin = session->origin};
	snprintf(record->host, sizeof(record->host), "%s", this_daemon.host);
	if (parts & PART_LIVE) {
		struct live_state live = {0};

		session_live(session, &live);
		live_encode(&live, &record->live);
		live_free(&live);
	}
	collector_await_rejoins(session);
	session_lock(session);
	collector_drain(session);
	record->session_state = session->state;
	record->is_full = session->recorder.full_error != 0;
	record->untold_loss = status_untold_loss(session);
	record->apis_seen = session->apis_seen;
	record->epoch_monotonic_ns = session->epoch_monotonic_ns;
	record->sequence = session->stored_sequence;
	/* The totals of a full store move on without it. */
	if (sequence == record->sequence && !record->is_full)
		parts &= ~held;
	summary_encode(session->summary, parts & PARTS_SHARED, &record->summary);
	rules_encode(session, &record->rules);
	session_unlock(session);
	return parts;
}

static int send_record(struct request *request, struct buffer *answer, struct node_record *record)
{
	node_record_put(answer, record);
	node_record_free(record);
	return request_send_and_free(request, answer);
}

int serve_node_hello(struct request *request)
{
	struct buffer answer = {0};
	struct node_record record;
	const int error = nodes_open_own(request);

	if (error)
		return error;
	nodes_describe_self(request->session, &record, 0, 0, 0);
	put_signed(&answer, record.epoch_monotonic_ns + clock_gap_ns());
	return send_record(request, &answer, &record);
}

int serve_node_report(struct request *request)
{
	struct buffer answer = {0};
	struct node_record record;
	const int error = nodes_check_origin(request, RIGHT_READ);

	if (error)
		return error;
	put_number(&answer,
		   nodes_describe_self(request->session, &record, (unsigned)number_at(request, 1),
				       number_at(request, 2), (unsigned)number_at(request, 3)));
	return send_record(request, &answer, &record);
}

int nodes_next_block(const struct session *session, struct store_reader *reader, struct buffer *out)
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

/* Blocks that this node has from others are theirs to send. */
static int gather_blocks(struct session *session, struct store_reader *reader, struct buffer *out)
{
	struct buffer block = {0};
	struct block_header header;
	int result = 1;

	while (out->size < BATCH_BYTES && (result = nodes_next_block(session, reader, &block)) > 0)
		if (!block_header_read(block.data, &header) && !(header.flags & BLOCK_IMPORTED))
			buffer_append(out, block.data, block.size);
	buffer_free(&block);
	return result < 0 ? result : 0;
}

/* The answer is where the store ends, where to go on from, and the blocks. */
int serve_node_blocks(struct request *request)
{
	struct session *session = request->session;
	struct nodes *nodes = session->nodes;
	const uint64_t from = number_at(request, 1);
	struct buffer answer = {0}, blocks = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	int error = nodes_check_origin(request, RIGHT_OWN);

	if (error)
		return error;
	session_sync(session);
	put_number(&answer, session->stored_sequence);
	store_snapshot(session->store, from, SIZE_MAX, &snapshot);
	pthread_mutex_lock(&nodes->lock);
	store_reader_open(&reader, &snapshot,
			  nodes->served.sequence == from ? nodes->served
							 : (struct store_cursor){.sequence = from});
	pthread_mutex_unlock(&nodes->lock);
	error = gather_blocks(session, &reader, &blocks);
	pthread_mutex_lock(&nodes->lock);
	nodes->served = reader.cursor;
	pthread_mutex_unlock(&nodes->lock);
	put_number(&answer, reader.cursor.sequence);
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	if (blocks.size)
		buffer_append(&answer, blocks.data, blocks.size);
	buffer_free(&blocks);
	if (!error)
		return request_send_and_free(request, &answer);
	buffer_free(&answer);
	return FAIL(&request->why, EIO, "cannot read its store: %s", strerror(-error));
}
