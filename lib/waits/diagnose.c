/* From a snapshot to each job's graph. */
#include "lib/waits/graph.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/waits/groups.h"
#include "lib/waits/verdict.h"

#define MEMBERS_PER_JOB (512 * 1024)
#define VISITS_PER_JOB (1024 * 1024)
/* The call under which the agent shows the messages that `delay` rules hold back. */
#define HELD_BACK_CALL "delayed_send"

void node_link(struct node *from, struct node *to)
{
	*ARRAY_PUSH(from->next, from->next_count) = to;
	*ARRAY_PUSH(to->previous, to->previous_count) = from;
}

void node_free(struct node *node)
{
	free(node->next);
	free(node->previous);
}

static struct actor *add_actor(struct job *job, int32_t rank, const struct live_process *process,
			       enum cause cause)
{
	struct actor *actor = must_calloc(1, sizeof(*actor));

	*actor = (struct actor){.node.owner = actor,
				.index = job->actor_count,
				.rank = rank,
				.process = process,
				.cause = cause};
	*ARRAY_PUSH(job->actors, job->actor_count) = actor;
	return actor;
}

static struct actor **rank_place(struct job *job, int32_t rank)
{
	return map_get(&job->by_rank, &rank, sizeof(rank), sizeof(struct actor *));
}

struct actor *job_actor(struct job *job, int32_t rank)
{
	struct actor **place = rank_place(job, rank);

	if (!*place)
		*place = add_actor(job, rank, NULL, CAUSE_UNTRACED);
	return *place;
}

static enum cause cause_of(const struct live_process *process)
{
	switch (process->state) {
	case STATE_DIED:
		return CAUSE_DIED;
	case STATE_EXITED:
		return CAUSE_EXITED;
	case STATE_DETACHED:
		return CAUSE_DETACHED;
	default:
		break;
	}
	if (process->flags & (STATUS_FAILED_SILENT | STATUS_FAILED_HANG))
		return CAUSE_FAILED;
	return process->is_suspended ? CAUSE_SUSPENDED : CAUSE_NONE;
}

/* Of a rank's processes, the others wait for the one that communicates, not for its children. */
static int claim_to_rank(const struct live_process *process)
{
	const bool communicates = process->comm_count || process->flags & STATUS_MPI_STARTED;

	return 2 * communicates + (process->state == STATE_RUNNING);
}

static bool is_communication(const struct live_thread *thread)
{
	return thread->api == API_MPI || thread->api == API_NCCL;
}

static bool only_receives(const struct live_thread *thread, bool from_any)
{
	for (size_t i = 0; i < thread->target_count; i++)
		if (thread->targets[i].kind != TARGET_RECV ||
		    (from_any && thread->targets[i].peer != PEER_ANY))
			return false;
	return thread->target_count > 0;
}

/* A thread that listens while its process works on, or that looks for mail now and then. */
static bool is_listener(const struct live_process *process, const struct live_thread *thread,
			int64_t stall_ns)
{
	if (thread->api != API_MPI || !only_receives(thread, false))
		return false;
	if (thread->flags & WAIT_POLLING && only_receives(thread, true))
		return true;
	for (size_t i = 0; i < process->thread_count; i++)
		if (process->threads[i].api == API_MPI && process->threads[i].quiet_ns < stall_ns)
			return true;
	return false;
}

static bool is_stalled(const struct live_process *process, const struct live_thread *thread,
		       int64_t stall_ns)
{
	const bool has_target = thread->target_count || is_finalize(thread->call) ||
				process->flags & STATUS_ATTACHED;

	return thread->quiet_ns >= (has_target ? stall_ns : STALL_WITHOUT_TARGET_NS) &&
	       !is_listener(process, thread, stall_ns);
}

/* MPI_Sendrecv, its relatives and a group of NCCL calls show all their parts until they end. */
static bool hides_progress(const struct live_thread *thread)
{
	return thread->target_count > 1 &&
	       (thread->api == API_NCCL || strstr(thread->call->text, "Sendrecv"));
}

static void add_wait(struct actor *actor, const struct live_thread *thread)
{
	struct wait *wait = must_calloc(1, sizeof(*wait));

	wait->node.owner = actor;
	wait->thread = thread;
	wait->hides_progress = hides_progress(thread);
	for (size_t i = 0; i < thread->target_count && !is_finalize(thread->call); i++)
		ARRAY_PUSH(wait->links, wait->link_count)->target = &thread->targets[i];
	*ARRAY_PUSH(actor->waits, actor->wait_count) = wait;
}

