#include "fs/daemon/ingest/stacks/sampler.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/stacks/teams.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

#define LOOK_MS 500
#define PATIENCE_NS (5 * NS_PER_S)
#define RETRY_LEAST_NS (100 * NS_PER_MS)
#define RETRY_MOST_NS (60 * NS_PER_S)
#define NO_SAMPLER "[missed: no sampler ran]"

/* The sampling of one team. */
struct crew {
	struct caller user;
	struct inspector inspector;
	bool is_at_work;
	int64_t period_ns;
	unsigned told,
		heard;	   /* the numbers of the last order, and of the last that it reported on */
	size_t told_count; /* of the processes in that */
	int64_t dismissed_ns; /* CLOCK_MONOTONIC, as is the next; or 0 */
	int64_t retry_at_ns, retry_ns;
};

/* A process that is or was sampled. */
struct sampled {
	struct process_info info; /* its names are the totals' */
	int64_t reached_ns;	  /* the `ts` up to which it has samples */
	bool has_gap;		  /* from there on, since an earlier daemon has ended */
};

struct sampler {
	struct session *session;
	const struct setting_values *values;
	struct name_pool *names;

	/* The session's lock guards these. */
	bool is_running, is_being_freed;
	int wake_fd;
	unsigned asked, done; /* wake-ups, and up to which of them all inspectors follow */
	pthread_cond_t changed;
	struct map sampled; /* by key */

	/* The thread's own. */
	struct crew *crews;
	size_t crew_count;
};

static bool is_wanted(const struct sampler *sampler)
{
	return !sampler->is_being_freed && !sampler->values->is_removed &&
	       sampler->values->state != SESSION_EXITED && !sampler->values->sampling.is_paused &&
	       sampling_is_on(&sampler->values->sampling, ts_now(&sampler->session->epoch));
}

static struct sampled *note_process(struct sampler *sampler, const struct process_info *info)
{
	struct sampled *sampled =
		map_get(&sampler->sampled, &info->key, sizeof(info->key), sizeof(*sampled));

	if (!sampled->info.key)
		sampled->reached_ns = ts_now(&sampler->session->epoch);
	sampled->info = *info;
	sampled->info.host = name_pool_copy(sampler->names, info->host);
	sampled->info.command = name_pool_copy(sampler->names, info->command);
	return sampled;
}

struct sampler *sampler_new(struct session *session)
{
	struct sampler *sampler = must_calloc(1, sizeof(*sampler));
	struct summary *summary = totals_summary(session->totals);

	*sampler = (struct sampler){session, settings_values(session->settings), &summary->names,
				    .changed = PTHREAD_COND_INITIALIZER};
	/* An earlier daemon's inspectors went with it. */
	for (size_t i = 0; is_wanted(sampler) && i < summary->processes.count; i++) {
		const struct process_row *row = summary->processes.values[i];

		if (row->state == STATE_RUNNING)
			*note_process(sampler, &row->info) =
				(struct sampled){row->info, summary->last_ns, true};
	}
	return sampler;
}

void sampler_free(struct sampler *sampler)
{
	pthread_mutex_lock(&sampler->session->lock);
	sampler->is_being_freed = true;
	sampler_wake(sampler);
	while (sampler->is_running)
		pthread_cond_wait(&sampler->changed, &sampler->session->lock);
	pthread_mutex_unlock(&sampler->session->lock);
	pthread_cond_destroy(&sampler->changed);
	map_free(&sampler->sampled);
	free(sampler);
}

/* With the lock. */
static void record(struct sampler *sampler, const struct sample_run *run, int64_t period_ns)
{
	struct session *session = sampler->session;
	struct sampled *sampled = map_find(&sampler->sampled, &run->key, sizeof(run->key));

	if (!sampled || recorder_progress(session->recorder)->is_final)
		return;

	struct event event = {
		.type = EVENT_SAMPLE,
		.tid = run->tid,
		.ts = run->start_ns - session->epoch.monotonic_ns,
		.dur = run->count * period_ns,
		.name = name_pool_program_text(sampler->names, run->name),
		.site = name_pool_program_text(sampler->names, run->site),
		.function = name_pool_program_text(sampler->names, run->function),
		.process = &sampled->info,
		.field = {[SAMPLE_COUNT].integer = run->count,
			  [SAMPLE_STATE].integer = run->state,
			  [SAMPLE_HELPER].integer = run->helper},
	};

	sampled->reached_ns = MAX(sampled->reached_ns, event.ts + event.dur);
	recorder_add_sample(session->recorder, &event, run->stack);
}

