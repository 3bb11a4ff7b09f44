#include "fs/daemon/ingest/collector.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/daemon/ingest/drain.h"
#include "fs/daemon/ingest/ending.h"
#include "fs/daemon/ingest/folding.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/process/places.h"
#include "fs/daemon/ingest/process/socket.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"

#define FOLLOWED_PERIOD_NS (25 * NS_PER_MS)
/* Unless it records, a session gets only notes and the odd end of a range. */
#define RESTING_DRAIN_NS NS_PER_S
/* Agents look for a new daemon four times a second. */
#define REJOIN_PATIENCE_NS (3 * NS_PER_S)
#define REJOIN_RETRY_NS (5 * NS_PER_MS)
#define RELEASE_RETRY_NS NS_PER_MS
/* After this long with the lock, the collector leaves it open for a sixteenth of that. */
#define LONG_ROUND_NS (4 * NS_PER_MS)

struct collector {
	bool is_running;
	int epoll_fd; /* the processes' sockets, and wake_fd */
	int wake_fd;
	unsigned threads; /* its own, and those of agents' commands */
	pthread_cond_t thread_ended;
	bool is_being_freed;
	unsigned foldings_told;
	bool awaits_rejoins; /* the totals have running processes from an earlier daemon */
	_Atomic int64_t rejoin_deadline_ns; /* CLOCK_MONOTONIC; until then readers wait for them */
	agent_command_fn *run_command;
	departed_fn *finish_departed;
	void *context;
	pthread_mutex_t *lock;
	const struct epoch *epoch;
	struct settings *settings;
	const struct setting_values *values;
	struct running_totals *totals;
	struct processes *processes;
	struct recorder *recorder;
	struct meters *meters;
	const struct recorder_progress *progress;
	struct log *log;
	struct alerts *alerts;
};

struct collector *collector_new(struct session *session, agent_command_fn *run_command,
				void *context)
{
	struct collector *collector = must_calloc(1, sizeof(*collector));

	*collector = (struct collector){
		.thread_ended = PTHREAD_COND_INITIALIZER,
		.run_command = run_command,
		.context = context,
		.lock = &session->lock,
		.epoch = &session->epoch,
		.settings = session->settings,
		.values = settings_values(session->settings),
		.totals = session->totals,
		.processes = session->processes,
		.recorder = session->recorder,
		.meters = session->meters,
		.progress = recorder_progress(session->recorder),
		.log = session->log,
		.alerts = session->alerts,
	};
	return collector;
}

void collector_free(struct collector *collector)
{
	pthread_mutex_lock(collector->lock);
	collector->is_being_freed = true;
	collector_wake(collector);
	while (collector->threads)
		pthread_cond_wait(&collector->thread_ended, collector->lock);
	pthread_mutex_unlock(collector->lock);
	pthread_cond_destroy(&collector->thread_ended);
	free(collector);
}

/* A thread's last act, with the lock. The collector may be gone when it returns. */
static void *end_thread(struct collector *collector)
{
	collector->threads--;
	pthread_cond_signal(&collector->thread_ended);
	pthread_mutex_unlock(collector->lock);
	return NULL;
}

struct agent_command {
	struct collector *collector;
	struct caller caller;
	uint64_t key;
	struct wire_header header;
};

static void answer_command(struct process *process)
{
	process->is_commanding = false;
	futex_bump(&process->page->control.commands_done);
}

static void *run_agent_command(void *argument)
{
	struct agent_command *command = argument;
	struct collector *collector = command->collector;

	collector->run_command(collector->context, &command->caller, command->key, command->header);
	pthread_mutex_lock(collector->lock);

	struct process *process = processes_find(collector->processes, command->key);

	if (process)
		answer_command(process);
	free(command);
	return end_thread(collector);
}

/* It gets a thread of its own, since a command waits for agents while the drain must go on. */
static void begin_agent_command(struct collector *collector, struct process *process,
				struct wire_header header)
{
	struct agent_command *command = must_calloc(1, sizeof(*command));

