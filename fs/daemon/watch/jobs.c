#include "fs/daemon/watch/jobs.h"

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/watch/fates.h"
#include "fs/daemon/watch/hang.h"
#include "lib/base/memory.h"
#include "lib/waits/diagnose.h"

/* From the end of MPI_Init until ranks that have not joined are given up. */
#define JOINING_NS (3 * NS_PER_S)

/* Some launchers give all their jobs one id, so each run under an id is a life of its own. */
struct job_watch {
	struct vigil vigil;
	struct map members; /* of int32_t ranks, by the keys of this life's processes */
	struct map past;    /* the keys of earlier lives' */
	bool has_ended;
	int64_t started_ns;   /* the `ts` at which it was first seen past MPI_Init, or 0 */
	size_t nodes_counted; /* 1 + how many other nodes there were when its ranks were counted */
};

static bool has_key(const struct map *keys, const struct live_process *process)
{
	return map_find(keys, &process->info.key, sizeof(process->info.key)) != NULL;
}

static void job_watch_free(struct job_watch *watch)
{
	map_free(&watch->members);
	map_free(&watch->past);
}

/* Ranks that it has not had yet only come late, or from a node that has just been added. */
static bool is_born_again(const struct job_watch *watch, const struct job *job)
{
	struct map ranks = {0};
	bool has_rank_twice = false;

	for (size_t i = 0; i < watch->members.count; i++)
		map_get(&ranks, watch->members.values[i], sizeof(int32_t), 1);
	for (size_t i = 0; i < job->process_count; i++) {
		const struct live_process *process = job->actors[i]->process;

		has_rank_twice |= !has_key(&watch->members, process) &&
				  !has_key(&watch->past, process) &&
				  map_find(&ranks, &process->info.rank, sizeof(int32_t));
	}
	map_free(&ranks);
	return has_rank_twice;
}

static void begin_new_life(struct job_watch *watch, const struct job *job)
{
	struct map past = {0};

	for (size_t i = 0; i < job->process_count; i++) {
		const struct live_process *process = job->actors[i]->process;

		if (has_key(&watch->members, process) || has_key(&watch->past, process))
			map_get(&past, &process->info.key, sizeof(process->info.key), 1);
	}
	job_watch_free(watch);
	*watch = (struct job_watch){.past = past};
}

/* The processes of the present life. It reopens a job that has new ones. */
static struct company gather(struct job_watch *watch, const struct job *job)
{
	struct company company = {0};
	struct map members = {0};

	if (watch->has_ended && is_born_again(watch, job))
		begin_new_life(watch, job);
	for (size_t i = 0; i < job->process_count; i++) {
		const struct live_process *process = job->actors[i]->process;

		if (has_key(&watch->past, process))
			continue;
		watch->has_ended &=
			has_key(&watch->members, process) && process->state != STATE_RUNNING;
		*(int32_t *)map_get(&members, &process->info.key, sizeof(process->info.key),
				    sizeof(int32_t)) = process->info.rank;
		*ARRAY_PUSH(company.processes, company.count) = process;
	}
	map_free(&watch->members);
	watch->members = members;
	company.is_whole = has_all_ranks(&company);
	return company;
}

static struct watched_job describe(const struct company *company)
{
	struct watched_job job = {company->processes[0]->info.job, world_size_of(company),
				  company->is_whole, true, company->is_whole};

	for (size_t i = 0; i < company->count; i++) {
		const struct live_process *process = company->processes[i];

		job.has_ended &= process->state != STATE_RUNNING;
		job.is_clean &= process->is_helper ? process->state != STATE_RUNNING
						   : process->state == STATE_EXITED &&
							     !process_has_failed(process);
	}
	return job;
}

/* Returns whether that is yet to be done. */
static bool count_ranks(struct session *session, struct job_watch *watch,
			const struct company *company, const struct nodes_survey *nodes)
{
	const int64_t now = ts_now(&session->epoch);

	if (company->is_whole || watch->nodes_counted == 1 + nodes->count)
		return false;
	for (size_t i = 0; i < company->count && !watch->started_ns; i++)
		if (company->processes[i]->flags & STATUS_MPI_STARTED)
			watch->started_ns = now;
	if (!watch->started_ns)
		return false;
	if (!watch->has_ended && now - watch->started_ns < JOINING_NS)
		return true;
	raise_absent_ranks(session, company, nodes);
	watch->nodes_counted = 1 + nodes->count;
	return false;
}

static void look_at(struct jobs *jobs, struct session *session, const struct nodes_survey *nodes,
		    const struct live_state *state, struct job_watch *watch, struct job *job)
{
	const struct company company = gather(watch, job);

	if (watch->has_ended || !company.count) {
		free(company.processes);
		return;
	}

	const struct watched_job seen = describe(&company);
	const bool is_local = nodes->is_member && !company.is_whole;
	const struct finding finding = vigil_look(&watch->vigil, job, alerts_lock(session->alerts),
						  ts_now(&session->epoch));

	alerts_unlock(session->alerts);
	watch->has_ended = seen.has_ended;
	*ARRAY_PUSH(jobs->list, jobs->count) = seen;
	jobs->is_alarmed |= raise_deaths(session, &company, is_local, !seen.has_ended);
	if (!is_local && nodes->are_all_linked)
		hang_note_scene(session, state, job, watch->vigil.is_told);
	hang_raise(session, state, job, &finding, is_local);
	jobs->has_concern |= count_ranks(session, watch, &company, nodes);
	if (!seen.has_ended) {
		const bool stands = alerts_standing(session->alerts, ALERT_HANG, seen.id) != 0;

		jobs->has_concern |= stands || job->verdict;
		jobs->is_alarmed |= vigil_is_alarmed(&watch->vigil, ts_now(&session->epoch));
	}
	free(company.processes);
}

static void raise_stale_nodes(struct session *session)
{
	SCOPED_BUFFER caveat = {0}, text = {0};

	nodes_add_caveat(session->nodes, &caveat);
	alert_text_of_lines(&text, buffer_text(&caveat));
	if (text.size)
		alerts_raise(session->alerts,
			     &(struct alert){.kind = ALERT_BLIND,
					     .key = alert_key("%s", buffer_text(&text)),
					     .text = buffer_text(&text)});
}

static void forget(struct map *by_id)
{
	for (size_t i = 0; i < by_id->count; i++)
		job_watch_free(by_id->values[i]);
	map_free(by_id);
}

void jobs_look(struct jobs *jobs, struct session *session, const struct nodes_survey *nodes)
{
	struct map before = jobs->by_id, diagnosis;
	struct live_state state = {0};

	free(jobs->list);
	*jobs = (struct jobs){0};
	nodes_live(session->nodes, &state);
	diagnose(&state, &diagnosis);
	for (size_t i = 0; i < diagnosis.count; i++) {
		const uint64_t id = job_id(diagnosis.values[i]);
		struct job_watch *known = map_find(&before, &id, sizeof(id));
		struct job_watch *watch = map_add(&jobs->by_id, &id, sizeof(id), sizeof(*watch));

		if (known) {
			*watch = *known;
			*known = (struct job_watch){0};
		}
		look_at(jobs, session, nodes, &state, watch, diagnosis.values[i]);
	}
	if (nodes->has_lost_one)
		raise_stale_nodes(session);
	forget(&before);
	diagnosis_free(&diagnosis);
	live_free(&state);
}

void jobs_free(struct jobs *jobs)
{
	forget(&jobs->by_id);
	free(jobs->list);
	*jobs = (struct jobs){0};
}
