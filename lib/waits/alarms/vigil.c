#include "lib/waits/alarms/vigil.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/waits/alarms/deaths.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

static const struct finding nothing = {.kind = ALERT_KIND_COUNT};

static uint64_t hash_verdict(const struct job *job)
{
	SCOPED_BUFFER line = {0};

	put_verdict(&line, job, SIZE_MAX);
	return alert_key("%" PRIu64 " %s", job_id(job), buffer_text(&line));
}

static int64_t longest_stall(const struct job *job)
{
	int64_t longest_ns = 0;

	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			if (job->actors[i]->waits[j]->is_stalled)
				longest_ns =
					MAX(longest_ns, job->actors[i]->waits[j]->thread->quiet_ns);
	return longest_ns;
}

/* A wait that has timed out is no recovery, though its rank takes a while to end. */
static size_t count_failures(const struct job *job)
{
	size_t count = 0;

	for (size_t i = 0; i < job->process_count; i++)
		count += process_has_failed(job->actors[i]->process) ||
			 job->actors[i]->process->flags & STATUS_PEER_FAILED;
	return count;
}

/* Whether the job may have ranks on nodes that are not seen, where the cause may then lie. */
static bool may_run_elsewhere(const struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++)
		if (job->actors[i]->process->local_size >= job_size(job))
			return false;
	return job->seen_ranks < job_size(job);
}

static bool knows_culprits(const struct job *job)
{
	if (job->verdict == ROLE_STALLED)
		return false;
	if (!may_run_elsewhere(job))
		return true;
	for (size_t i = 0; i < job->actor_count; i++) {
		const struct actor *actor = job->actors[i];

		if (actor->role == job->verdict && (!actor->process || actor->is_suspect))
			return false;
	}
	return true;
}

/* It has no fault that is known, and waits for no other rank: it may be merely slow. */
static bool may_be_slow(const struct actor *actor)
{
	if (actor->role != ROLE_CULPRIT || actor->cause || actor->in_cycle)
		return false;
	return !actor_waits_for_others(actor);
}

static bool keeps_calling(const struct actor *actor)
{
	const struct live_thread *thread = actor_telling_thread(actor);

	return thread && thread->quiet_ns < STALL_NS && !(thread->flags & WAIT_POLLING) &&
	       !actor->vertex.next_count;
}

static bool all_culprits(const struct job *job, bool (*test)(const struct actor *))
{
	for (size_t i = 0; i < job->actor_count; i++)
		if (job->actors[i]->role == job->verdict && !test(job->actors[i]))
			return false;
	return true;
}

/* As when a server rank idles while the others compute. One rank alone may merely be spinning. */
static bool works_on(const struct job *job)
{
	const struct actor *first = NULL;

	if (!all_culprits(job, may_be_slow) || !all_culprits(job, keeps_calling))
		return false;
	for (size_t i = 0; i < job->process_count; i++) {
		if (!keeps_calling(job->actors[i]))
			continue;
		first = first ?: job->actors[i];
		if (job->actors[i]->rank != first->rank)
			return true;
	}
	return false;
}

static bool is_in_init(const struct actor *actor)
{
	return actor->wait_count && !actor_is_halted(actor) &&
	       call_has_role(actor->waits[0]->thread->call, CALL_OPENS_WORLD);
}

/* A large job takes long to start. No rank is late, unless it is on a node that is not seen. */
static bool is_starting(const struct job *job)
{
	for (size_t i = 0; i < job->process_count; i++)
		if (!is_in_init(job->actors[i]))
			return false;
	return job->seen_ranks >= job_size(job) || may_run_elsewhere(job);
}

static int64_t patience_for(const struct job *job)
{
	return job->verdict == ROLE_STALLED || works_on(job) || is_starting(job)
		       ? HANG_LONG_PATIENCE_NS
		       : HANG_PATIENCE_NS;
}

