#include "lib/views/traffic.h"

#include "lib/base/memory.h"

/* A rank that is traced, or that one of those names. */
struct talker {
	int32_t rank;
	bool is_failed, is_slowed;
	size_t party;
};

struct census {
	struct traffic traffic;
	struct map talkers; /* by rank */
	struct map flows;   /* of indexes from 1, by pair of parties */
};

static struct talker *talker_of(struct census *census, int64_t peer)
{
	const int32_t rank = peer >= 0 && peer < LIMIT_RANK ? (int32_t)peer : -1;
	struct talker *talker = map_get(&census->talkers, &rank, sizeof(rank), sizeof(*talker));

	talker->rank = rank;
	return talker;
}

static bool has_peer(const struct row *row)
{
	return row->key.table == TABLE_MESSAGES || row->key.detail >= 0;
}

static void find_talkers(struct census *census, const struct map *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		const struct row *row = rows->values[i];
		struct talker *talker = talker_of(census, row->key.rank);

		if (has_peer(row))
			talker_of(census, row->key.detail);
		else if (row->key.detail == FAULT_ROW_KERNEL)
			talker->is_slowed = true;
		else
			talker->is_failed = true;
	}
}

static void join(struct party *party, const struct talker *talker, const struct rank_sum *sum)
{
	*ARRAY_PUSH(party->ranks, party->rank_count) = talker->rank;
	party->failed += talker->is_failed;
	party->slowed += talker->is_slowed;
	if (!sum)
		return;
	if (!party->first)
		party->first = sum;
	party->recorded_ns += working_ns(sum);
	party->mpi_ns += sum->mpi_ns;
	party->died += sum->processes[STATE_DIED] && !sum->processes[STATE_RUNNING];
}

static int compare_talkers(const void *left, const void *right)
{
	return ORDER((*(struct talker *const *)left)->rank, (*(struct talker *const *)right)->rank);
}

static void form_parties(struct census *census)
{
	struct traffic *traffic = &census->traffic;
	struct talker **talkers = (struct talker **)census->talkers.values;
	const size_t count = census->talkers.count;
	struct map hosts = {0}; /* of party numbers from 1 */

	ARRAY_SORT(talkers, count, compare_talkers);
	traffic->is_by_host = count > MOST_SEPARATE_RANKS;
	for (size_t i = 0; i < count; i++) {
		const struct rank_sum *sum =
			map_find(&traffic->rank_sums, &talkers[i]->rank, sizeof(int32_t));
		const struct name *host = sum ? sum->host : NULL;
		size_t *number = map_get(&hosts, &host, sizeof(host), sizeof(*number));

		if (!*number || !traffic->is_by_host) {
			(void)ARRAY_PUSH(traffic->parties, traffic->party_count);
			*number = traffic->party_count;
		}
		talkers[i]->party = *number - 1;
		join(&traffic->parties[*number - 1], talkers[i], sum);
	}
	map_free(&hosts);
}

static void add_flow(struct census *census, const struct row *row)
{
	struct traffic *traffic = &census->traffic;
	const size_t pair[] = {talker_of(census, row->key.rank)->party,
			       talker_of(census, row->key.detail)->party};
	const bool is_fault = row->key.table == TABLE_FAULTS;

	if (traffic->is_by_host && pair[0] == pair[1] && !is_fault) {
		traffic->parties[pair[0]].inner_bytes += row->bytes;
		return;
	}

	size_t *number = map_get(&census->flows, pair, sizeof(pair), sizeof(*number));

	if (!*number) {
		*ARRAY_PUSH(traffic->flows, traffic->flow_count) =
			(struct flow){.from = pair[0], .to = pair[1]};
		*number = traffic->flow_count;
	}

	struct flow *flow = &traffic->flows[*number - 1];

	*(is_fault ? &flow->delayed : &flow->messages) += row->count;
	flow->bytes += row->bytes;
}

static void add_flows(struct census *census, const struct map *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		if (has_peer(rows->values[i]))
			add_flow(census, rows->values[i]);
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
	struct census census = {0};
	struct map *ranks = &census.traffic.rank_sums;

	rank_sums_collect(view, ranks);
	for (size_t i = 0; i < ranks->count; i++)
		talker_of(&census, ((const struct rank_sum *)ranks->values[i])->rank);
	find_talkers(&census, &tables[TABLE_MESSAGES]);
	find_talkers(&census, &tables[TABLE_FAULTS]);
	form_parties(&census);
	add_flows(&census, &tables[TABLE_MESSAGES]);
	add_flows(&census, &tables[TABLE_FAULTS]);
	ARRAY_SORT(census.traffic.flows, census.traffic.flow_count, compare_flows);
	map_free(&census.talkers);
	map_free(&census.flows);
	return census.traffic;
}

void traffic_free(struct traffic *traffic)
{
	for (size_t i = 0; i < traffic->party_count; i++)
		free(traffic->parties[i].ranks);
	free(traffic->parties);
	free(traffic->flows);
	map_free(&traffic->rank_sums);
}
