#include "lib/waits/diagnose.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/waits/groups.h"
#include "lib/waits/members.h"
#include "lib/waits/stalls.h"
#include "lib/waits/suspects.h"
#include "lib/waits/verdict.h"

#define MEMBERS_PER_JOB (512 * 1024)
#define VISITS_PER_JOB (1024 * 1024)
/* The call under which the agent shows the messages that `delay` rules hold back. */
#define HELD_BACK_CALL "delayed_send"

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

/*
 * Of a rank's processes, the others wait for one of the latest attempt, and for the one that
 * communicates: not for its children, nor for what is left of an earlier run.
 */
static int64_t claim_to_rank(const struct live_process *process)
{
	bool communicates = process->comm_count || process->flags & STATUS_MPI_STARTED;
	bool has_called = false;

	for (size_t i = 0; i < process->thread_count; i++) {
		const struct live_thread *thread = &process->threads[i];

		has_called |= thread->call->length > 0;
		communicates |= thread->flags && meets_whole_job(thread->call);
	}
	return 8 * (int64_t)process->attempt + 4 * communicates +
	       2 * (process->state == STATE_RUNNING) + has_called;
}

/* An exchange, or a group of operations on a device, shows all its parts until it ends. */
static bool hides_progress(const struct live_thread *thread)
{
	return thread->target_count > 1 && (api_has(thread->api, TRAIT_ON_DEVICE) ||
					    call_has_role(thread->call, CALL_EXCHANGES));
}

static void add_wait(struct actor *actor, const struct live_thread *thread)
{
	struct wait *wait = must_calloc(1, sizeof(*wait));

	wait->vertex.owner = actor;
	wait->thread = thread;
	wait->hides_progress = hides_progress(thread);
	for (size_t i = 0; i < thread->target_count && !meets_whole_job(thread->call); i++)
		ARRAY_PUSH(wait->needs, wait->need_count)->target = &thread->targets[i];
	*ARRAY_PUSH(actor->waits, actor->wait_count) = wait;
}

static void add_process(struct job *job, const struct live_process *process)
{
	struct actor *actor = job_add_actor(job, process->info.rank, process, cause_of(process));
	struct actor **place = job_speaker(job, actor->rank);

	job->process_count++;
	if (process->world_size > job->world_size)
		job->world_size = process->world_size;
	if (!*place || claim_to_rank(process) >= claim_to_rank((*place)->process))
		*place = actor;
	for (size_t i = 0; process->state == STATE_RUNNING && i < process->thread_count; i++)
		if (process->threads[i].flags)
			add_wait(actor, &process->threads[i]);
}

static void resolve(struct job *job, struct wait *wait)
{
	const enum api api = wait->thread->api;

	for (size_t i = 0; i < wait->need_count; i++) {
		struct need *need = &wait->needs[i];
		const struct live_target *target = need->target;

		if (target->kind == TARGET_KERNEL)
			continue;
		if (target->kind == TARGET_COLLECTIVE)
			need->group = group_of_collective(job, wait, target);
		else if (target->peer == PEER_ANY)
			need->group = group_of_senders(job, wait->vertex.owner, api, target->comm);
		else
			need->actor = peer_of(job, wait->vertex.owner, api, target);
	}
	if (meets_whole_job(wait->thread->call))
		ARRAY_PUSH(wait->needs, wait->need_count)->group =
			group_of_job(job, wait->thread->call);
	wait->is_blind = wait->is_stalled && !actor_is_halted(wait->vertex.owner) &&
			 (!wait->need_count || !api_has(api, TRAIT_COMMUNICATES)) &&
			 may_wait_for_others(wait->vertex.owner->process, wait->thread);
}

static bool receives(const struct need *need, const struct live_target *send, int32_t sender)
{
	const struct live_target *target = need->target;

	return target && !need->match && target->kind == TARGET_RECV &&
	       target->comm == send->comm &&
	       (need->actor ? need->actor->rank == sender : target->peer == PEER_ANY) &&
	       (target->tag == send->tag || target->tag == TAG_ANY);
}