/*
 * The same rank, held up after another line, is another cause. Of several culprits it is the
 * lowest's line, since they are in the order of joining, which changes with the daemon.
 */
static const char *resting_site(const struct job *job)
{
	const struct actor *lowest = NULL;

	for (size_t i = 0; i < job->process_count; i++) {
		const struct actor *actor = job->actors[i];
		const struct live_thread *thread = actor_telling_thread(actor);

		if (actor->role == job->verdict && thread && thread->quiet_ns >= HANG_PATIENCE_NS &&
		    (!lowest || actor->rank < lowest->rank))
			lowest = actor;
	}
	return lowest ? text_of(actor_telling_thread(lowest)->site) : "";
}

static uint64_t key_of_round(const struct vigil *vigil, const struct job *job, unsigned round)
{
	return alert_key("%" PRIu64 " %u %s", vigil->verdict, round, resting_site(job));
}

/* A `resumed` row has the key of the hang that it ends. */
static struct finding judge_verdict(struct vigil *vigil, const struct job *job,
				    const struct ledger *ledger, int64_t now)
{
	const struct ledger_row *standing = ledger_standing(ledger, ALERT_HANG, job_id(job));
	const int64_t lasted_ns = longest_stall(job);
	int64_t longest_cleared_ns = 0;
	unsigned round = 0;

	if (vigil->is_told || MIN(now - vigil->verdict_ns, lasted_ns) < patience_for(job))
		return nothing;
	for (const struct ledger_row *row;
	     (row = ledger_find(ledger, ALERT_HANG, key_of_round(vigil, job, round))); round++) {
		const struct ledger_row *end = ledger_find(ledger, ALERT_RESUMED, row->key);

		vigil->is_told = row == standing;
		if (vigil->is_told)
			return nothing;
		if (end)
			longest_cleared_ns = MAX(longest_cleared_ns, end->lasted_ns);
	}
	/* A rank that writes each checkpoint is one cause, until it takes far longer. */
	if (all_culprits(job, may_be_slow) && lasted_ns < 2 * longest_cleared_ns)
		return nothing;
	vigil->is_told = true;
	return (struct finding){ALERT_HANG, key_of_round(vigil, job, round), lasted_ns,
				knows_culprits(job)};
}

/* A verdict also goes when its job is killed, when ranks drop out of sight, and with the daemon. */
static struct finding judge_calm(const struct vigil *vigil, const struct job *job,
				 const struct ledger *ledger, int64_t now)
{
	const struct ledger_row *standing = ledger_standing(ledger, ALERT_HANG, job_id(job));
	const bool would_show = vigil->has_seen_verdict ||
				now - vigil->began_ns > STALL_WITHOUT_TARGET_NS + NS_PER_S ||
				!job_is_running(job);

	if (!standing || !would_show || count_failures(job) > vigil->failures || !job->seen_ranks ||
	    job->seen_ranks < vigil->seen_ranks)
		return nothing;
	return (struct finding){ALERT_RESUMED, standing->key,
				standing->lasted_ns + now - standing->ts, false};
}

struct finding vigil_look(struct vigil *vigil, const struct job *job, const struct ledger *ledger,
			  int64_t now)
{
	const uint64_t verdict = job->verdict ? hash_verdict(job) : 0;
	const bool is_new = verdict != vigil->verdict;

	if (!vigil->has_begun)
		*vigil = (struct vigil){.has_begun = true, .began_ns = now};
	if (is_new) {
		vigil->verdict_ns = now;
		vigil->is_told = false;
	}
	vigil->verdict = verdict;
	if (!verdict)
		return judge_calm(vigil, job, ledger, now);
	vigil->has_seen_verdict = true;
	/* Not while the job is being torn down, when verdicts come and go. */
	if (now - vigil->verdict_ns >= HANG_PATIENCE_NS) {
		vigil->seen_ranks = job->seen_ranks;
		vigil->failures = count_failures(job);
	}
	return judge_verdict(vigil, job, ledger, now);
}
