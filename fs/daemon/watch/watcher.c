#include "fs/daemon/watch/watcher.h"

#include <errno.h>
#include <sys/param.h>

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/watch/checker.h"
#include "fs/daemon/watch/jobs.h"
#include "lib/base/memory.h"
#include "lib/waits/graph.h"

#define PERIOD_NS NS_PER_S
#define ALARMED_PERIOD_NS (250 * NS_PER_MS)
/* A head asks every node at each look. */
#define PERIOD_NS_A_NODE (10 * NS_PER_MS)
/* It rests for this many times the processor time that a look took. */
#define REST_FACTOR 20
/* After the store's last growth, the checks still get looks for this long. */
#define RESTLESS_NS (5 * NS_PER_S)
#define SETTLE_RETRY_NS (2 * NS_PER_MS)

/* What only the thread uses. */
struct watch {
	struct jobs jobs;
	uint64_t changes;  /* as in struct glance, at the latest close look */
	uint64_t sequence; /* the store's end when the checks were last asked */
	enum session_state state;
	int64_t asked_ns; /* CLOCK_MONOTONIC, likewise */
	int64_t restless_until_ns;
};

struct watcher {
	struct session *session;
	struct checker *checker;
	struct watch watch;

	pthread_mutex_t lock; /* guards the rest; no other is taken under it */
	pthread_cond_t changed;
	bool has_thread, is_closing, is_woken;
	unsigned holds;
	/* Each reader begins a round, so that it never takes a look from before it came. */
	uint64_t round_wanted, round_done;
};

struct watcher *watcher_new(struct session *session)
{
	struct watcher *watcher = must_calloc(1, sizeof(*watcher));
	pthread_condattr_t steady;

	watcher->session = session;
	watcher->checker = checker_new(session);
	pthread_mutex_init(&watcher->lock, NULL);
	pthread_condattr_init(&steady);
	pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
	pthread_cond_init(&watcher->changed, &steady);
	pthread_condattr_destroy(&steady);
	return watcher;
}

void watcher_free(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->lock);
	watcher->is_closing = true;
	pthread_cond_broadcast(&watcher->changed);
	while (watcher->has_thread)
		pthread_cond_wait(&watcher->changed, &watcher->lock);
	pthread_mutex_unlock(&watcher->lock);
	checker_free(watcher->checker);
	jobs_free(&watcher->watch.jobs);
	pthread_cond_destroy(&watcher->changed);
	pthread_mutex_destroy(&watcher->lock);
	free(watcher);
}

static void ask_checks(struct watcher *watcher, const struct nodes_survey *nodes)
{
	struct session *session = watcher->session;
	struct watch *watch = &watcher->watch;
	struct jobs *jobs = &watch->jobs;
	const enum session_state state = settings_values(session->settings)->state;
	const uint64_t sequence = recorder_progress(session->recorder)->sequence;
	struct look look = {session,
			    .jobs = jobs->list,
			    jobs->count,
			    .is_final = state != watch->state && state >= SESSION_STOPPED,
			    .has_news = sequence != watch->sequence || nodes->count > 0,
			    .is_head = nodes->count > 0,
			    .is_member = nodes->is_member};
	size_t running = 0;

	for (size_t i = 0; i < jobs->count; i++)
		look.is_final |= jobs->list[i].has_ended;

	if (look.has_news)
		watch->restless_until_ns = monotonic_ns() + RESTLESS_NS;

	/* A look costs two threads, and a session that is at rest must cost next to nothing. */
	const bool is_due = monotonic_ns() - watch->asked_ns >= PERIOD_NS - ALARMED_PERIOD_NS &&
			    (jobs->has_concern || monotonic_ns() < watch->restless_until_ns);

	if (jobs->count && (look.is_final || is_due)) {
		checker_ask(watcher->checker, &look);
		watch->sequence = sequence;
		watch->asked_ns = monotonic_ns();
	}
	watch->state = state;
	for (size_t i = 0; i < jobs->count; i++)
		if (!jobs->list[i].has_ended)
			jobs->list[running++] = jobs->list[i];
	jobs->count = running;
}