static void add_process(struct job *job, const struct live_process *process)
{
	struct actor *actor = add_actor(job, process->info.rank, process, cause_of(process));
	struct actor **place = rank_place(job, actor->rank);

	job->process_count++;
	if (process->world_size > job->world_size)
		job->world_size = process->world_size;
	if (!*place || claim_to_rank(process) >= claim_to_rank((*place)->process))
		*place = actor;
	for (size_t i = 0; process->state == STATE_RUNNING && i < process->thread_count; i++)
		if (process->threads[i].flags)
			add_wait(actor, &process->threads[i]);
}

static void look_for_first_stall(struct job *job, struct wait *wait)
{
	if (is_stalled(wait->node.owner->process, wait->thread, STALL_NS))
		job->stall_ns = STALL_FOLLOWING_NS;
}

static void mark_stall(struct job *job, struct wait *wait)
{
	wait->is_stalled = is_stalled(wait->node.owner->process, wait->thread, job->stall_ns);
}

static void resolve(struct job *job, struct wait *wait)
{
	const enum api api = wait->thread->api;

	for (size_t i = 0; i < wait->link_count; i++) {
		struct link *link = &wait->links[i];
		const struct live_target *target = link->target;

		if (target->kind == TARGET_KERNEL)
			continue;
		if (target->kind == TARGET_COLLECTIVE)
			link->group = group_of_collective(job, wait->node.owner, api, target);
		else if (target->peer == PEER_ANY)
			link->group = group_of_senders(job, wait->node.owner, api, target->comm);
		else if (target->peer >= 0)
			link->actor = job_actor(job, target->peer);
	}
	if (is_finalize(wait->thread->call))
		ARRAY_PUSH(wait->links, wait->link_count)->group = group_of_unfinished(job);
}

static bool receives(const struct link *link, const struct live_target *send, int32_t sender)
{
	const struct live_target *target = link->target;

	return target && !link->match && target->kind == TARGET_RECV &&
	       target->comm == send->comm && (target->peer == sender || target->peer == PEER_ANY) &&
	       (target->tag == send->tag || target->tag == TAG_ANY);
}

static void match_send(const struct wait *wait, struct link *send)
{
	const bool is_held_back = !strcmp(wait->thread->call->text, HELD_BACK_CALL);
	struct actor *sender = wait->node.owner, *receiver = send->actor;

	if (!receiver || send->target->kind != TARGET_SEND || sender->cause || receiver->cause)
		return;
	for (size_t i = 0; i < receiver->wait_count; i++) {
		const struct wait *other = receiver->waits[i];

		for (size_t j = 0; other->thread->api == wait->thread->api && j < other->link_count;
		     j++) {
			if (!receives(&other->links[j], send->target, sender->rank))
				continue;
			if (!is_held_back)
				send->match = other->links[j].match =
					wait->hides_progress || other->hides_progress
						? MATCH_POSSIBLE
						: MATCH_CERTAIN;
			else if (other->is_stalled)
				sender->cause = CAUSE_DELAYING;
			return;
		}
	}
}

static void match_sends(struct job *job, struct wait *wait)
{
	(void)job;
	for (size_t i = 0; i < wait->link_count; i++)
		match_send(wait, &wait->links[i]);
}

static struct node *awaited_node(const struct link *link)
{
	if (link->match == MATCH_CERTAIN)
		return NULL;
	if (link->group)
		return link->group->actor_count ? &link->group->node : NULL;
	return link->actor ? &link->actor->node : NULL;
}

bool is_blind(const struct wait *wait)
{
	return wait->is_stalled && wait->thread->flags & WAIT_FOUND &&
	       wait->thread->api == API_MPI && !is_finalize(wait->thread->call);
}

/* Whoever is not in such a call too is the likelier cause; but it is a guess, and no deadlock. */
static void link_blind_wait(struct job *job, struct wait *wait)
{
	struct group *others = group_of_unexcused(job);

	if (others->actor_count)
		node_link(&wait->node, &others->node);
	wait->node.may_go_on = true;
}