	*command = (struct agent_command){collector, process->caller, process->info.key, header};
	process->is_commanding = true;
	if (!daemon_spawn(run_agent_command, command)) {
		collector->threads++;
		return;
	}
	process_log(process, "its `start` or `stop` was refused: the daemon is out of threads");
	answer_command(process);
	free(command);
}

void collector_watch_socket(struct collector *collector, struct process *process, int socket)
{
	process_watch_socket(process, socket, collector->epoll_fd);
}

static void listen_to(struct collector *collector, struct process *process)
{
	const struct agent_news news = process_listen(process);

	if (news.command.kind && !process->is_commanding)
		begin_agent_command(collector, process, news.command);
	if (news.has_ended)
		end_process(collector->processes, collector->recorder, process);
}

void collector_listen(struct collector *collector)
{
	int watched = 1; /* wake_fd */

	for (struct process *process = processes_first(collector->processes); process;
	     process = process->next)
		watched++;
	if (watched == 1)
		return;

	struct epoll_event *ready = must_calloc((size_t)watched, sizeof(*ready));
	const int count = epoll_wait(collector->epoll_fd, ready, watched, 0);

	for (int i = 0; i < count; i++)
		if (ready[i].data.ptr)
			listen_to(collector, ready[i].data.ptr);
	free(ready);
	for (struct process *next, *process = processes_first(collector->processes); process;
	     process = next) {
		next = process->next;
		if (process->socket < 0 && pid_is_gone(process->caller.pid))
			end_process(collector->processes, collector->recorder, process);
	}
}

/* Unless a reader needs it whole, it passes over a process whose new sites are about to be known.
 */
static void drain(struct collector *collector, bool is_whole)
{
	struct failure why;

	if (collector->progress->full_error)
		recorder_flush(collector->recorder);
	processes_read_clocks(collector->processes);
	collector_listen(collector);
	for (struct process *process = processes_first(collector->processes); process;
	     process = process->next) {
		processes_refresh(collector->processes, process);
		if (is_whole || !process_awaits_answers(process))
			drain_process(collector->recorder, process, false);
		meters_note_drain(collector->meters, process);
	}
	fold_totals(totals_summary(collector->totals),
		    collector->awaits_rejoins ? NULL : collector->processes, collector->log,
		    &collector->foldings_told);
	if (processes_first(collector->processes) &&
	    totals_charge(collector->totals, processes_bytes(collector->processes), &why))
		processes_let_go(collector->processes, why.text);
	recorder_flush(collector->recorder);
}

void collector_drain(struct collector *collector)
{
	drain(collector, true);
}

static void listen_after(struct collector *collector, int64_t pause_ns)
{
	const struct timespec pause = timespec_of(pause_ns);

	pthread_mutex_unlock(collector->lock);
	nanosleep(&pause, NULL);
	pthread_mutex_lock(collector->lock);
	collector_listen(collector);
}

void collector_await_released(struct collector *collector)
{
	for (;;) {
		struct process *process = processes_first(collector->processes);

		while (process && !process->released_ns)
			process = process->next;
		if (!process)
			return;
		if (process->socket < 0 || process_is_given_up(process, process->released_ns))
			end_process(collector->processes, collector->recorder, process);
		else
			listen_after(collector, RELEASE_RETRY_NS);
	}
}

/* Gives up on an earlier daemon's processes that have not come back: those that are gone, or all.
 */
