#include "lib/waits/suspects.h"

/* How likely a rank is to be the one that a blind wait waits for. Likeliest last. */
enum suspicion {
	SUSPICION_NONE,
	SUSPICION_FINALIZING,
	SUSPICION_LISTENING, /* it is in blind waits, but not on its main thread */
	SUSPICION_NOT_WAITING,
	SUSPICION_HALTED,
};

static bool has_blind_wait(const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->is_blind)
			return true;
	return false;
}

static bool may_only_listen(const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++) {
		const struct wait *wait = actor->waits[i];

		if (wait->is_stalled &&
		    (!wait->is_blind || !api_communicates_on_host(wait->thread->api) ||
		     is_main_thread(actor->process, wait->thread)))
			return false;
	}
	return true;
}

static enum suspicion suspicion_of(struct job *job, const struct actor *actor)
{
	if (*job_speaker(job, actor->rank) != actor || actor->cause == CAUSE_DETACHED)
		return SUSPICION_NONE;
	if (actor_is_halted(actor))
		return SUSPICION_HALTED;
	if (actor_is_finalizing(actor))
		return SUSPICION_FINALIZING;
	if (!actor_waits_for_others(actor))
		return SUSPICION_NOT_WAITING;
	return may_only_listen(actor) ? SUSPICION_LISTENING : SUSPICION_NONE;
}

static void add_suspect(struct job *job, struct actor *actor, enum suspicion suspicion)
{
	actor->is_suspect = true;
	add_edge(&job->suspects.vertex, &actor->vertex);
	for (size_t i = 0; suspicion == SUSPICION_LISTENING && i < actor->wait_count; i++) {
		struct wait *wait = actor->waits[i];

		wait->is_listener |= wait->is_stalled;
		wait->is_stalled = wait->is_blind = false;
	}
}

void find_suspects(struct job *job)
{
	enum suspicion most = SUSPICION_NONE;
	bool main_thread_is_blind = false;

	for (size_t i = 0; i < job->process_count; i++) {
		const struct actor *actor = job->actors[i];

		job->blind_count += has_blind_wait(actor);
		main_thread_is_blind |= has_blind_wait(actor) && !may_only_listen(actor);
	}
	for (size_t i = 0; job->blind_count && i < job->process_count; i++) {
		const enum suspicion suspicion = suspicion_of(job, job->actors[i]);

		/* A side thread stands out only where others wait on their main threads. */
		if (suspicion > most && (suspicion != SUSPICION_LISTENING || main_thread_is_blind))
			most = suspicion;
	}
	for (size_t i = 0; most && i < job->process_count; i++)
		if (suspicion_of(job, job->actors[i]) == most)
			add_suspect(job, job->actors[i], most);
	job->suspects.api = WORLD_API;
}

void connect_blind_wait(struct job *job, struct wait *wait)
{
	struct actor *actor = wait->vertex.owner;
	/* With no other candidate, the one rank that all chains of waiting reach is their end. */
	const bool is_the_end = job->world_size == 1 ||
				(job->blind_count == 1 && job->seen_ranks >= job_size(job) &&
				 actor->vertex.previous_count);

	wait->vertex.may_go_on = true;
	if (job->suspects.vertex.next_count)
		add_edge(&wait->vertex, &job->suspects.vertex);
	else if (job->world_size == 2 && api_communicates_on_host(wait->thread->api))
		add_edge(&wait->vertex, &job_actor(job, !actor->rank)->vertex);
	else if (!is_the_end)
		add_edge(&wait->vertex, &job->unknown.vertex);
}
