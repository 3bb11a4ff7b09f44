#include "lib/waits/members.h"

#include "lib/base/memory.h"
#include "lib/base/roster.h"

/* Processes may list different ranks for one id, as NCCL's agents guess them. */
struct comm_key {
	uint64_t api, id;
	const struct name *listed;
};

struct place_key {
	uint64_t api, id, place;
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
	const char *rest = key->listed->text;

	for (struct member_run run; member_run_read(&rest, &run);)
		add_ranks(job, members, key, run.least, run.most, run.step);
	members->is_partial |= *rest != '\0';
}

static int compare_progress(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	const uint64_t a_entered = a->comm ? a->comm->entered : UINT64_MAX;
	const uint64_t b_entered = b->comm ? b->comm->entered : UINT64_MAX;

	return a_entered != b_entered ? ORDER(a_entered, b_entered)
				      : compare_actors(&a->actor, &b->actor);
}

/* A runtime that communicates on the device names no members: its agent's list is a guess. */
static bool lists_members(const struct live_comm *comm)
{
	return comm->members->length && comm->members != &name_overflow &&
	       !api_has(comm->api, TRAIT_ON_DEVICE);
}

static void add_holder(struct job *job, struct actor *actor, const struct live_comm *comm)
{
	const struct comm_key key = {comm->api, comm->id, NULL};
	const struct place_key place = {comm->api, comm->id, comm->place};
	struct members *holders = map_get(&job->holders, &key, sizeof(key), sizeof(*holders));

	*ARRAY_PUSH(holders->list, holders->count) = (struct member){actor, comm};
	holders->missing = holders->count < comm->size ? comm->size - holders->count : 0;
	*(struct actor **)map_get(&job->places, &place, sizeof(place), sizeof(actor)) = actor;
}

static void index_holders(struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++) {
		const struct live_process *process = job->actors[i]->process;

		for (size_t j = 0; j < process->comm_count; j++)
			if (!lists_members(&process->comms[j]))
				add_holder(job, job->actors[i], &process->comms[j]);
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

/*
 * If just as many of the job's ranks have no record as members are missing, they are those.
 * Failing that, the same is tried of the ones that do not wait, which is only likely.
 */
static void add_by_elimination(struct job *job, struct members *holders, const struct comm_key *key,
			       bool only_free)
{
	const struct members *world = members_of_world(job);
	const size_t known = holders->count;

	if (!holders->missing || world->is_partial || world->count > job->members_left)
		return;
	job->members_left -= world->count;
	for (size_t i = 0; i < world->count; i++) {
		struct actor *actor = world->list[i].actor;

		if (!actor_comm(actor, (enum api)key->api, key->id) &&
		    !(only_free && actor_waits_for_others(actor)))
			*ARRAY_PUSH(holders->list, holders->count) = (struct member){actor, NULL};
	}
	if (holders->count == known + holders->missing)
		holders->missing = 0;
	else
		holders->count = known;
	for (size_t i = known; only_free && i < holders->count; i++)
		holders->list[i].actor->is_suspect = true;
}

/* Where no members are listed, they are the holders: those that have a record of it. */
static const struct members *members_by_holders(struct job *job, const struct comm_key *key)
{
	if (!job->holders.count)
		index_holders(job);

	struct members *holders = must_have(map_find(&job->holders, key, sizeof(*key)));

	if (holders->is_settled)
		return holders;
	add_by_elimination(job, holders, key, false);
	holders->is_partial = holders->missing;
	add_by_elimination(job, holders, key, true);
	holders->is_settled = true;
	ARRAY_SORT(holders->list, holders->count, compare_progress);
	return holders;
}

const struct members *members_of(struct job *job, const struct actor *actor, enum api api,
				 uint64_t id)
{
	static const struct members unknown = {.is_partial = true};
	const struct live_comm *comm = actor_comm(actor, api, id);
	struct comm_key key = {api, id, NULL};

	if (!comm)
		return comm_is_world(api, id) ? members_of_world(job) : &unknown;
	if (!lists_members(comm))
		return members_by_holders(job, &key);
	key.listed = comm->members;
	return members_by_key(job, &key);
}

struct actor *peer_of(struct job *job, const struct actor *actor, enum api api,
		      const struct live_target *target)
{
	struct actor *given = target->peer >= 0 ? job_actor(job, target->peer) : NULL;
	const struct place_key place = {api, target->comm, target->seq};

	if (!api_has(api, TRAIT_ON_DEVICE) || !place.place)
		return given;

	const struct members *members = members_of(job, actor, api, target->comm);
	struct actor *const *holder = map_find(&job->places, &place, sizeof(place));
	const struct live_comm *record = given ? actor_comm(given, api, target->comm) : NULL;

	if (holder)
		return *holder;
	/* The agent's guess stands, unless that rank is known to have another place. */
	if (given && !(record && record->place))
		return given;

	/* The members without a record come last. If there is only one, the place is its. */
	const size_t count = members->count;

	if (count > 1 && !members->list[count - 1].comm && members->list[count - 2].comm)
		return members->list[count - 1].actor;
	return NULL;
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
	map_free(&job->places);
}
