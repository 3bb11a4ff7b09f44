#include "lib/waits/members.h"

#include "lib/base/memory.h"

/* The parts of a split may share an id, so the list of ranks is part of the key. */
struct comm_key {
	uint64_t api, id;
	const struct name *listed;
};

const struct live_comm *actor_comm(const struct actor *actor, enum api api, uint64_t id)
{
	for (size_t i = 0; actor->process && i < actor->process->comm_count; i++)
		if (actor->process->comms[i].id == id && actor->process->comms[i].api == api)
			return &actor->process->comms[i];
	return NULL;
}

static void add_ranks(struct job *job, struct members *members, const struct comm_key *key,
		      long first, long last, long step)
{
	for (long rank = first; rank <= last; rank += step) {
		if (!job->members_left) {
			members->is_partial = true;
			return;
		}
		job->members_left--;

		struct actor *actor = job_actor(job, (int32_t)rank);

		*ARRAY_PUSH(members->list, members->count) =
			(struct member){actor, actor_comm(actor, (enum api)key->api, key->id)};
	}
}

/* The text is as in "0-3,8,64-16:16". It counts as far as it makes sense. */
static void add_listed(struct job *job, struct members *members, const struct comm_key *key)
{
	for (const char *at = key->listed->text; *at;) {
		char *end;
		const long first = strtol(at, &end, 10);
		const long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
		const long step = *end == ':' ? strtol(end + 1, &end, 10) : 1;
		const long least = first < last ? first : last, most = first < last ? last : first;

		if (end == at || least < 0 || most >= LIMIT_RANK || step < 1 ||
		    step >= LIMIT_RANK || (*end && *end != ',')) {
			members->is_partial = true;
			return;
		}
		add_ranks(job, members, key, least, most, step);
		at = end + (*end == ',');
	}
}

static int compare_progress(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	const uint64_t a_entered = a->comm ? a->comm->entered : UINT64_MAX;
	const uint64_t b_entered = b->comm ? b->comm->entered : UINT64_MAX;

	return a_entered != b_entered ? ORDER(a_entered, b_entered)
				      : compare_actors(&a->actor, &b->actor);
}

static void index_holders(struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++) {
		struct actor *actor = job->actors[i];

		for (size_t j = 0; j < actor->process->comm_count; j++) {
			const struct live_comm *comm = &actor->process->comms[j];
			const struct comm_key key = {comm->api, comm->id, NULL};
			struct members *holders =
				map_get(&job->holders, &key, sizeof(key), sizeof(*holders));

			*ARRAY_PUSH(holders->list, holders->count) = (struct member){actor, comm};
			holders->is_partial = holders->count < comm->size;
		}
	}
	for (size_t i = 0; i < job->holders.count; i++) {
		struct members *holders = job->holders.values[i];

		ARRAY_SORT(holders->list, holders->count, compare_progress);
	}
}

/* With no list in the key, the members are all the job's ranks. */
static const struct members *members_by_key(struct job *job, const struct comm_key *key)
{
	struct members *members = map_find(&job->comms, key, sizeof(*key));

	if (members)
		return members;
	members = map_add(&job->comms, key, sizeof(*key), sizeof(*members));
	if (key->listed)
		add_listed(job, members, key);
	else
		add_ranks(job, members, key, 0, (long)job->world_size - 1, 1);
	members->is_partial |= !members->count;
	ARRAY_SORT(members->list, members->count, compare_progress);
	return members;
}

const struct members *members_of_world(struct job *job)
{
	return members_by_key(job, &(const struct comm_key){.api = WORLD_API});
}

const struct members *members_of(struct job *job, const struct actor *actor, enum api api,
				 uint64_t id)
{
	static const struct members unknown = {.is_partial = true};
	const struct live_comm *comm = actor_comm(actor, api, id);
	struct comm_key key = {api, id, NULL};

	if (!comm)
		return comm_is_world(api, id) ? members_of_world(job) : &unknown;
	if (comm->members->length && comm->members != &name_overflow) {
		key.listed = comm->members;
		return members_by_key(job, &key);
	}
	/* Where a runtime does not list the members, they are those that have a record of it. */
	if (!job->holders.count)
		index_holders(job);
	return must_have(map_find(&job->holders, &key, sizeof(key)));
}

static void free_lists(struct map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(((struct members *)map->values[i])->list);
	map_free(map);
}

void members_free(struct job *job)
{
	free_lists(&job->comms);
	free_lists(&job->holders);
}
