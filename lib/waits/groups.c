/*
 * Any one of a group's ranks counts as able to let it go on, even in a collective: a broadcast or
 * a neighbourhood collective needs only some members, and a deadlock is claimed only when certain.
 */
#include "lib/waits/groups.h"

#include "lib/base/memory.h"
#include "lib/waits/members.h"

/* Once `visits_left` is spent, a group looks only at this many of the furthest behind. */
#define FEW_MEMBERS 16

struct group_key {
	const struct members *members;
	const struct name *name;
	uint64_t kind, comm, seq, is_nonblocking;
};

/* Where a member stands with a collective. The worse for the others, the earlier. */
enum standing {
	STANDING_ABSENT,
	STANDING_ELSEWHERE,
	STANDING_HALTED,
	STANDING_UNKNOWN,
	STANDING_IDLE,
	STANDING_ENTERED,
	STANDING_COUNT
};

/* Returns how many of the members a new group is to look at, and 0 for one that is known. */
static size_t open_group(struct job *job, const struct group_key *key, enum api api,
			 struct group **group)
{
	size_t count = key->members->count;

	*group = map_find(&job->groups, key, sizeof(*key));
	if (*group)
		return 0;
	if (count <= job->visits_left)
		job->visits_left -= count;
	else if (count > FEW_MEMBERS)
		count = FEW_MEMBERS;
	*group = map_add(&job->groups, key, sizeof(*key), sizeof(**group));
	**group = (struct group){
		.vertex.may_go_on = key->members->is_partial || count < key->members->count,
		.kind = (enum group_kind)key->kind,
		.api = api,
		.comm = key->comm,
		.seq = key->seq,
		.name = key->name,
		.is_nonblocking = key->is_nonblocking,
	};
	return count;
}

static void add_to_group(struct group *group, struct actor *actor)
{
	*ARRAY_PUSH(group->actors, group->actor_count) = actor;
	add_edge(&group->vertex, &actor->vertex);
}

static bool same_collective(const struct name *a, const struct name *b)
{
	return a == b || !a->length || !b->length || calls_are_alike(a, b);
}

/*
 * What the actor is in on the group's communicator, or NULL. After an attach, and in a replayed
 * graph, collectives have no number that members share, so only the calls in flight tell.
 */
static const struct name *collective_in_flight(const struct actor *actor, const struct group *group,
					       bool only_unnumbered)
{
	const struct name *found = NULL;

	for (size_t i = 0; i < actor->wait_count; i++) {
		const struct live_thread *thread = actor->waits[i]->thread;

		if (!only_unnumbered && !thread->target_count && thread->call == group->name)
			return group->name;
		for (size_t j = 0; thread->api == group->api && j < thread->target_count; j++) {
			const struct live_target *target = &thread->targets[j];

			if (target->kind == TARGET_COLLECTIVE && target->comm == group->comm &&
			    !(only_unnumbered && target->seq) && found != group->name)
				found = target->name;
		}
	}
	return found;
}

static bool has_joined_job(const struct actor *actor)
{
	/* What it joined may be an earlier run under the same id. */
	if (actor->cause == CAUSE_EXITED)
		return false;
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->thread->api == WORLD_API)
			return true;
	return actor->process && actor->process->flags & STATUS_MPI_STARTED;
}

/* What the member entered at the group's place in the sequence: NULL, or empty if forgotten. */
static const struct name *entered_by(const struct member *member, const struct group *group)
{
	const struct live_comm *comm = member->comm;

	if (is_finalize(group->name))
		return actor_is_finalizing(member->actor) ? group->name : NULL;
	if (meets_whole_job(group->name))
		return has_joined_job(member->actor) ? group->name : NULL;
	if (!comm || comm->seq_unknown || !group->seq)
		return collective_in_flight(member->actor, group, false);
	if (comm->entered < group->seq)
		return collective_in_flight(member->actor, group, true);
	if (comm->entered - group->seq >= COMM_RECENT)
		return &name_empty;

	const struct name *name = comm->recent[group->seq % COMM_RECENT];

	return is_finalize(name) ? NULL : name;
}

