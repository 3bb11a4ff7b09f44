#include "fs/daemon/cluster/stacks.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "fs/daemon/cluster/state.h"
#include "fs/daemon/ingest/stacks/reading.h"
#include "lib/base/memory.h"

/* With the nodes' lock, as are the next three. Readers who come together share the answers. */
static uint64_t ask_nodes(struct head *head, const struct rank_set *ranks)
{
	head->stack_ranks = head->stack_readers++ ? (struct rank_set){0} : *ranks;
	eventfd_write(head->wake_fd, 1);
	return head_want(head, ASK_STACKS, 0);
}

static void stop_reading(struct head *head)
{
	if (--head->stack_readers)
		return;
	FOR_EACH_RELAY(head)
		buffer_free(&relay->stacks);
}

/* By the index of their records, with NULL for those that have none. The caller frees it. */
static const struct relay **relays_of(const struct nodes *nodes, const struct head *head)
{
	const struct relay **relays = must_calloc(nodes->list.count, sizeof(*relays));

	if (!head)
		return relays;
	FOR_EACH_RELAY(head)
		if (relay->is_member)
			relays[relay->index] = relay;
	return relays;
}

static void add_node(struct stack_set *set, const struct node_record *record,
		     const struct relay *relay)
{
	const struct buffer *bytes =
		record->state == NODE_LINKED && relay ? &relay->stacks : &record->stacks;

	if (bytes->size && stacks_merge(set, bytes->data, bytes->size))
		buffer_printf(&set->caveats, "The stacks of node %s are damaged.\n", record->host);
	else if (!bytes->size && record->state != NODE_ARCHIVED && record->state != NODE_EXITED &&
		 !record->is_dropped)
		buffer_printf(&set->caveats, "The stacks of node %s are missing: %s.\n",
			      record->host,
			      record->state == NODE_LINKED ? "it gave none, see `log`"
							   : "it is out of reach");
}

int nodes_stacks(struct nodes *nodes, const struct caller *caller, const struct rank_set *ranks,
		 struct stack_set *set)
{
	const struct rank_set wanted = ranks ? *ranks : (struct rank_set){0};

	pthread_mutex_lock(&nodes->lock);

	const unsigned generation = nodes->heads_ended;
	const uint64_t round = nodes_running_head(nodes) ? ask_nodes(nodes->head, &wanted) : 0;

	pthread_mutex_unlock(&nodes->lock);

	int error = stacks_read_here(nodes->session, caller, &wanted, set);

	nodes_lock_awake(nodes);
	if (!error && round && generation == nodes->heads_ended &&
	    !head_await(nodes, ASK_STACKS, round, caller) && generation == nodes->heads_ended)
		error = -ECANCELED;

	struct head *head = round && generation == nodes->heads_ended ? nodes->head : NULL;
	SCOPED const struct relay **relays = relays_of(nodes, head);

	for (size_t i = 0; !error && i < nodes->list.count; i++)
		add_node(set, &nodes->list.records[i], relays[i]);
	if (nodes_are_archived(nodes) && !set->process_count)
		buffer_puts(&set->caveats,
			    "An archive has stacks only of what ran when it was saved.\n");
	if (head)
		stop_reading(head);
	pthread_mutex_unlock(&nodes->lock);
	return error;
}
