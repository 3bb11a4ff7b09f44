#include "lib/views/traffic.h"

#include "lib/base/memory.h"

struct member {
	int32_t rank;
	bool is_failed, is_slowed;
	size_t party;
};

struct collector {
	struct traffic traffic;
	struct map members; /* by rank */
	struct map flows;   /* of indexes from 1, by pair of parties */
};

static struct member *member_of(struct collector *collector, int64_t peer)
{
	const int32_t rank = peer >= 0 && peer < LIMIT_RANK ? (int32_t)peer : -1;
	struct member *member = map_get(&collector->members, &rank, sizeof(rank), sizeof(*member));

	member->rank = rank;
	return member;
}

static bool has_peer(const struct row *row)
{
	return row->key.table == TABLE_MESSAGES || row->key.detail >= 0;
}

static void find_members(struct collector *collector, const struct map *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		const struct row *row = rows->values[i];
		struct member *member = member_of(collector, row->key.rank);

		if (has_peer(row))
			member_of(collector, row->key.detail);
		else if (row->key.detail == FAULT_ROW_KERNEL)
			member->is_slowed = true;
		else
			member->is_failed = true;
	}
}

static void join(struct party *party, const struct member *member, const struct rank_total *total)
{
	*ARRAY_PUSH(party->ranks, party->rank_count) = member->rank;
	party->failed += member->is_failed;
	party->slowed += member->is_slowed;
	if (!total)
		return;
	if (!party->first)
		party->first = total;
	party->recorded_ns += total->recorded_ns;
	party->mpi_ns += total->mpi_ns;
	party->died += total->processes[STATE_DIED] && !total->processes[STATE_RUNNING];
}

static int compare_members(const void *left, const void *right)
{
	return ORDER((*(struct member *const *)left)->rank, (*(struct member *const *)right)->rank);
}

static void form_parties(struct collector *collector)
{
	struct traffic *traffic = &collector->traffic;
	struct member **members = NULL;
	struct map hosts = {0}; /* of party numbers from 1 */
	size_t count = 0;

	while (count < collector->members.count) {
		struct member *member = collector->members.values[count];

		*ARRAY_PUSH(members, count) = member;
	}
	ARRAY_SORT(members, count, compare_members);
	traffic->is_by_host = count > MOST_SEPARATE_RANKS;
	for (size_t i = 0; i < count; i++) {
		const struct rank_total *total =
			map_find(&traffic->rank_totals, &members[i]->rank, sizeof(int32_t));
		const struct name *host = total ? total->host : NULL;
		size_t *number = map_get(&hosts, &host, sizeof(host), sizeof(*number));

		if (!*number || !traffic->is_by_host) {
			(void)ARRAY_PUSH(traffic->parties, traffic->party_count);
			*number = traffic->party_count;
		}
		members[i]->party = *number - 1;
		join(&traffic->parties[*number - 1], members[i], total);
	}
	map_free(&hosts);
	free(members);
}

static void add_flow(struct collector *collector, const struct row *row)
{
	struct traffic *traffic = &collector->traffic;
	const size_t pair[] = {member_of(collector, row->key.rank)->party,
			       member_of(collector, row->key.detail)->party};
	const bool is_fault = row->key.table == TABLE_FAULTS;

	if (traffic->is_by_host && pair[0] == pair[1] && !is_fault) {
		traffic->parties[pair[0]].inner_bytes += row->bytes;
		return;
	}

	size_t *number = map_get(&collector->flows, pair, sizeof(pair), sizeof(*number));

	if (!*number) {
		*ARRAY_PUSH(traffic->flows, traffic->flow_count) =
			(struct flow){.from = pair[0], .to = pair[1]};
		*number = traffic->flow_count;
	}

	struct flow *flow = &traffic->flows[*number - 1];

	*(is_fault ? &flow->delayed : &flow->messages) += row->count;
	flow->bytes += row->bytes;
}

static void add_flows(struct collector *collector, const struct map *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		if (has_peer(rows->values[i]))
			add_flow(collector, rows->values[i]);
}

static int compare_flows(const void *left, const void *right)
{
	const struct flow *a = left, *b = right;

	if (a->delayed != b->delayed)
		return ORDER(b->delayed, a->delayed);
	if (a->bytes != b->bytes)
		return ORDER(b->bytes, a->bytes);
	return a->from != b->from ? ORDER(a->from, b->from) : ORDER(a->to, b->to);
}

struct traffic traffic_collect(const struct view *view)
{
	const struct map *tables = view->summary->tables;
	struct collector collector = {0};
	struct map *ranks = &collector.traffic.rank_totals;

	rank_totals_collect(view, ranks);
	for (size_t i = 0; i < ranks->count; i++)
		member_of(&collector, ((const struct rank_total *)ranks->values[i])->rank);
	find_members(&collector, &tables[TABLE_MESSAGES]);
	find_members(&collector, &tables[TABLE_FAULTS]);
	form_parties(&collector);
	add_flows(&collector, &tables[TABLE_MESSAGES]);
	add_flows(&collector, &tables[TABLE_FAULTS]);
	ARRAY_SORT(collector.traffic.flows, collector.traffic.flow_count, compare_flows);
	map_free(&collector.members);
	map_free(&collector.flows);
	return collector.traffic;
}

void traffic_free(struct traffic *traffic)
{
	for (size_t i = 0; i < traffic->party_count; i++)
		free(traffic->parties[i].ranks);
	free(traffic->parties);
	free(traffic->flows);
	map_free(&traffic->rank_totals);
}