static enum standing standing_of(const struct member *member, const struct group *group)
{
	const enum cause cause = member->actor->cause;
	const struct name *entered = entered_by(member, group);

	if (cause == CAUSE_UNTRACED || cause == CAUSE_DETACHED)
		return STANDING_UNKNOWN;
	if (!entered)
		return member->comm || !group->seq ? STANDING_ABSENT : STANDING_UNKNOWN;
	if (!same_collective(entered, group->name))
		return STANDING_ELSEWHERE;
	if (actor_is_halted(member->actor))
		return STANDING_HALTED;
	return group->is_nonblocking && !actor_waits_for_others(member->actor) ? STANDING_IDLE
									       : STANDING_ENTERED;
}

static enum group_kind kind_of(const size_t tally[STANDING_COUNT])
{
	if (tally[STANDING_ELSEWHERE])
		return GROUP_DISAGREE;
	if (tally[STANDING_ABSENT])
		return GROUP_ABSENT;
	if (tally[STANDING_HALTED])
		return GROUP_HALTED;
	if (tally[STANDING_UNKNOWN])
		return GROUP_UNKNOWN;
	return tally[STANDING_IDLE] ? GROUP_IDLE : GROUP_UNDER_WAY;
}

static bool is_awaited(enum group_kind kind, enum standing standing)
{
	if (kind == GROUP_HALTED)
		return standing == STANDING_HALTED;
	if (kind == GROUP_UNKNOWN)
		return standing == STANDING_UNKNOWN;
	if (kind == GROUP_IDLE)
		return standing == STANDING_IDLE;
	return standing <= STANDING_ELSEWHERE;
}

static const struct name *site_of_entry(const struct member *member, const struct group *group)
{
	const struct live_comm *comm = member->comm;

	return comm && !comm->seq_unknown && group->seq && comm->entered - group->seq < COMM_RECENT
		       ? comm->recent_sites[group->seq % COMM_RECENT]
		       : NULL;
}

int32_t root_named_by(const struct actor *actor, const struct group *group)
{
	const struct live_comm *comm = actor_comm(actor, group->api, group->comm);

	for (size_t i = 0; i < actor->wait_count; i++) {
		const struct live_thread *thread = actor->waits[i]->thread;

		for (size_t j = 0; thread->api == group->api && j < thread->target_count; j++)
			if (thread->targets[j].comm == group->comm &&
			    thread->targets[j].seq == group->seq)
				return target_root(&thread->targets[j]);
	}
	/* Most members have left a broadcast or a reduction by the time that it hangs. */
	return comm && !comm->seq_unknown && comm->entered - group->seq < COMM_RECENT
		       ? stamped_root(comm->latest_root, group->seq)
		       : -1;
}

/* Boyer and Moore's vote. It gives -1 unless most members name one root. */
static int32_t root_of_most(const struct group *group, const struct member *members, size_t count)
{
	int32_t leader = -1;
	size_t lead = 0, votes = 0;

	for (size_t i = 0; i < count; i++) {
		const int32_t root = root_named_by(members[i].actor, group);

		leader = lead ? leader : root;
		lead = root == leader ? lead + 1 : lead - 1;
	}
	for (size_t i = 0; i < count; i++)
		votes += root_named_by(members[i].actor, group) == leader;
	return 2 * votes > count ? leader : -1;
}

static void find_other_roots(struct group *group, const struct member *members, size_t count)
{
	const int32_t usual = root_of_most(group, members, count);

	for (size_t i = 0; usual >= 0 && i < count; i++) {
		struct actor *actor = members[i].actor;
		const int32_t root = root_named_by(actor, group);

		if (root < 0 || root == usual || actor->cause)
			continue;
		group->kind = GROUP_DISAGREE;
		add_to_group(group, actor);
		actor->cause = CAUSE_OTHER_ROOT;
		actor->strayed_from = group;
		actor->strayed_into = group->name;
		actor->strayed_site = site_of_entry(&members[i], group);
	}
}