static void link_wait(struct job *job, struct wait *wait)
{
	const unsigned flags = wait->thread->flags;
	const bool one_may_do = flags & WAIT_FOR_ANY || wait->hides_progress;

	if (!wait->is_stalled || wait->node.owner->cause == CAUSE_SUSPENDED ||
	    wait->node.owner->cause == CAUSE_FAILED)
		return;
	if (is_blind(wait)) {
		link_blind_wait(job, wait);
		return;
	}
	wait->node.needs_all = !one_may_do;
	/* A thread that polls is free to give up. */
	wait->node.may_go_on = flags & WAIT_POLLING || (one_may_do && flags & WAIT_TRUNCATED);
	for (size_t i = 0; i < wait->link_count; i++) {
		struct node *awaited = awaited_node(&wait->links[i]);

		if (awaited)
			node_link(&wait->node, awaited);
		if ((!awaited && one_may_do) || wait->links[i].match == MATCH_POSSIBLE)
			wait->node.may_go_on = true;
	}
}

static bool has_stall(const struct actor *actor, enum api api)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->is_stalled && actor->waits[i]->thread->api == api)
			return true;
	return false;
}

/* Whether a thread that is not stalled could yet make the MPI call that others wait for. */
static bool has_free_thread(const struct job *job, const struct actor *actor)
{
	for (size_t i = 0; i < actor->process->thread_count; i++) {
		const struct live_thread *thread = &actor->process->threads[i];
		const bool is_active = thread->call->length && thread->quiet_ns < job->stall_ns;

		if (is_active || (thread->api == API_MPI && !thread->flags))
			return true;
	}
	for (size_t i = 0; i < actor->wait_count; i++)
		if (!actor->waits[i]->is_stalled)
			return true;
	return false;
}

static bool is_awaited_in_mpi(const struct actor *actor)
{
	for (size_t i = 0; i < actor->node.previous_count; i++) {
		const struct node *node = actor->node.previous[i];

		if (node->owner
			    ? ((const struct wait *)node)->thread->api == API_MPI
			    : node->previous_count && ((const struct group *)node)->api == API_MPI)
			return true;
	}
	return false;
}

static void link_actor(const struct job *job, struct actor *actor)
{
	const bool in_nccl = has_stall(actor, API_NCCL);
	bool host_is_stalled = false;

	if (!actor->cause && actor_is_finalizing(actor) && is_awaited_in_mpi(actor))
		actor->cause = CAUSE_FINALIZING;
	for (size_t i = 0; i < actor->wait_count; i++) {
		struct wait *wait = actor->waits[i];

		if (!wait->is_stalled)
			continue;
		host_is_stalled |= wait->thread->api != API_NCCL;
		/* A device that is stuck in NCCL holds up whoever waits for it. */
		if (in_nccl && !is_communication(wait->thread))
			node_link(&wait->node, &actor->node);
		else if (!actor->cause)
			node_link(&actor->node, &wait->node);
	}
	if (has_stall(actor, API_MPI))
		actor->node.may_go_on = has_free_thread(job, actor);
	else /* NCCL runs beside the host, which may still come to its MPI calls. */
		actor->node.may_go_on = !host_is_stalled && is_awaited_in_mpi(actor);
}

static void for_each_wait(struct job *job, void (*visit)(struct job *, struct wait *))
{
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			visit(job, job->actors[i]->waits[j]);
}

void diagnose(const struct live_state *state, struct map *jobs)
{
	*jobs = (struct map){0};
	for (size_t i = 0; i < state->process_count; i++) {
		const struct live_process *process = &state->processes[i];

		add_process(map_get(jobs, &process->info.job, sizeof(process->info.job),
				    sizeof(struct job)),
			    process);
	}
	for (size_t i = 0; i < jobs->count; i++) {
		struct job *job = jobs->values[i];

		job->members_left = MEMBERS_PER_JOB;
		job->visits_left = VISITS_PER_JOB;
		job->stall_ns = STALL_NS;
		for_each_wait(job, look_for_first_stall);
		for_each_wait(job, mark_stall);
		for_each_wait(job, resolve);
		for_each_wait(job, match_sends);
		for_each_wait(job, link_wait);
		for (size_t j = 0; j < job->process_count; j++)
			link_actor(job, job->actors[j]);
		job_judge(job);
	}
}

static void actor_free(struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++) {
		node_free(&actor->waits[i]->node);
		free(actor->waits[i]->links);
		free(actor->waits[i]);
	}
	node_free(&actor->node);
	free(actor->waits);
	free(actor);
}

void diagnosis_free(struct map *jobs)
{
	for (size_t i = 0; i < jobs->count; i++) {
		struct job *job = jobs->values[i];

		groups_free(job);
		for (size_t j = 0; j < job->actor_count; j++)
			actor_free(job->actors[j]);
		free(job->actors);
		map_free(&job->by_rank);
	}
	map_free(jobs);
}