/* With the lock. Nobody knows which threads there were, so the gap is put down to the main one. */
static void record_gap(struct sampler *sampler, struct sampled *sampled, int64_t period_ns)
{
	const struct epoch *epoch = &sampler->session->epoch;
	const int64_t count = (ts_now(epoch) - sampled->reached_ns) / period_ns;

	if (count > 0)
		record(sampler,
		       &(struct sample_run){sampled->info.key, sampled->info.pid, 0,
					    sampled->reached_ns + epoch->monotonic_ns, count,
					    SAMPLE_MISSED, NO_SAMPLER, NO_SAMPLER, "", ""},
		       period_ns);
}

/* With the lock. */
static void account_for(struct sampler *sampler, const struct crew *crew, const struct team *team)
{
	const bool has_failed = !crew->is_at_work && crew->retry_ns;

	for (size_t i = 0; i < team->order.subjects.process_count; i++) {
		struct sampled *sampled =
			note_process(sampler, &team->order.subjects.processes[i].info);

		if (sampled->has_gap || has_failed)
			record_gap(sampler, sampled, crew->period_ns);
		else if (!crew->is_at_work)
			sampled->reached_ns = ts_now(&sampler->session->epoch);
		sampled->has_gap = false;
	}
}

static void give_up_for_now(struct sampler *sampler, struct crew *crew, const char *reason)
{
	log_line(sampler->session->log, "samples of the processes of uid %u are being missed: %s",
		 crew->user.uid, reason);
	crew->retry_ns = clamp(4 * crew->retry_ns, RETRY_LEAST_NS, RETRY_MOST_NS);
	crew->retry_at_ns = monotonic_ns() + crew->retry_ns;
}

static struct crew *crew_for(struct sampler *sampler, const struct team *team)
{
	for (struct crew *crew = sampler->crews; crew < sampler->crews + sampler->crew_count;
	     crew++)
		if (!crew->dismissed_ns && is_same_team(&crew->user, &team->user))
			return crew;

	struct crew *crew = ARRAY_PUSH(sampler->crews, sampler->crew_count);

	*crew = (struct crew){team->user, .period_ns = team->order.period_ns};
	return crew;
}

static void employ(struct sampler *sampler, const struct team *team, bool is_news)
{
	struct crew *crew = crew_for(sampler, team);
	const size_t count = team->order.subjects.process_count;
	struct failure why;

	pthread_mutex_lock(&sampler->session->lock);
	account_for(sampler, crew, team);
	pthread_mutex_unlock(&sampler->session->lock);
	if (!crew->is_at_work && monotonic_ns() >= crew->retry_at_ns) {
		crew->is_at_work = is_news =
			!inspector_start(&crew->inspector, SAMPLE_MODE, &team->user, &why);
		if (!crew->is_at_work)
			give_up_for_now(sampler, crew, why.text);
	}
	if (crew->is_at_work && (is_news || count != crew->told_count))
		inspector_order(&crew->inspector, ++crew->told, &team->order);
	crew->told_count = count;
}

static bool is_needed(const struct crew *crew, const struct teams *teams)
{
	for (size_t i = 0; i < teams->count; i++)
		if (is_same_team(&crew->user, &teams->list[i].user))
			return crew->period_ns == teams->list[i].order.period_ns;
	return false;
}

/* With the lock. */
static struct teams gather(const struct sampler *sampler)
{
	const struct sampling *sampling = &sampler->values->sampling;
	struct teams teams = {0};

	if (is_wanted(sampler))
		teams = teams_gather(sampler->session->processes, &sampling->ranks);
	for (size_t i = 0; i < teams.count; i++) {
		teams.list[i].order.period_ns = NS_PER_S / sampling->rate;
		teams.list[i].order.until_ns =
			sampling->until_ns
				? sampling->until_ns + sampler->session->epoch.monotonic_ns
				: INT64_MAX;
	}
	return teams;
}

static void direct(struct sampler *sampler, const struct teams *teams, bool is_news)
{
	for (struct crew *crew = sampler->crews; crew < sampler->crews + sampler->crew_count;
	     crew++) {
		if (crew->dismissed_ns || is_needed(crew, teams))
			continue;
		crew->dismissed_ns = monotonic_ns();
		if (crew->is_at_work)
			inspector_order(&crew->inspector, ++crew->told, &(struct stacks_order){0});
	}
	for (size_t i = 0; i < teams->count; i++)
		employ(sampler, &teams->list[i], is_news);
}

static void take_frame(struct sampler *sampler, struct crew *crew, struct frame *frame)
{
	struct sample_run run;

	if (frame->kind == STACKS_NOTE)
		log_line(sampler->session->log, "%.*s", (int)MIN(reader_left(&frame->body), KIB),
			 frame->body.at);
	if (frame->kind != STACKS_SAMPLES)
		return;
	pthread_mutex_lock(&sampler->session->lock);
	while (reader_left(&frame->body)) {
		sample_run_get(&frame->body, &run);
		if (!frame->body.failed)
			record(sampler, &run, crew->period_ns);
	}
	pthread_mutex_unlock(&sampler->session->lock);
	crew->heard = frame->peer;
}