static void find_awaited(struct group *group, const struct member *members, size_t count)
{
	size_t tally[STANDING_COUNT] = {0};

	for (size_t i = 0; i < count; i++)
		tally[standing_of(&members[i], group)]++;
	group->kind = kind_of(tally);
	/* Without counts, a member that seems absent may have left the collective already. */
	group->vertex.may_go_on |= tally[STANDING_UNKNOWN] || tally[STANDING_HALTED] || !group->seq;

	const bool is_majority =
		tally[STANDING_ENTERED] + tally[STANDING_IDLE] + tally[STANDING_HALTED] >
		tally[STANDING_ELSEWHERE];

	for (size_t i = 0; i < count; i++) {
		const enum standing standing = standing_of(&members[i], group);
		struct actor *actor = members[i].actor;

		if (is_awaited(group->kind, standing))
			add_to_group(group, actor);
		if (standing == STANDING_ELSEWHERE && is_majority && !actor->cause) {
			actor->cause = CAUSE_STRAYED;
			actor->strayed_from = group;
			actor->strayed_into = entered_by(&members[i], group);
			actor->strayed_site = site_of_entry(&members[i], group);
		}
	}
	if (group->kind == GROUP_UNDER_WAY && group->seq)
		find_other_roots(group, members, count);
	ARRAY_SORT(group->actors, group->actor_count, compare_actors);
}

static struct group *group_of_absent(struct job *job, const struct group_key *key, enum api api)
{
	struct group *group;
	const size_t count = open_group(job, key, api, &group);

	if (!count)
		return group;
	find_awaited(group, key->members->list, count);
	if (group->kind == GROUP_UNDER_WAY && key->members->is_partial)
		group->kind = GROUP_UNKNOWN;
	return group;
}

struct group *group_of_collective(struct job *job, const struct wait *wait,
				  const struct live_target *target)
{
	const enum api api = wait->thread->api;
	const struct live_comm *own = actor_comm(wait->vertex.owner, api, target->comm);
	const struct group_key key = {
		.members = members_of(job, wait->vertex.owner, api, target->comm),
		.name = target->name,
		.kind = GROUP_UNKNOWN,
		.comm = target->comm,
		.seq = own && !own->seq_unknown ? target->seq : 0,
		.is_nonblocking = wait->is_stalled && api_communicates_on_host(api) &&
				  !same_collective(target->name, wait->thread->call),
	};
	struct group *group = group_of_absent(job, &key, api);

	group->record = group->record ?: own;
	return group;
}

struct group *group_of_job(struct job *job, const struct name *call)
{
	const struct group_key key = {
		.members = members_of_world(job), .name = call, .kind = GROUP_UNKNOWN};

	return group_of_absent(job, &key, WORLD_API);
}

/* Those that have finished will send no more, so they are to blame only if nobody else can. */
struct group *group_of_senders(struct job *job, const struct actor *waiter, enum api api,
			       uint64_t comm)
{
	const struct members *members = members_of(job, waiter, api, comm);
	const struct group_key key = {
		.members = members, .name = &name_empty, .kind = GROUP_ANY, .comm = comm};
	struct group *group;
	const size_t count = open_group(job, &key, api, &group);
	bool one_is_free = false;

	for (size_t i = 0; i < count; i++)
		one_is_free |= !actor_is_finalizing(members->list[i].actor) &&
			       !actor_waits_for_others(members->list[i].actor);
	for (size_t i = 0; i < count; i++)
		if (!one_is_free || !actor_is_finalizing(members->list[i].actor))
			add_to_group(group, members->list[i].actor);
	if (count)
		ARRAY_SORT(group->actors, group->actor_count, compare_actors);
	if (count && members->is_partial && !one_is_free)
		add_edge(&group->vertex, &job->unknown.vertex);
	return group;
}

void groups_free(struct job *job)
{
	for (size_t i = 0; i < job->groups.count; i++) {
		struct group *group = job->groups.values[i];

		vertex_free(&group->vertex);
		free(group->actors);
		free(group->listed);
	}
	vertex_free(&job->suspects.vertex);
	vertex_free(&job->unknown.vertex);
	map_free(&job->groups);
	members_free(job);
}