static void match_send(const struct wait *wait, struct need *send)
{
	const bool is_held_back = !strcmp(wait->thread->call->text, HELD_BACK_CALL);
	struct actor *sender = wait->vertex.owner, *receiver = send->actor;

	if (!receiver || send->target->kind != TARGET_SEND || sender->cause || receiver->cause)
		return;
	for (size_t i = 0; i < receiver->wait_count; i++) {
		const struct wait *other = receiver->waits[i];

		for (size_t j = 0; other->thread->api == wait->thread->api && j < other->need_count;
		     j++) {
			if (!receives(&other->needs[j], send->target, sender->rank))
				continue;
			if (!is_held_back)
				send->match = other->needs[j].match =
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
	for (size_t i = 0; i < wait->need_count; i++)
		match_send(wait, &wait->needs[i]);
}

/* NULL if no other process holds it up: it is the rank's own work, or is under way. */
static struct vertex *awaited_vertex(struct job *job, const struct need *need)
{
	if (need->match == MATCH_CERTAIN)
		return NULL;
	if (need->actor)
		return &need->actor->vertex;
	if (need->group && need->group->actor_count)
		return &need->group->vertex;
	if (need->group ? need->group->kind == GROUP_UNDER_WAY
			: need->target->kind == TARGET_KERNEL)
		return NULL;
	return &job->unknown.vertex;
}

static void connect_wait(struct job *job, struct wait *wait)
{
	const unsigned flags = wait->thread->flags;
	const bool one_may_do = flags & WAIT_FOR_ANY || wait->hides_progress;

	if (!wait->is_stalled || wait->is_blind || actor_is_halted(wait->vertex.owner))
		return;
	wait->vertex.needs_all = !one_may_do;
	/* A thread that polls is free to give up. */
	wait->vertex.may_go_on = flags & WAIT_POLLING || (one_may_do && flags & WAIT_TRUNCATED);
	for (size_t i = 0; i < wait->need_count; i++) {
		struct vertex *awaited = awaited_vertex(job, &wait->needs[i]);

		if (awaited)
			add_edge(&wait->vertex, awaited);
		if ((!awaited && one_may_do) || wait->needs[i].match == MATCH_POSSIBLE)
			wait->vertex.may_go_on = true;
	}
	/* What did not fit may lead anywhere. */
	if (flags & WAIT_TRUNCATED)
		add_edge(&wait->vertex, &job->unknown.vertex);
}

static void connect_if_blind(struct job *job, struct wait *wait)
{
	if (wait->is_blind)
		connect_blind_wait(job, wait);
}

static bool communicates_on_device(enum api api)
{
	return api_has(api, TRAIT_ON_DEVICE);
}

static bool has_stall(const struct actor *actor, bool (*is_of_kind)(enum api))
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->is_stalled && is_of_kind(actor->waits[i]->thread->api))
			return true;
	return false;
}

/* Whether a thread that is not stalled could yet make the call that others wait for. */
static bool has_free_thread(const struct job *job, const struct actor *actor)
{
	for (size_t i = 0; i < actor->process->thread_count; i++) {
		const struct live_thread *thread = &actor->process->threads[i];
		const bool is_active = thread->call->length && thread->quiet_ns < job->stall_ns;

		if (is_active || (api_communicates_on_host(thread->api) && !thread->flags))
			return true;
	}
	/* A listener wakes only if some rank is free to send to it. */
	for (size_t i = 0; i < actor->wait_count; i++) {
		const struct wait *wait = actor->waits[i];

		if (!wait->is_stalled && (!wait->is_listener || job->has_free_ranks ||
					  wait->thread->flags & WAIT_POLLING))
			return true;
	}
	return false;
}

static bool is_awaited_on_host(const struct actor *actor)
{
	for (size_t i = 0; i < actor->vertex.previous_count; i++) {
		const struct vertex *vertex = actor->vertex.previous[i];
		const enum api api = vertex->owner ? ((const struct wait *)vertex)->thread->api
						   : ((const struct group *)vertex)->api;

		if ((vertex->owner || vertex->previous_count) && api_communicates_on_host(api))
			return true;
	}
	return false;
}

static void connect_actor(const struct job *job, struct actor *actor)
{
	const bool device_is_stalled = has_stall(actor, communicates_on_device);
	bool host_is_stalled = false;

	if (!actor->cause && actor_is_finalizing(actor) && is_awaited_on_host(actor))
		actor->cause = CAUSE_FINALIZING;
	for (size_t i = 0; i < actor->wait_count; i++) {
		struct wait *wait = actor->waits[i];

		if (!wait->is_stalled)
			continue;
		host_is_stalled |= !communicates_on_device(wait->thread->api);
		/* A device that is stuck in a collective holds up those that wait for it. */
		if (device_is_stalled && !api_has(wait->thread->api, TRAIT_COMMUNICATES))
			add_edge(&wait->vertex, &actor->vertex);
		else if (!actor->cause)
			add_edge(&actor->vertex, &wait->vertex);
	}
	if (has_stall(actor, api_communicates_on_host))
		actor->vertex.may_go_on = has_free_thread(job, actor);
	else /* The host runs beside a stalled device, and may still make the awaited call. */
		actor->vertex.may_go_on = !host_is_stalled && is_awaited_on_host(actor);
}

static void count_ranks(struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++) {
		const struct actor *actor = job->actors[i];

		if (*job_speaker(job, actor->rank) != actor || actor->cause == CAUSE_DETACHED)
			continue;
		job->seen_ranks++;
		job->has_free_ranks |= !actor_waits_for_others(actor);
	}
	job->has_free_ranks |= job->seen_ranks < job_size(job);
}

static void diagnose_job(struct job *job)
{
	job->members_left = MEMBERS_PER_JOB;
	job->visits_left = VISITS_PER_JOB;
	find_stalls(job);
	count_ranks(job);
	for_each_wait(job, resolve);
	for_each_wait(job, match_sends);
	find_suspects(job);
	for_each_wait(job, connect_wait);
	for_each_wait(job, connect_if_blind);
	for (size_t i = 0; i < job->process_count; i++)
		connect_actor(job, job->actors[i]);
	job_judge(job);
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
	for (size_t i = 0; i < jobs->count; i++)
		diagnose_job(jobs->values[i]);
}

static void actor_free(struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++) {
		vertex_free(&actor->waits[i]->vertex);
		free(actor->waits[i]->needs);
		free(actor->waits[i]);
	}
	vertex_free(&actor->vertex);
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