static void drop_absent(struct collector *collector, bool drops_all)
{
	const struct map *rows = &totals_summary(collector->totals)->processes;

	if (!collector->awaits_rejoins)
		return;
	collector->awaits_rejoins = false;
	for (size_t i = 0; i < rows->count; i++) {
		const struct process_row *row = rows->values[i];
		const struct process_info info = row->info;

		if (row->state != STATE_RUNNING || processes_find(collector->processes, info.key))
			continue;

		const bool is_gone = pid_is_gone(info.pid);
		/* One that has called exec has ended too, but those are few enough to wait. */
		const enum keeping keeping =
			is_gone || drops_all || monotonic_ns() >= collector->rejoin_deadline_ns
				? collector->finish_departed(collector->context, &info)
				: KEPT_RUNNING;

		if (keeping == KEPT_WHOLE)
			continue;
		if (!drops_all && (!is_gone || keeping == KEPT_RUNNING)) {
			collector->awaits_rejoins = true;
			continue;
		}
		log_line(
			collector->log,
			"rank %d (pid %d): it did not come back after the daemon's restart, so " UNSEEN_MEANS,
			info.rank, info.pid);
		recorder_add_absent(collector->recorder, &info);
		alerts_raise(
			collector->alerts,
			&(struct alert){
				.kind = ALERT_BLIND,
				.key = alert_key("%" PRIu64 " absent after a restart", info.job),
				.job = info.job,
				.text = "Processes of the job did not come back after the daemon's restart, "
					"so how they ended is not known. `log` names them."});
	}
	recorder_flush(collector->recorder);
}

static bool all_have_rejoined(struct collector *collector)
{
	drop_absent(collector, false);
	for (struct process *process = processes_first(collector->processes); process;
	     process = process->next)
		if (process->page->status.link_applied != process->generation)
			return false;
	return !collector->awaits_rejoins;
}

void collector_await_rejoins(struct collector *collector)
{
	if (monotonic_ns() >= collector->rejoin_deadline_ns)
		return;
	pthread_mutex_lock(collector->lock);
	collector_listen(collector);
	while (monotonic_ns() < collector->rejoin_deadline_ns && !all_have_rejoined(collector))
		listen_after(collector, REJOIN_RETRY_NS);
	collector->rejoin_deadline_ns = 0;
	pthread_mutex_unlock(collector->lock);
}

void collector_lock_drained(struct collector *collector)
{
	collector_await_rejoins(collector);
	pthread_mutex_lock(collector->lock);
	collector_drain(collector);
}

void collector_sync(struct collector *collector)
{
	collector_lock_drained(collector);
	pthread_mutex_unlock(collector->lock);
}

void collector_merge_totals(struct collector *collector, unsigned parts, struct summary *summary)
{
	SCOPED_BUFFER encoded = {0};

	collector_lock_drained(collector);
	totals_copy_and_unlock(collector->totals, parts, summary->merged_rank, &encoded);
	summary_merge(summary, encoded.data, encoded.size, parts, 0);
}

void collector_live(struct collector *collector, struct live_state *state)
{
	collector_lock_drained(collector);
	processes_describe(collector->processes, state);
	pthread_mutex_unlock(collector->lock);
}

void collector_finish(struct collector *collector)
{
	drop_absent(collector, true);
	recorder_finish(collector->recorder);
}

bool collector_has_work(const struct collector *collector)
{
	return !collector->is_being_freed &&
	       (processes_first(collector->processes) || collector->values->stop_at_ns ||
		collector->awaits_rejoins || meters_have_work(collector->meters) ||
		(collector->progress->holds_block && !collector->values->is_removed));
}

/* The work that goes by the clock. Returns the `ts` at which there is more. */
static int64_t keep_time(struct collector *collector, int64_t *sampled_ns, int64_t *drained_ns)
{
	const int64_t now = ts_now(collector->epoch);
	const int64_t period_ns =
		collector->progress->followers ? FOLLOWED_PERIOD_NS : LIVE_SAMPLE_NS;
	const bool is_resting =
		collector->values->state != SESSION_RECORDING && !collector->progress->followers;

	if (collector->values->stop_at_ns && now >= collector->values->stop_at_ns) {
		collector_drain(collector);
		recorder_stop(collector->recorder);
	}

	const int64_t measure_ns = meters_keep_time(collector->meters);

	if (now - *sampled_ns >= period_ns) {
		if (!is_resting || now - *drained_ns >= RESTING_DRAIN_NS) {
			drain(collector, false);
			*drained_ns = now;
		}
		processes_sample(collector->processes);
		drop_absent(collector, false);
		if (!collector->progress->full_error)
			settings_save_firings(collector->settings);
		*sampled_ns = now;
	}

	const int64_t next_ns = MIN(*sampled_ns + period_ns, measure_ns);

	return collector->values->stop_at_ns && collector->values->stop_at_ns < next_ns
		       ? collector->values->stop_at_ns
		       : next_ns;
}

