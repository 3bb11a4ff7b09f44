#include "fs/daemon/cluster/nodes.h"

#include <errno.h>
#include <string.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"
#include "lib/totals/rule_tally.h"
#include "lib/waits/live_codec.h"

/* The store says how far each node's blocks have come: the saved list may be older. */
static void find_later_blocks(struct store *store, struct node_list *list)
{
	struct store_snapshot snapshot;
	struct store_reader reader;
	uint64_t missing;

	store_snapshot(store, list->end_sequence, SIZE_MAX, &snapshot);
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

/* Returns false if a later release wrote it. */
static bool load_list(struct nodes *nodes, struct node_list *list)
{
	struct failure why;
	int error = nodes_read_file(nodes, list);

	for (size_t i = 0; !error && i < list->count; i++)
		error = nodes_charge(nodes, NULL, &list->records[i], &why);

	bool may_lag = error && error != -ENOENT && error != -EPROTONOSUPPORT;

	if (may_lag) {
		log_line(
			nodes->session->log,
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
	if (may_lag && !nodes_are_archived(nodes))
		find_later_blocks(nodes->session->store, list);
	nodes_leave_in_file(nodes);
	return error != -EPROTONOSUPPORT;
}

static void load_roster(void *nodes, struct roster *roster)
{
	struct summary *summary = nodes_summary(nodes, PART_ROSTER);

	*roster = summary->comms.roster;
	summary->comms.roster = (struct roster){0};
	summary_free(summary);
}

struct nodes *nodes_load(struct session *session)
{
	struct nodes *nodes = must_calloc(1, sizeof(*nodes));

	nodes->session = session;
	session->roster = (struct roster_source){load_roster, nodes};
	pthread_mutex_init(&nodes->launch_lock, NULL);
	pthread_mutex_init(&nodes->order_lock, NULL);
	pthread_mutex_init(&nodes->lock, NULL);
	pthread_cond_init(&nodes->changed, NULL);
	if (load_list(nodes, &nodes->list))
		return nodes;
	nodes_free(nodes);
	return NULL;
}

void nodes_free(struct nodes *nodes)
{
	quota_return(access_get(nodes->session->access).owner, QUOTA_OPEN_BYTES, nodes->charged);
	node_list_free(&nodes->list);
	pthread_cond_destroy(&nodes->changed);
	pthread_mutex_destroy(&nodes->lock);
	pthread_mutex_destroy(&nodes->order_lock);
	pthread_mutex_destroy(&nodes->launch_lock);
	free(nodes);
}

static int ask_all(struct nodes *nodes, enum ask ask, unsigned parts, const struct caller *caller)
{
	pthread_mutex_lock(&nodes->lock);
	const bool is_cut_short =
		nodes_running_head(nodes) &&
		!head_await(nodes, ask, head_want(nodes->head, ask, parts), caller);
	pthread_mutex_unlock(&nodes->lock);
	return is_cut_short && caller_has_left(caller, 0) ? -ECANCELED : 0;
}

void nodes_refresh(struct nodes *nodes, unsigned parts)
{
	ask_all(nodes, ASK_RECORD, parts, NULL);
}

int nodes_fetch_events(struct nodes *nodes, const struct caller *caller)
{
	collector_sync(nodes->session->collector);
	return ask_all(nodes, ASK_BLOCKS, 0, caller);
}

bool nodes_hold_events(struct nodes *nodes)
{
	bool holds = false;

	nodes_refresh(nodes, 0);
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++) {
		const struct node_record *record = &nodes->list.records[i];

		holds |= record->state == NODE_LINKED && record->sequence > record->fetched;
	}
	pthread_mutex_unlock(&nodes->lock);
	return holds;
}

static void log_unreadable(struct nodes *nodes, const struct node_record *record)
{
	log_line(nodes->session->log,
		 "the report of node %s is damaged, and only part of it is shown", record->host);
}

static void merge_other_nodes(struct nodes *nodes, unsigned parts, struct summary *summary)
{
	int error = 0;

	nodes_lock_awake(nodes);
	for (size_t i = 0; i < nodes->list.count && error != -E2BIG; i++) {
		const struct node_record *record = &nodes->list.records[i];

		error = record->summary.size
				? summary_merge(summary, record->summary.data, record->summary.size,
						parts, record->shift_ns)
				: 0;
		if (error == -E2BIG)
			log_line(nodes->session->log,
				 "a table of all nodes may take at most %s, so one lacks node %s "
				 "and those after it",
				 exact_size(LIMIT_MERGED_BYTES).text, record->host);
		else if (error)
			log_unreadable(nodes, record);
	}
	pthread_mutex_unlock(&nodes->lock);
}

struct summary *nodes_summary_of_rank(struct nodes *nodes, unsigned parts, int32_t rank)
{
	struct session *session = nodes->session;
	const uid_t owner = access_get(session->access).owner;
	struct summary *summary = summary_new();

	summary->row_limit = LIMIT_MERGED_ROWS;
	summary->byte_limit = LIMIT_MERGED_BYTES;
	summary->merged_rank = rank;
	nodes_refresh(nodes, parts & PARTS_SHARED);

	const bool is_large = parts & ~(unsigned)PART_STEPS &&
			      (totals_are_large(session->totals) || nodes->are_large);

	/* Readers who come in hundreds take turns. A stuck session's wait before theirs. */
	if (is_large) {
		collector_sync(session->collector);
		quota_await(owner, QUOTA_LARGE_COPIES);
	}
	collector_merge_totals(session->collector, parts, summary);
	merge_other_nodes(nodes, parts, summary);
	if (is_large)
		quota_return(owner, QUOTA_LARGE_COPIES, 1);
	summary_resolve_sends(summary);
	if (summary->tables[TABLE_KERNELS].count)
		nodes->has_had_kernels = true;
	return summary;
}

struct summary *nodes_summary(struct nodes *nodes, unsigned parts)
{
	return nodes_summary_of_rank(nodes, parts, ALL_RANKS);
}

void nodes_rest(struct nodes *nodes)
{
	pthread_mutex_lock(&nodes->lock);
	if (!nodes->head)
		nodes_leave_in_file(nodes);
	pthread_mutex_unlock(&nodes->lock);
}

bool nodes_have_had_kernels(const struct nodes *nodes)
{
	return nodes->has_had_kernels;
}

void nodes_live(struct nodes *nodes, struct live_state *state)
{
	collector_live(nodes->session->collector, state);

	const int64_t own_ns = monotonic_ns();

	nodes_refresh(nodes, PART_LIVE);
	live_age_ended(state, 0, monotonic_ns() - own_ns);
	nodes_lock_awake(nodes);
	for (size_t i = 0; i < nodes->list.count; i++) {
		const struct node_record *record = &nodes->list.records[i];
		const size_t first = state->process_count;
		const bool is_current =
			record->state == NODE_LINKED || record->state == NODE_ARCHIVED;

		if (!is_current && !record->live_ns)
			continue;
		if (live_merge(state, record->live.data, record->live.size))
			log_unreadable(nodes, record);
		/* Old waits beside new ones could look like a deadlock, but what has ended stays
		 * so. */
		if (!is_current)
			live_drop_running(state, first);
		if (record->live_ns)
			live_age_ended(state, first, monotonic_ns() - record->live_ns);
	}
	pthread_mutex_unlock(&nodes->lock);
}

void nodes_render_rules(struct nodes *nodes, struct buffer *out)
{
	struct rule_tally tally = {0};
	struct buffer own = {0};

	collector_lock_drained(nodes->session->collector);
	processes_encode_rules(nodes->session->processes, &own);
	pthread_mutex_unlock(&nodes->session->lock);
	rule_tally_add(&tally, &own);
	buffer_free(&own);
	nodes_refresh(nodes, 0);
	pthread_mutex_lock(&nodes->lock);
	for (size_t i = 0; i < nodes->list.count; i++)
		rule_tally_add(&tally, &nodes->list.records[i].rules);
	pthread_mutex_unlock(&nodes->lock);
	rule_tally_finish(&tally, out);
}
