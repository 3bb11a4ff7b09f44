#include "fs/daemon/watch/fates.h"

#include <inttypes.h>
#include <sys/param.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/session/alerts.h"
#include "lib/base/memory.h"
#include "lib/waits/render/phrases.h"

/* Of a job with more restarts than this in sight, only the latest count. */
#define ATTEMPTS_JUDGED 16
#define ABSENT_RANKS_LISTED 65536

int32_t world_size_of(const struct company *company)
{
	int32_t size = 0;

	for (size_t i = 0; i < company->count; i++)
		size = MAX(size, company->processes[i]->world_size);
	return size;
}

bool has_all_ranks(const struct company *company)
{
	struct map ranks = {0};

	for (size_t i = 0; i < company->count; i++)
		if (company->processes[i]->state != STATE_DETACHED)
			map_get(&ranks, &company->processes[i]->info.rank, sizeof(int32_t), 1);

	const bool has_all = ranks.count && ranks.count >= (size_t)world_size_of(company);

	map_free(&ranks);
	return has_all;
}

static void raise_death(struct session *session, const struct company *company,
			const struct death *death, struct alert alert)
{
	const struct live_thread *last = last_call_of(death->first);
	SCOPED_BUFFER story = {0}, text = {0};

	tell_death(&story, company, death);
	alert_text_of_lines(&text, buffer_text(&story));
	buffer_putc(&story, '\n');
	tell_fates(&story, company, death);
	alert.kind = ALERT_DIED;
	alert.ranks = death->culprits;
	alert.rank_count = death->culprit_count;
	alert.site = last && death->culprit_count ? text_of(last->site) : NULL;
	if (*text_of(death->first->last_site) && death->culprit_count)
		alert.site = death->first->last_site->text;
	alert.text = buffer_text(&text);
	alert.lasted_ns = death->first->ended_ns;
	alert.postmortem = buffer_text(&story);
	alerts_raise(session->alerts, &alert);
}

/* Its rank may well go on, so the row has no job, and stands for no death of the job's. */
static void raise_helpers_death(struct session *session, const struct live_process *helper)
{
	const uint64_t key =
		alert_key("helper %" PRIu64 " %d", helper->info.job, helper->ending.signal);
	int32_t rank = helper->info.rank;

	if (!alerts_have(session->alerts, ALERT_DIED, key))
		raise_death(session, &(struct company){&helper, 1, true},
			    &(struct death){helper, &rank, 1, false}, (struct alert){.key = key});
}

static int64_t latest_death_row(struct alerts *alerts, uint64_t job)
{
	const struct ledger *ledger = alerts_lock(alerts);
	int64_t ts = INT64_MIN;

	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->rows[i].kind == ALERT_DIED && ledger->rows[i].job == job)
			ts = ledger->rows[i].ts;
	alerts_unlock(alerts);
	return ts;
}

static struct company company_of_attempt(const struct company *job, uint32_t attempt)
{
	struct company company = {0};

	for (size_t i = 0; i < job->count; i++)
		if (job->processes[i]->attempt == attempt)
			*ARRAY_PUSH(company.processes, company.count) = job->processes[i];
	company.is_whole = has_all_ranks(&company);
	return company;
}

static int64_t age_of_first_failure(const struct company *company)
{
	int64_t age_ns = -1;

	for (size_t i = 0; i < company->count; i++)
		if (!company->processes[i]->is_helper && process_has_failed(company->processes[i]))
			age_ns = MAX(age_ns, company->processes[i]->ended_ns);
	return age_ns;
}