static void close_descriptors(const struct collector *collector)
{
	processes_wake_by(collector->processes, -1);
	if (collector->epoll_fd >= 0)
		close(collector->epoll_fd);
	if (collector->wake_fd >= 0)
		close(collector->wake_fd);
}

/*
 * A mutex is not fair: whoever has just opened it takes it again before a waiter wakes. So a drain
 * that never catches up would keep out all readers, and the `stop` that could relieve it.
 */
static void unlock_fairly(struct collector *collector, int64_t locked_ns)
{
	const struct timespec pause = timespec_of(LONG_ROUND_NS / 16);

	pthread_mutex_unlock(collector->lock);
	if (monotonic_ns() - locked_ns >= LONG_ROUND_NS)
		nanosleep(&pause, NULL);
}

static void *collect(void *argument)
{
	struct collector *collector = argument;
	int64_t sampled_ns = 0, drained_ns = 0, locked_ns = monotonic_ns();
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "collector");
	pthread_mutex_lock(collector->lock);
	while (collector_has_work(collector)) {
		const int64_t wait_ns =
			keep_time(collector, &sampled_ns, &drained_ns) - ts_now(collector->epoch);
		const struct timespec timeout = timespec_of(wait_ns > 0 ? wait_ns : 0);
		struct pollfd news = {.fd = collector->epoll_fd, .events = POLLIN};

		/* A process may end while the lock is open, so the drain asks which are ready. */
		unlock_fairly(collector, locked_ns);
		const bool has_news = ppoll(&news, 1, &timeout, NULL) > 0;
		pthread_mutex_lock(collector->lock);
		locked_ns = monotonic_ns();
		if (has_news) {
			eventfd_read(collector->wake_fd, &wakes);
			drain(collector, false);
		}
	}
	close_descriptors(collector);
	collector->is_running = false;
	return end_thread(collector);
}

int collector_start(struct collector *collector)
{
	struct epoll_event wake = {.events = EPOLLIN};

	if (collector->is_running)
		return 0;
	collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	collector->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	const int error = epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, collector->wake_fd, &wake)
				  ? errno
				  : daemon_spawn(collect, collector);

	if (error) {
		close_descriptors(collector);
		return -error;
	}
	collector->threads++;
	collector->is_running = true;
	processes_wake_by(collector->processes, collector->wake_fd);
	return 0;
}

void collector_follow_settings(struct collector *collector)
{
	const int64_t measure_ns = meters_keep_time(collector->meters);

	if (meters_have_work(collector->meters))
		collector_start(collector);
	if (measure_ns != INT64_MAX)
		collector_wake(collector);
}

void collector_wake(struct collector *collector)
{
	if (collector->is_running)
		eventfd_write(collector->wake_fd, 1);
}

void collector_resume(struct collector *collector, departed_fn *finish_departed)
{
	const bool has_exited = collector->values->state == SESSION_EXITED;

	pthread_mutex_lock(collector->lock);
	collector->awaits_rejoins = true;
	collector->finish_departed = finish_departed;
	/* After a reboot, a process with the same pid is a stranger. */
	drop_absent(collector, has_exited || collector->epoch->predates_boot);
	if (has_exited)
		recorder_finish(collector->recorder);
	else
		log_line(collector->log, "a new daemon has taken over");
	/* Or each of a run of daemons would count more of the store again than the one before. */
	recorder_checkpoint(collector->recorder);
	if (collector->awaits_rejoins)
		collector->rejoin_deadline_ns = monotonic_ns() + REJOIN_PATIENCE_NS;
	if (collector_has_work(collector))
		collector_start(collector);
	pthread_mutex_unlock(collector->lock);
}