/* Returns how long to rest, or 0 if there is nothing more to watch on this node. */
static int64_t look(struct watcher *watcher, bool is_for_reader)
{
	struct session *session = watcher->session;
	struct watch *watch = &watcher->watch;
	struct jobs *jobs = &watch->jobs;
	const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const struct nodes_survey nodes = nodes_survey(session->nodes);

	collector_await_rejoins(session->collector);
	pthread_mutex_lock(&session->lock);
	if (is_for_reader)
		collector_listen(session->collector);

	const struct glance glance = processes_glance(session->processes);

	pthread_mutex_unlock(&session->lock);
	if (settings_values(session->settings)->is_removed || nodes.is_archive)
		return 0;
	if (nodes.count || glance.changes != watch->changes || jobs->is_alarmed ||
	    jobs->has_concern || glance.longest_wait_ns >= STALL_FOLLOWING_NS) {
		watch->changes = glance.changes;
		jobs_look(jobs, session, &nodes);
	}
	ask_checks(watcher, &nodes);

	const int64_t rest_ns = MAX(REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns),
				    (int64_t)nodes.count * PERIOD_NS_A_NODE);

	if (!glance.has_running && !nodes.are_asked)
		return 0;
	return MAX(rest_ns, jobs->is_alarmed ? ALARMED_PERIOD_NS : PERIOD_NS);
}

static void rest(struct watcher *watcher, int64_t rest_ns)
{
	const struct timespec until = timespec_of(monotonic_ns() + rest_ns);

	while (!watcher->is_closing && watcher->round_wanted == watcher->round_done &&
	       !pthread_cond_timedwait(&watcher->changed, &watcher->lock, &until))
		continue;
}

static void *watch(void *argument)
{
	struct watcher *watcher = argument;

	pthread_setname_np(pthread_self(), "watcher");
	pthread_mutex_lock(&watcher->lock);
	while (!watcher->is_closing) {
		const uint64_t round = watcher->round_wanted;
		const bool is_for_reader = round != watcher->round_done;

		watcher->is_woken = false;
		pthread_mutex_unlock(&watcher->lock);

		const int64_t rest_ns = look(watcher, is_for_reader);

		pthread_mutex_lock(&watcher->lock);
		watcher->round_done = round;
		pthread_cond_broadcast(&watcher->changed);
		if (!rest_ns && !watcher->holds && !watcher->is_woken &&
		    watcher->round_wanted == round)
			break;
		rest(watcher, rest_ns ?: PERIOD_NS);
	}
	watcher->has_thread = false;
	pthread_cond_broadcast(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
	return NULL;
}

void watcher_wake(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->lock);
	watcher->is_woken = true;
	if (!watcher->has_thread)
		watcher->has_thread = !daemon_spawn(watch, watcher);

	const bool has_thread = watcher->has_thread;

	pthread_mutex_unlock(&watcher->lock);
	if (!has_thread)
		log_line(watcher->session->log,
			 "no alerts are raised: the daemon is out of threads");
}

void watcher_hold(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->lock);
	watcher->holds++;
	pthread_mutex_unlock(&watcher->lock);
	watcher_wake(watcher);
}

void watcher_release(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->lock);
	watcher->holds--;
	/* A last look, at what the nodes said as they left. */
	watcher->round_wanted += watcher->has_thread;
	pthread_cond_broadcast(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
}

/* Waits a little, and returns whether the round is done. */
static bool await_round(struct watcher *watcher, uint64_t round)
{
	const struct timespec until = timespec_of(monotonic_ns() + CALLER_POLL_NS);

	pthread_mutex_lock(&watcher->lock);
	if (watcher->has_thread && watcher->round_done < round)
		pthread_cond_timedwait(&watcher->changed, &watcher->lock, &until);

	const bool is_done = !watcher->has_thread || watcher->round_done >= round;

	pthread_mutex_unlock(&watcher->lock);
	return is_done;
}

int watcher_settle(struct watcher *watcher, const struct caller *caller, int64_t limit_ns)
{
	const int64_t began_ns = monotonic_ns();
	const struct timespec pause = timespec_of(SETTLE_RETRY_NS);

	pthread_mutex_lock(&watcher->lock);

	const uint64_t round = watcher->round_wanted += watcher->has_thread;

	pthread_cond_broadcast(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
	for (;;) {
		if (await_round(watcher, round)) {
			if (!checker_owes_final(watcher->checker))
				return 0;
			nanosleep(&pause, NULL);
		}
		if (caller_has_left(caller, 0))
			return -ECANCELED;
		if (limit_ns && monotonic_ns() - began_ns > limit_ns)
			return -ETIME;
	}
}
