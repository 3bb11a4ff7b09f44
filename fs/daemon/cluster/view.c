#include "fs/daemon/cluster/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/cluster/state.h"
#include "fs/daemon/session/settings.h"
#include "lib/text/escape.h"
#include "lib/text/table.h"

static const char *state_of(const struct node_record *record)
{
	static const char *const names[NODE_STATE_COUNT] = {[NODE_STALE] = "stale",
							    [NODE_LEFT] = "left",
							    [NODE_EXITED] = "exited",
							    [NODE_ARCHIVED] = "archived"};

	return record->state == NODE_LINKED ? session_state_names[record->session_state]
					    : names[record->state];
}

static void add_counts(struct table *table, const struct node_record *record)
{
	struct summary *summary = summary_new();
	struct map ranks = {0};

	summary_merge(summary, record->summary.data, record->summary.size, PART_PROCESSES, 0);
	for (size_t i = 0; i < summary->processes.count; i++) {
		const struct process_row *row = summary->processes.values[i];

		map_get(&ranks, &row->info.rank, sizeof(row->info.rank), 1);
	}
	table_count(table, ranks.count);
	table_count(table, summary->events);
	map_free(&ranks);
	summary_free(summary);
}

/* What the node's monotonic clock read at this session's ts 0. */
static int64_t clock_at_epoch(const struct node_record *record)
{
	return record->epoch_monotonic_ns - record->shift_ns;
}

static void add_row(struct table *table, const struct node_record *record,
		    const struct node_record *first)
{
	table_text(table, record->host);
	table_text(table, state_of(record));
	add_counts(table, record);
	table_integer(table, clock_at_epoch(record) - clock_at_epoch(first));
	if (record->alignment == ALIGNED_BY_WALL_CLOCK)
		table_figure(table, "-");
	else
		table_integer(table, record->error_ns);
}

void nodes_render(struct nodes *nodes, struct buffer *out)
{
	struct node_record self;
	struct table table;

	self_describe(nodes->session, &self, PART_PROCESSES, 0, 0);
	nodes_refresh(nodes, PART_PROCESSES);
	table_begin(&table, "HOST STATE RANKS EVENTS OFFSET_NS ERROR_NS");
	nodes_lock_awake(nodes);

	const struct node_record *first = nodes_are_archived(nodes) ? nodes->list.records : &self;

	if (first == &self)
		add_row(&table, &self, &self);
	for (size_t i = 0; i < nodes->list.count; i++)
		add_row(&table, &nodes->list.records[i], first);
	pthread_mutex_unlock(&nodes->lock);
	table_finish(&table, out);
	node_record_free(&self);
}

static int compare_hosts(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

/* By name, since the list is in the order in which the nodes first answered. */
static void list_hosts(const struct node_list *list, unsigned states, struct buffer *out)
{
	SCOPED const char **hosts = must_calloc(list->count + 1, sizeof(*hosts));
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (states >> list->records[i].state & 1)
			hosts[count++] = list->records[i].host[0] ? list->records[i].host : "?";
	}
	ARRAY_SORT(hosts, count, compare_hosts);
	for (size_t i = 0; i < count; i++) {
		if (out->size)
			buffer_putc(out, ',');
		escape_plain(out, hosts[i]);
	}
}

static void add_alignments(const struct node_list *list, struct buffer *out)
{
	static const char *const names[ALIGNMENT_COUNT] = {NULL, "round-trips", "messages",
							   "wall-clocks"};
	const char *separator = " ";
	unsigned used = 0;

	for (size_t i = 0; i < list->count; i++)
		used |= 1U << list->records[i].alignment;
	buffer_puts(out, "aligned_by");
	for (unsigned way = ALIGNED_BY_ROUND_TRIPS; way < ALIGNMENT_COUNT; way++) {
		if (used >> way & 1) {
			buffer_printf(out, "%s%s", separator, names[way]);
			separator = ",";
		}
	}
	buffer_puts(out, *separator == ' ' ? " -\n" : "\n");
}

static void add_status(const struct nodes *nodes, struct buffer *out)
{
	static const char *const phases[] = {"starting", "running", "finishing"};
	const struct node_list *list = &nodes->list;
	uint64_t unfetched = 0;
	SCOPED_BUFFER stale = {0};

	for (const struct node_record *node = list->records; node < list->records + list->count;
	     node++) {
		unfetched += node->sequence > node->fetched ? node->sequence - node->fetched : 0;
	}
	list_hosts(list, 1U << NODE_STALE, &stale);
	buffer_printf(out, "cluster %s\nnodes %zu\nstale %s\n",
		      nodes->head ? phases[nodes->head->phase] : "none",
		      list->count + !nodes_are_archived(nodes),
		      stale.size ? buffer_text(&stale) : "-");
	buffer_printf(out, "unfetched %" PRIu64 "\n", unfetched);
	add_alignments(list, out);
}

void nodes_add_status(struct nodes *nodes, struct buffer *out)
{
	pthread_mutex_lock(&nodes->lock);
	if (nodes->list.count || nodes->head)
		add_status(nodes, out);
	pthread_mutex_unlock(&nodes->lock);
}

/* Wall clocks have no known error. NTP keeps those of one site to about a millisecond. */
static int64_t error_of(const struct node_record *record)
{
	return record->alignment == ALIGNED_BY_WALL_CLOCK ? NS_PER_MS : record->error_ns;
}

struct nodes_facts nodes_facts(struct nodes *nodes)
{
	pthread_mutex_lock(&nodes->lock);

	struct nodes_facts facts = {.trimmed = nodes->list.first_sequence,
				    .count = nodes->list.count};

	for (size_t i = 0; i < nodes->list.count; i++) {
		facts.apis_seen |= nodes->list.records[i].apis_seen;
		facts.untold_loss += nodes->list.records[i].untold_loss;
		facts.damaged += nodes->list.records[i].unreadable;
		facts.clock_error_ns = MAX(facts.clock_error_ns, error_of(&nodes->list.records[i]));
	}
	pthread_mutex_unlock(&nodes->lock);
	return facts;
}

struct nodes_survey nodes_survey(struct nodes *nodes)
{
	pthread_mutex_lock(&nodes->lock);

	struct nodes_survey survey = {.count = nodes->list.count,
				      .is_archive = nodes_are_archived(nodes),
				      .is_starting = nodes->head && !nodes_running_head(nodes),
				      .are_asked = nodes_running_head(nodes) != NULL,
				      .are_all_linked = true,
				      .is_member = monotonic_ns() < nodes->member_until_ns};

	for (size_t i = 0; i < nodes->list.count; i++) {
		const struct node_record *record = &nodes->list.records[i];

		survey.are_all_linked &=
			record->state == NODE_LINKED || record->state == NODE_EXITED;
		survey.has_lost_one |=
			survey.are_asked && record->state == NODE_STALE && !record->is_dropped;
	}
	pthread_mutex_unlock(&nodes->lock);
	return survey;
}

void nodes_add_caveat(struct nodes *nodes, struct buffer *out)
{
	SCOPED_BUFFER hosts = {0};

	pthread_mutex_lock(&nodes->lock);
	list_hosts(&nodes->list, 1U << NODE_STALE | 1U << NODE_LEFT, &hosts);
	pthread_mutex_unlock(&nodes->lock);
	if (hosts.size)
		buffer_printf(out,
			      "The ranks on %s cannot be seen, and are left out: see `nodes`.\n",
			      buffer_text(&hosts));
}
