/* The `comms` table: each communicator, put together from its members' own records. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/table.h"
#include "lib/text/units.h"
#include "lib/views/views.h"

#define FOLDED_NAME "(too many communicators)"
/* A few bytes can list millions of ranks. Past this many in all, lists are shown as they came. */
#define MOST_SORTED_RANKS (4 * MIB)

struct comm_key {
	uint64_t job, api, comm;
	/* The parts of a split may share an id, but not their members. NULL if none are listed. */
	const char *listed;
};

struct comm_sum {
	struct comm_key key;
	const struct comm_member *namer; /* the lowest rank that has a name for it, or NULL */
	uint64_t size, collectives, bytes;
	int32_t *ranks; /* those that have a record of it, unless its members are listed */
	size_t rank_count;
};

struct gathering {
	struct map sums;
	struct map lists; /* of sorted lists, by the address of the list as it came */
	struct map texts; /* its keys are the sorted lists, so that equal ones are one pointer */
	size_t sorted_ranks;
};

static void put_sorted(struct buffer *out, int32_t *ranks, size_t count)
{
	ARRAY_SORT(ranks, count, compare_int32);
	format_rank_list(out, ranks, count, SIZE_MAX);
}

/* The two sides of an intercommunicator list the same members in different orders. */
static const char *sort_list(struct gathering *gathering, const char *list)
{
	const char *rest = list;
	SCOPED_BUFFER text = {0};
	struct member_run run;
	int32_t *ranks = NULL;
	size_t count = 0;

	while (gathering->sorted_ranks < MOST_SORTED_RANKS && member_run_read(&rest, &run))
		for (int32_t rank = run.least; rank <= run.most; rank += run.step) {
			*ARRAY_PUSH(ranks, count) = rank;
			gathering->sorted_ranks++;
		}
	if (!*rest) {
		put_sorted(&text, ranks, count);
		list = map_key(map_get(&gathering->texts, text.data, text.size, 1));
	}
	free(ranks);
	return list;
}

static const char *listed_members(struct gathering *gathering, const struct name *members)
{
	if (!members->length || members == &name_overflow)
		return NULL;

	const char **list = map_get(&gathering->lists, &members, sizeof(members), sizeof(*list));

	if (!*list)
		*list = sort_list(gathering, members->text);
	return *list;
}

static void add_member(struct gathering *gathering, const struct comm_member *member)
{
	const bool is_folded = member->key.comm == FOLDED_COMMS;
	const struct comm_key key = {member->key.job, member->key.api, member->key.comm,
				     is_folded ? NULL : listed_members(gathering, member->list)};
	struct comm_sum *sum = map_get(&gathering->sums, &key, sizeof(key), sizeof(*sum));
	const uint64_t collectives = member->collectives / (member->places ?: 1);

	sum->key = key;
	sum->bytes += member->bytes;
	if (is_folded)
		return;
	if (member->name->length && (!sum->namer || member->key.rank < sum->namer->key.rank))
		sum->namer = member;
	sum->size = member->size > sum->size ? member->size : sum->size;
	sum->collectives = collectives > sum->collectives ? collectives : sum->collectives;
	if (!key.listed)
		*ARRAY_PUSH(sum->ranks, sum->rank_count) = (int32_t)member->key.rank;
}

/* The busiest first, and ties in a fixed order. */
static int compare_sums(const void *left, const void *right)
{
	const struct comm_sum *a = *(struct comm_sum *const *)left;
	const struct comm_sum *b = *(struct comm_sum *const *)right;

	return ORDER(b->bytes, a->bytes)		  ?:
	       ORDER(b->collectives, a->collectives)	  ?:
	       ORDER(a->key.api, b->key.api)		  ?:
	       ORDER(a->key.comm, b->key.comm)		  ?:
	       ORDER(a->key.job, b->key.job)		  ?:
	       strcmp(a->key.listed ?: "", b->key.listed ?: "");
}

static void put_if_known(struct table *table, uint64_t value, bool is_known)
{
	if (is_known)
		table_count(table, value);
	else
		table_figure(table, "-");
}

static const char *name_of(const struct comm_sum *sum)
{
	if (sum->namer)
		return sum->namer->name->text;
	if (sum->key.comm == FOLDED_COMMS)
		return FOLDED_NAME;
	return comm_is_world((enum api)sum->key.api, sum->key.comm) ? WORLD_NAME : "";
}

static void put_sum(struct table *table, const struct comm_sum *sum)
{
	const bool is_one = sum->key.comm != FOLDED_COMMS;
	SCOPED_BUFFER ranks = {0};

	put_sorted(&ranks, sum->ranks, sum->rank_count);
	put_if_known(table, sum->key.comm, is_one);
	table_text(table, api_names[sum->key.api]);
	put_if_known(table, sum->size, sum->size != 0);
	put_if_known(table, sum->collectives, is_one);
	table_count(table, sum->bytes);
	table_text(table, sum->key.listed ?: buffer_text(&ranks));
	table_text(table, name_of(sum));
}

void render_comms(const struct view *view, struct buffer *out)
{
	const struct map *members = &view->summary->comms.members;
	struct gathering gathering = {0};
	struct table table;

	for (size_t i = 0; i < members->count; i++)
		add_member(&gathering, members->values[i]);

	struct comm_sum **sums = (struct comm_sum **)gathering.sums.values;

	ARRAY_SORT(sums, gathering.sums.count, compare_sums);
	table_begin(&table, "COMM API SIZE COLLECTIVES BYTES RANKS NAME");
	for (size_t i = 0; i < gathering.sums.count; i++) {
		put_sum(&table, sums[i]);
		free(sums[i]->ranks);
	}
	table_finish(&table, out);
	map_free(&gathering.sums);
	map_free(&gathering.lists);
	map_free(&gathering.texts);
}
