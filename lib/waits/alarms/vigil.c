#include "lib/waits/alarms/vigil.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/waits/alarms/deaths.h"
#include "lib/waits/render/rank_list.h"

/* More than a program moves that only reports that it is waiting. */
#define BUSY_BYTES_PER_S (16 * KIB)
#define IO_WINDOW_NS (2 * NS_PER_S)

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

static size_t count_failures(const struct job *job)
{
	size_t count = 0;

	for (size_t i = 0; i < job->process_count; i++)
		count += process_has_failed(job->actors[i]->process);
	return count;
}

static void watch_io(struct vigil *vigil, const struct job *job, bool is_new, int64_t now)
{
	uint64_t bytes = 0;

	if (!is_new && now - vigil->io_ns < IO_WINDOW_NS)
		return;
	for (size_t i = 0; i < job->process_count; i++)
		if (job->actors[i]->role == ROLE_CULPRIT)
			bytes += job->actors[i]->process->io_bytes;
	if (is_new)
		vigil->busy_until_ns = 0;
	else if (bytes > vigil->io_bytes && (bytes - vigil->io_bytes) / BUSY_BYTES_PER_S >=
						    (uint64_t)((now - vigil->io_ns) / NS_PER_S))
		vigil->busy_until_ns = now + HANG_PATIENCE_NS;
	vigil->io_bytes = bytes;
	vigil->io_ns = now;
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

	return thread && thread->quiet_ns < STALL_NS && !actor->vertex.next_count;
}

struct signs {
	bool all_may_be_slow, all_keep_calling; /* of the culprits */
	bool is_starting;			/* no rank is through MPI_Init */
	bool holds_up_others;
};

static struct signs read_signs(const struct job *job)
{
	struct signs signs = {job->verdict == ROLE_CULPRIT, true, true, false};

	for (size_t i = 0; i < job->actor_count; i++) {
		const struct actor *actor = job->actors[i];

		if (actor->role == job->verdict) {
			signs.all_may_be_slow &= may_be_slow(actor);
			signs.all_keep_calling &= keeps_calling(actor);
		}
		signs.holds_up_others |= actor_waits_for_others(actor);
		for (size_t j = 0; j < actor->wait_count; j++)
			signs.is_starting &=
				call_has_role(actor->waits[j]->thread->call, CALL_OPENS_WORLD);
		signs.is_starting &=
			!actor->process ||
			(!actor_is_halted(actor) && !(actor->process->flags & STATUS_MPI_STARTED));
	}
	return signs;
}

static int64_t patience_for(const struct vigil *vigil, const struct job *job, struct signs signs,
			    int64_t now)
{
	const bool is_busy_with_io = now < vigil->busy_until_ns;
	const bool seems_healthy =
		signs.all_may_be_slow &&
		(signs.all_keep_calling || is_busy_with_io || !signs.holds_up_others);

	if (!knows_culprits(job))
		return HANG_LONG_PATIENCE_NS;
	if (signs.is_starting && !is_busy_with_io)
		return HANG_STARTING_PATIENCE_NS;
	return seems_healthy ? HANG_LONG_PATIENCE_NS : HANG_PATIENCE_NS;
}

static uint64_t key_of_round(uint64_t verdict, unsigned round)
{
	return alert_key("%" PRIu64 " %u", verdict, round);
}

/* A `resumed` row has the key of the hang that it ends. */
static struct finding judge_verdict(const struct vigil *vigil, const struct job *job,
				    const struct ledger *ledger, int64_t now)
{
	const struct ledger_row *standing = ledger_standing(ledger, ALERT_HANG, job_id(job));
	const struct signs signs = read_signs(job);
	const int64_t lasted_ns = longest_stall(job);
	int64_t longest_cleared_ns = 0;
	unsigned round = 0;

	if (MIN(now - vigil->verdict_ns, lasted_ns) < patience_for(vigil, job, signs, now))
		return nothing;
	for (const struct ledger_row *row;
	     (row = ledger_find(ledger, ALERT_HANG, key_of_round(vigil->verdict, round)));
	     round++) {
		const struct ledger_row *end = ledger_find(ledger, ALERT_RESUMED, row->key);

		if (row == standing)
			return nothing;
		if (end)
			longest_cleared_ns = MAX(longest_cleared_ns, end->lasted_ns);
	}
	/* A rank that writes each checkpoint is one cause, until it takes far longer than it did.
	 */
	if (signs.all_may_be_slow && lasted_ns < 2 * longest_cleared_ns)
		return nothing;
	return (struct finding){ALERT_HANG, key_of_round(vigil->verdict, round), lasted_ns,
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
	if (is_new)
		vigil->verdict_ns = now;
	vigil->verdict = verdict;
	if (!verdict)
		return judge_calm(vigil, job, ledger, now);
	watch_io(vigil, job, is_new, now);
	vigil->has_seen_verdict = true;
	/* Not while the job is being torn down, when verdicts come and go. */
	if (now - vigil->verdict_ns >= HANG_PATIENCE_NS) {
		vigil->seen_ranks = job->seen_ranks;
		vigil->failures = count_failures(job);
	}
	return judge_verdict(vigil, job, ledger, now);
}