bool raise_deaths(struct session *session, const struct company *job, bool is_local, bool may_wait)
{
	const uint64_t id = job->processes[0]->info.job;
	const int64_t told_ns = latest_death_row(session->alerts, id),
		      now = ts_now(&session->epoch);
	uint32_t latest = 0;
	bool waits = false;

	for (size_t i = 0; i < job->count; i++) {
		latest = MAX(latest, job->processes[i]->attempt);
		if (job->processes[i]->is_helper && process_has_failed(job->processes[i]))
			raise_helpers_death(session, job->processes[i]);
	}
	for (uint32_t attempt = latest - MIN(latest, ATTEMPTS_JUDGED); attempt <= latest;
	     attempt++) {
		const struct company company = company_of_attempt(job, attempt);
		const int64_t age_ns = age_of_first_failure(&company);
		const bool is_untold = age_ns >= 0 && now - age_ns > told_ns;

		waits = is_untold && may_wait && attempt == latest && age_ns < DEATH_SETTLES_NS;

		const struct death death =
			is_untold && !waits ? find_death(&company) : (struct death){0};

		if (death.first)
			raise_death(
				session, &company, &death,
				(struct alert){.key = alert_key("%" PRIu64, death.first->info.key),
					       .job = id,
					       .is_local = is_local});
		free(death.culprits);
		free(company.processes);
	}
	return waits;
}

/* How many of the job's ranks should be seen, or 0 if that cannot be said. */
static size_t expected_ranks(const struct company *job, const struct nodes_survey *nodes,
			     bool *is_guess)
{
	const size_t world_size = (size_t)world_size_of(job);
	size_t local_size = 0;
	bool communicates = false;

	for (size_t i = 0; i < job->count; i++) {
		const struct live_process *process = job->processes[i];

		/* Whoever attaches chooses the ranks. */
		if (process->flags & STATUS_ATTACHED)
			return 0;
		communicates |= process->flags & STATUS_MPI_STARTED;
		local_size = MAX(local_size, process->local_size);
	}
	/* Only past MPI_Init is it certain that every rank has made a call, by which it joins. */
	if (!communicates || (nodes->count && !nodes->are_all_linked) || nodes->is_starting)
		return 0;
	*is_guess = !nodes->count && !local_size;
	return nodes->count || !local_size ? world_size : MIN(local_size, world_size);
}

static void raise_absent(struct session *session, const struct map *joined, size_t expected,
			 size_t world_size, struct alert alert)
{
	SCOPED int32_t *absent = NULL;
	SCOPED char *text = must_format(
		"%zu of the job's %zu ranks never joined, so nothing is known of them. Start each under "
		"`gputrace launch`%s.",
		expected - joined->count, world_size,
		expected == world_size ? ", and cover all nodes with `gputrace cluster`" : "");

	for (int32_t rank = 0;
	     expected == world_size && (size_t)rank < MIN(world_size, ABSENT_RANKS_LISTED); rank++)
		if (!map_find(joined, &rank, sizeof(rank)))
			*ARRAY_PUSH(absent, alert.rank_count) = rank;
	alert.ranks = absent;
	alert.text = text;
	alerts_raise(session->alerts, &alert);
}

/* The totals also know those that ended under an earlier daemon. */
void raise_absent_ranks(struct session *session, const struct company *job,
			const struct nodes_survey *nodes)
{
	const uint64_t id = job->processes[0]->info.job;
	struct alert alert = {
		.kind = ALERT_BLIND, .key = alert_key("%" PRIu64 " absent", id), .job = id};
	const size_t expected = expected_ranks(job, nodes, &alert.is_local);

	if (!expected || job->is_whole || alerts_have(session->alerts, alert.kind, alert.key))
		return;

	struct summary *summary = nodes_summary(session->nodes, PART_PROCESSES);
	struct map joined = {0};

	for (size_t i = 0; i < summary->processes.count; i++) {
		const struct process_row *row = summary->processes.values[i];

		if (row->info.job == id)
			map_get(&joined, &row->info.rank, sizeof(row->info.rank), 1);
	}
	if (joined.count < expected && !summary->processes_unlisted)
		raise_absent(session, &joined, expected, (size_t)world_size_of(job), alert);
	map_free(&joined);
	summary_free(summary);
}
