#include "fs/daemon/watch/checker.h"

#include <errno.h>
#include <string.h>

#include "fs/daemon/control/tasks.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/watch/checks.h"
#include "lib/base/memory.h"

/* After a look that is not final, it rests for this many times the processor time that it took. */
#define REST_FACTOR 20

struct turn {
	const struct check *check;
	const struct look *look;
	void *state;
	int last_error;
	int64_t rested_ns; /* CLOCK_MONOTONIC */
};

struct checker {
	struct session *session;
	struct turn *turns; /* one for each check; only the thread uses them */
	size_t turn_count;
	_Atomic bool is_closing;

	pthread_mutex_t lock; /* guards the rest; no other is taken under it */
	pthread_cond_t thread_ended;
	bool has_thread, is_asked, is_in_final;
	struct look next;
	struct watched_job *jobs; /* of the next */
};

struct checker *checker_new(struct session *session)
{
	struct checker *checker = must_calloc(1, sizeof(*checker));

	checker->session = session;
	for (const struct check *const *check = checks; *check; check++)
		ARRAY_PUSH(checker->turns, checker->turn_count)->check = *check;
	pthread_mutex_init(&checker->lock, NULL);
	pthread_cond_init(&checker->thread_ended, NULL);
	return checker;
}

static void free_states(struct checker *checker)
{
	for (struct turn *turn = checker->turns; turn < checker->turns + checker->turn_count;
	     turn++) {
		if (turn->state)
			turn->check->free_state(turn->state);
		turn->state = NULL;
	}
}

void checker_free(struct checker *checker)
{
	checker->is_closing = true;
	pthread_mutex_lock(&checker->lock);
	while (checker->has_thread)
		pthread_cond_wait(&checker->thread_ended, &checker->lock);
	pthread_mutex_unlock(&checker->lock);
	free_states(checker);
	pthread_cond_destroy(&checker->thread_ended);
	pthread_mutex_destroy(&checker->lock);
	free(checker->turns);
	free(checker->jobs);
	free(checker);
}

static bool is_open(const struct caller *caller, int thousandths)
{
	(void)thousandths;
	return !((const struct checker *)caller->context)->is_closing;
}

static int work(struct task *task, void *context, struct failure *why)
{
	struct turn *turn = context;
	struct look look = *turn->look;

	(void)why;
	look.task = task;

	const int error = turn->check->look(&turn->state, &look);

	/* A task has a new thread, whose whole time is therefore this look's. */
	turn->rested_ns = monotonic_ns() + REST_FACTOR * clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return error;
}

static void take_turn(struct checker *checker, struct turn *turn, const struct look *look)
{
	struct session *session = checker->session;
	const struct caller caller = {.progress = is_open, .context = checker};
	SCOPED char *what = must_format("the check for %s", turn->check->name);
	struct failure why;

	turn->look = look;

	const int error = task_run(
		&(struct task_order){session, &caller, TASK_CHECK, what, .work = work, turn}, &why);

	if (error && error != -ECANCELED && error != turn->last_error)
		log_line(session->log, "%s", why.text);
	if (error && error != -ECANCELED && look->is_final)
		alerts_raise(session->alerts, &(struct alert){.kind = ALERT_BLIND,
							      .key = alert_key("%s", what),
							      .text = why.text});
	turn->last_error = error;
}

static void take_turns(struct checker *checker, const struct look *look)
{
	bool one_runs = false;

	if (look->is_final)
		collector_sync(checker->session->collector);
	for (struct turn *turn = checker->turns; turn < checker->turns + checker->turn_count;
	     turn++)
		if (look->is_final || ((look->has_news || turn->check->is_timed) &&
				       monotonic_ns() >= turn->rested_ns))
			take_turn(checker, turn, look);
	for (size_t i = 0; i < look->job_count; i++)
		one_runs |= !look->jobs[i].has_ended;
	if (!one_runs && look->is_final)
		free_states(checker);
}

static void *check(void *argument)
{
	struct checker *checker = argument;

	pthread_setname_np(pthread_self(), "checker");
	pthread_mutex_lock(&checker->lock);
	while (checker->is_asked && !checker->is_closing) {
		SCOPED struct watched_job *jobs = checker->jobs;
		struct look look = checker->next;

		look.jobs = jobs;
		checker->jobs = NULL;
		checker->next = (struct look){0};
		checker->is_asked = false;
		checker->is_in_final = look.is_final;
		pthread_mutex_unlock(&checker->lock);
		take_turns(checker, &look);
		pthread_mutex_lock(&checker->lock);
		checker->is_in_final = false;
	}
	checker->has_thread = false;
	pthread_cond_signal(&checker->thread_ended);
	pthread_mutex_unlock(&checker->lock);
	return NULL;
}

/* Of the jobs that were asked about before, those that have ended must still be told. */
static void fold(struct checker *checker, const struct look *look)
{
	struct watched_job *jobs = NULL;
	size_t count = 0;
	const bool was_final = checker->next.is_final, had_news = checker->next.has_news;

	for (size_t i = 0; i < checker->next.job_count; i++)
		if (checker->jobs[i].has_ended)
			*ARRAY_PUSH(jobs, count) = checker->jobs[i];
	for (size_t i = 0; i < look->job_count; i++)
		*ARRAY_PUSH(jobs, count) = look->jobs[i];
	free(checker->jobs);
	checker->jobs = jobs;
	checker->next = *look;
	checker->next.job_count = count;
	checker->next.is_final |= was_final;
	checker->next.has_news |= had_news;
	checker->is_asked = true;
}

void checker_ask(struct checker *checker, const struct look *look)
{
	if (!checker->turn_count)
		return;
	pthread_mutex_lock(&checker->lock);
	fold(checker, look);
	if (!checker->has_thread)
		checker->has_thread = !daemon_spawn(check, checker);

	const bool is_left_out = !checker->has_thread && look->is_final;

	pthread_mutex_unlock(&checker->lock);
	if (is_left_out)
		log_line(checker->session->log,
			 "a job was not checked: the daemon is out of threads");
}

bool checker_owes_final(struct checker *checker)
{
	pthread_mutex_lock(&checker->lock);

	const bool owes = checker->has_thread && (checker->is_in_final || checker->next.is_final);

	pthread_mutex_unlock(&checker->lock);
	return owes;
}
