#include "lib/totals/fold.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"

/* Folding takes a pass over the members, so it waits for at least this many new ones. */
#define LEAST_GROWTH (8 * FREED_COMMS_KEPT)

struct freed_comm {
	size_t order; /* of its latest member */
	size_t members;
	uint64_t collectives;
	bool stays;
};

bool summary_is_due_to_fold(const struct summary *summary)
{
	const struct comms *comms = &summary->comms;

	return comms->members.count >=
	       comms->unfolded + MAX(LEAST_GROWTH, MIN(comms->unfolded, summary->row_limit / 8));
}

static int latest_first(const void *left, const void *right)
{
	return ORDER((*(struct freed_comm *const *)right)->order,
		     (*(struct freed_comm *const *)left)->order);
}

static int busiest_first(const void *left, const void *right)
{
	return ORDER((*(struct freed_comm *const *)right)->collectives,
		     (*(struct freed_comm *const *)left)->collectives)
		       ?: latest_first(left, right);
}

static void spare_first(struct map *freed, int (*compare)(const void *, const void *),
			size_t most_members)
{
	ARRAY_SORT(freed->values, freed->count, compare);
	for (size_t i = 0, members = 0; i < MIN(freed->count, FREED_COMMS_KEPT); i++) {
		struct freed_comm *comm = freed->values[i];

		members += comm->members;
		comm->stays |= members <= most_members;
	}
}

static void find_freed(const struct comms *comms, const struct map *open, struct map *freed)
{
	for (size_t i = 0; i < comms->members.count; i++) {
		const struct comm_member *member = comms->members.values[i];
		const struct comm_id id = {member->key.api, member->key.comm};

		if (id.comm == FOLDED_COMMS || map_find(open, &id, sizeof(id)))
			continue;

		struct freed_comm *comm = map_get(freed, &id, sizeof(id), sizeof(*comm));

		comm->order = i;
		comm->members++;
		comm->collectives += member->collectives;
	}
}

static bool goes(const struct map *freed, uint64_t api, uint64_t id)
{
	const struct freed_comm *comm =
		map_find(freed, &(struct comm_id){api, id}, sizeof(struct comm_id));

	return comm && !comm->stays;
}

static void fold_members(struct comms *comms, const struct map *freed)
{
	struct map old = comms->members;

	comms->members = (struct map){0};
	memset(comms->member_counts, 0, sizeof(comms->member_counts));
	for (size_t i = 0; i < old.count; i++) {
		const struct comm_member *member = old.values[i];
		struct member_key key = member->key;

		key.comm = goes(freed, key.api, key.comm) ? FOLDED_COMMS : key.comm;

		struct comm_member *heir = comms_member(comms, key, SIZE_MAX);

		if (key.comm != FOLDED_COMMS) {
			*heir = *member;
			continue;
		}
		heir->collectives += member->collectives;
		heir->bytes += member->bytes;
	}
	map_free(&old);
	comms->unfolded = comms->members.count;
}

static void fold_collectives(struct summary *summary, const struct map *freed)
{
	struct map old = summary->tables[TABLE_COLLECTIVES];

	summary->tables[TABLE_COLLECTIVES] = (struct map){0};
	for (size_t i = 0; i < old.count; i++) {
		struct row *row = old.values[i];
		struct row_key key = row->key;

		if (goes(freed, key.api, (uint64_t)key.detail))
			key.detail = (int64_t)FOLDED_COMMS;
		row_merge(summary_row(summary, key), row);
		histogram_free(&row->histogram);
	}
	map_free(&old);
	memset(summary->latest_rows, 0, sizeof(summary->latest_rows));
	memset(summary->row_cache, 0, sizeof(summary->row_cache));
}

bool summary_fold_comms(struct summary *summary, const struct map *open)
{
	const size_t before = summary->comms.members.count;
	struct map freed = {0};

	find_freed(&summary->comms, open, &freed);
	spare_first(&freed, latest_first, summary->row_limit / 8);
	spare_first(&freed, busiest_first, summary->row_limit / 8);
	summary_finish_copies(summary);
	fold_members(&summary->comms, &freed);
	fold_collectives(summary, &freed);
	map_free(&freed);
	return summary->comms.members.count < before;
}
