#include "lib/waits/graph.h"

#include "lib/base/memory.h"

bool is_finalize(const struct name *call)
{
	return call_has_role(call, CALL_CLOSES_WORLD);
}

bool meets_whole_job(const struct name *call)
{
	return is_finalize(call) || call_has_role(call, CALL_OPENS_WORLD);
}

void add_edge(struct vertex *from, struct vertex *to)
{
	*ARRAY_PUSH(from->next, from->next_count) = to;
	*ARRAY_PUSH(to->previous, to->previous_count) = from;
}

void vertex_free(struct vertex *vertex)
{
	free(vertex->next);
	free(vertex->previous);
}

struct actor *job_add_actor(struct job *job, int32_t rank, const struct live_process *process,
			    enum cause cause)
{
	struct actor *actor = must_calloc(1, sizeof(*actor));

	*actor = (struct actor){.vertex.owner = actor,
				.index = job->actor_count,
				.rank = rank,
				.process = process,
				.cause = cause};
	*ARRAY_PUSH(job->actors, job->actor_count) = actor;
	return actor;
}

struct actor **job_speaker(struct job *job, int32_t rank)
{
	return map_get(&job->by_rank, &rank, sizeof(rank), sizeof(struct actor *));
}

struct actor *job_actor(struct job *job, int32_t rank)
{
	struct actor **place = job_speaker(job, rank);

	if (!*place)
		*place = job_add_actor(job, rank, NULL, CAUSE_UNTRACED);
	return *place;
}

void for_each_wait(struct job *job, void (*visit)(struct job *, struct wait *))
{
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			visit(job, job->actors[i]->waits[j]);
}

uint64_t job_id(const struct job *job)
{
	return job->actors[0]->process->info.job;
}

bool job_is_running(const struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++)
		if (job->actors[i]->process->state == STATE_RUNNING)
			return true;
	return false;
}

size_t job_size(const struct job *job)
{
	return job->world_size ? (size_t)job->world_size : job->by_rank.count;
}

bool is_main_thread(const struct live_process *process, const struct live_thread *thread)
{
	return thread->tid == process->info.pid;
}

bool may_wait_for_others(const struct live_process *process, const struct live_thread *thread)
{
	if (!api_has(thread->api, TRAIT_COMMUNICATES))
		return api_has(thread->api, TRAIT_KERNELS) &&
		       process->flags & STATUS_DEVICE_COMMS_UNSEEN;
	return thread->target_count ? thread->targets[0].kind != TARGET_KERNEL
				    : !call_has_role(thread->call, CALL_NEEDS_NO_PEER);
}

bool actor_waits_for_others(const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->is_stalled &&
		    may_wait_for_others(actor->process, actor->waits[i]->thread))
			return true;
	return false;
}

bool actor_is_halted(const struct actor *actor)
{
	return actor->cause == CAUSE_DIED || actor->cause == CAUSE_SUSPENDED ||
	       actor->cause == CAUSE_FAILED;
}

bool actor_is_finalizing(const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (is_finalize(actor->waits[i]->thread->call))
			return true;
	return actor->process && actor->process->flags & STATUS_MPI_FINISHED;
}

int compare_actors(const void *left, const void *right)
{
	const struct actor *a = *(const struct actor *const *)left;
	const struct actor *b = *(const struct actor *const *)right;

	return a->rank != b->rank ? ORDER(a->rank, b->rank) : ORDER(a->index, b->index);
}

static bool says_more(const struct live_thread *a, const struct live_thread *b)
{
	if (!a->flags != !b->flags)
		return a->flags;
	if (!a->call->length != !b->call->length)
		return a->call->length;
	return a->flags ? a->age_ns > b->age_ns : a->quiet_ns < b->quiet_ns;
}

const struct live_thread *actor_telling_thread(const struct actor *actor)
{
	const struct live_thread *best = NULL;
	size_t next = 0; /* the waits are in the order of their threads */

	for (size_t i = 0; actor->process && i < actor->process->thread_count; i++) {
		const struct live_thread *thread = &actor->process->threads[i];
		const bool has_wait =
			next < actor->wait_count && actor->waits[next]->thread == thread;

		if (has_wait && actor->waits[next++]->is_listener)
			continue;
		if (!best || says_more(thread, best))
			best = thread;
	}
	return best;
}

int32_t target_root(const struct live_target *target)
{
	return target && target->kind == TARGET_COLLECTIVE && target->tag > 0 ? target->tag - 1
									      : -1;
}

const char *thread_kernel(const struct live_thread *thread)
{
	for (size_t i = 0; thread->flags && i < thread->target_count; i++)
		if (thread->targets[i].kind == TARGET_KERNEL && thread->targets[i].name->length)
			return thread->targets[i].name->text;
	return NULL;
}
