/* The records of the other nodes: keeping them, and adding them to what this node shows. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/waits/live_codec.h"

bool nodes_are_archived(const struct nodes *nodes)
{
	return nodes->list.count && nodes->list.records->state == NODE_ARCHIVED;
}

static uint64_t bytes_of(const struct node_record *record)
{
	return record ? record->summary.size + record->live.size + record->rules.size : 0;
}

int nodes_charge(struct session *session, const struct node_record *old,
		 const struct node_record *new, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	const uint64_t before = bytes_of(old), after = bytes_of(new);

	if (after < before)
		quota_return(session->owner, QUOTA_OPEN_BYTES, before - after);
	else if (quota_take(session->owner, QUOTA_OPEN_BYTES, after - before, why))
		return -EDQUOT;
	nodes->charged += after - before;
	return 0;
}

int nodes_save(struct session *session)
{
	struct node_list *list = &session->nodes->list;
	char *path = session_file(session, NODE_LIST_FILE);
	struct buffer bytes = {0};

	list->end_sequence = session->stored_sequence;
	node_list_encode(list, &bytes);

	const int error = replace_file(AT_FDCWD, path, bytes.data, bytes.size);

	if (error)
		session_log(session, "cannot save the other nodes' totals: %s", strerror(-error));
	buffer_free(&bytes);
	free(path);
	return error;
}

/* The store says how far each node's blocks have come: the saved list may be older. */
static void find_later_blocks(struct session *session, struct node_list *list)
{
	struct store_snapshot snapshot;
	struct store_reader reader;
	uint64_t missing;

	store_snapshot(session->store, list->end_sequence, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	for (int item; (item = store_read(&reader, &missing)) > STORE_END;) {
		const struct block_header *header = &reader.header;

		if (item != STORE_BLOCK || !(header->flags & BLOCK_IMPORTED))
			continue;

		struct node_record *record = node_list_find(list, header->origin);

		if (!record && list->count < LIMIT_NODES) {
			record = ARRAY_PUSH(list->records, list->count);
			*record = (struct node_record){.origin = header->origin,
						       .state = NODE_STALE,
						       .alignment = ALIGNED_BY_WALL_CLOCK};
		}
		if (record && record->fetched < header->origin_sequence + header->event_count)
			record->fetched = header->origin_sequence + header->event_count;
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
}

static void load_list(struct session *session, struct node_list *list)
{
	char *path = session_file(session, NODE_LIST_FILE);
	struct buffer bytes = {0};
	struct failure why;
	int error = read_file(AT_FDCWD, path, LIMIT_NODE_BYTES, &bytes);

	if (!error)
		error = node_list_decode(bytes.data, bytes.size, list);
	for (size_t i = 0; !error && i < list->count; i++)
		error = nodes_charge(session, NULL, &list->records[i], &why);

	bool may_lag = error && error != -ENOENT;

	if (may_lag) {
		session_log(
			session,
			"the other nodes' totals cannot be read (%s), so the tables lack them until "
			"`cluster` or `open` is run again",
			strerror(-error));
		node_list_free(list);
	}
	for (struct node_record *record = list->records; record < list->records + list->count;
	     record++) {
		if (record->state == NODE_LINKED)
			record->state = NODE_STALE;
		may_lag |= record->state == NODE_STALE;
	}
	if (may_lag && !nodes_are_archived(session->nodes))
		find_later_blocks(session, list);
	buffer_free(&bytes);
	free(path);
}

void nodes_load(struct session *session)
{
	struct nodes *nodes = session->nodes = must_calloc(1, sizeof(*nodes));

	pthread_mutex_init(&nodes->command_lock, NULL);
	pthread_mutex_init(&nodes->lock, NULL);
	pthread_cond_init(&nodes->changed, NULL);
	load_list(session, &nodes->list);
}

void nodes_free(struct session *session)
{
	struct nodes *nodes = session->nodes;

	if (!nodes)
		return;
	quota_return(session->owner, QUOTA_OPEN_BYTES, nodes->charged);
	node_list_free(&nodes->list);
	pthread_cond_destroy(&nodes->changed);
	pthread_mutex_destroy(&nodes->lock);
	pthread_mutex_destroy(&nodes->command_lock);
	free(nodes);
}

static void log_unreadable(struct session *session, const struct node_record *record)
{
	session_log(session, "the report of node %s is damaged, and only part of it is shown",
		    record->host);
}

void nodes_add_summary(struct session *session, struct summary *summary, unsigned parts)
{
	struct nodes *nodes = session->nodes;

	nodes_refresh(session, parts & PARTS_SHARED);
	summary->row_limit = LIMIT_MERGED_ROWS;
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++) {
		const struct node_record *record = &nodes->list.records[i];

		if (record->summary.size &&
		    summary_merge(summary, record->summary.data, record->summary.size, parts,
				  record->shift_ns))
			log_unreadable(session, record);
	}
	pthread_mutex_unlock(&nodes->lock);
}

void nodes_add_live(struct session *session, struct live_state *state)
{
	struct nodes *nodes = session->nodes;

	nodes_refresh(session, PART_LIVE);
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++) {
		const struct node_record *record = &nodes->list.records[i];

		/* Old waits beside new ones could look like a deadlock. */
		if ((record->state == NODE_LINKED || record->state == NODE_ARCHIVED) &&
		    live_merge(state, record->live.data, record->live.size))
			log_unreadable(session, record);
	}
	pthread_mutex_unlock(&nodes->lock);
}

void nodes_add_rules(struct session *session, struct rule_tally *tally)
{
	struct nodes *nodes = session->nodes;

	nodes_refresh(session, 0);
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++)
		rule_tally_add(tally, &nodes->list.records[i].rules);
	pthread_mutex_unlock(&nodes->lock);
}