static void hear(struct sampler *sampler, struct crew *crew)
{
	struct frame frame;
	int result;

	while ((result = inspector_hear(&crew->inspector, &frame)) > 0)
		take_frame(sampler, crew, &frame);
	if (!result && (!crew->dismissed_ns || monotonic_ns() - crew->dismissed_ns < PATIENCE_NS))
		return;
	inspector_end(&crew->inspector);
	crew->is_at_work = false;
	if (!crew->dismissed_ns || crew->heard != crew->told)
		give_up_for_now(sampler, crew,
				result ? "gputrace-inspect has ended"
				       : "gputrace-inspect is stuck");
}

static void listen_to_crews(struct sampler *sampler)
{
	SCOPED struct pollfd *events = must_calloc(sampler->crew_count + 1, sizeof(*events));
	size_t count = 0, kept = 0;
	bool has_ended = false;
	eventfd_t wakes;

	events[count++] = (struct pollfd){.fd = sampler->wake_fd, .events = POLLIN};
	for (size_t i = 0; i < sampler->crew_count; i++) {
		if (sampler->crews[i].is_at_work)
			events[count++] = inspector_events(&sampler->crews[i].inspector);
		else
			has_ended |= sampler->crews[i].dismissed_ns != 0;
	}
	if (poll(events, count, has_ended || !sampler->crew_count ? 0 : LOOK_MS) > 0 &&
	    events->revents)
		eventfd_read(sampler->wake_fd, &wakes);
	for (struct crew *crew = sampler->crews; crew < sampler->crews + sampler->crew_count;
	     crew++) {
		if (crew->is_at_work)
			hear(sampler, crew);
		if (crew->is_at_work || !crew->dismissed_ns)
			sampler->crews[kept++] = *crew;
	}
	sampler->crew_count = kept;
}

static bool all_follow(const struct sampler *sampler)
{
	for (const struct crew *crew = sampler->crews; crew < sampler->crews + sampler->crew_count;
	     crew++)
		if (crew->is_at_work && (crew->dismissed_ns || crew->heard != crew->told))
			return false;
	return true;
}

static void *run(void *argument)
{
	struct sampler *sampler = argument;
	pthread_mutex_t *lock = &sampler->session->lock;
	unsigned seen = 0;

	pthread_setname_np(pthread_self(), "sampler");
	pthread_mutex_lock(lock);
	do {
		struct teams teams = gather(sampler);
		const bool is_news = seen != sampler->asked;

		seen = sampler->asked;
		pthread_mutex_unlock(lock);
		direct(sampler, &teams, is_news);
		teams_free(&teams);
		listen_to_crews(sampler);
		pthread_mutex_lock(lock);
		if (sampler->done != seen && all_follow(sampler)) {
			sampler->done = seen;
			pthread_cond_broadcast(&sampler->changed);
		}
	} while (sampler->crew_count || seen != sampler->asked);
	recorder_flush(sampler->session->recorder);
	free(sampler->crews);
	sampler->crews = NULL;
	close(sampler->wake_fd);
	sampler->is_running = false;
	pthread_cond_broadcast(&sampler->changed);
	pthread_mutex_unlock(lock);
	return NULL;
}

void sampler_wake(struct sampler *sampler)
{
	if (!sampler->is_running && is_wanted(sampler) &&
	    processes_first(sampler->session->processes)) {
		sampler->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		sampler->is_running = sampler->wake_fd >= 0 && !daemon_spawn(run, sampler);
		if (!sampler->is_running)
			log_line(
				sampler->session->log,
				"samples are being missed: the daemon is out of descriptors or threads");
		if (!sampler->is_running && sampler->wake_fd >= 0)
			close(sampler->wake_fd);
	}
	if (sampler->is_running) {
		sampler->asked++;
		eventfd_write(sampler->wake_fd, 1);
	}
}

bool sampler_rest(struct sampler *sampler)
{
	if (!sampler->is_running)
		map_free(&sampler->sampled);
	return !sampler->is_running;
}

void sampler_await(struct sampler *sampler)
{
	const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + PATIENCE_NS);

	sampler_wake(sampler);
	if (!sampler->is_running)
		return;
	for (const unsigned asked = sampler->asked;
	     sampler->is_running && (int)(sampler->done - asked) < 0;)
		if (pthread_cond_timedwait(&sampler->changed, &sampler->session->lock, &until))
			break;
	recorder_flush(sampler->session->recorder);
}

void sampler_sync(struct sampler *sampler)
{
	pthread_mutex_lock(&sampler->session->lock);
	sampler_await(sampler);
	pthread_mutex_unlock(&sampler->session->lock);
}
