#include "fs/daemon/ingest/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define FOLLOWED_PERIOD_NS (25 * NS_PER_MS)
/* Unless it records, a session gets only notes and the odd end of a range. */
#define RESTING_DRAIN_NS NS_PER_S
/* Agents look for a new daemon four times a second. */
#define REJOIN_PATIENCE_NS (3 * NS_PER_S)
#define REJOIN_RETRY_NS (5 * NS_PER_MS)

void collector_watch_socket(struct session *session, struct process *process, int socket)
{
	struct epoll_event watched = {.events = EPOLLIN, .data.ptr = process};

	collector_close_socket(session, process);
	process->socket = socket;
	fcntl(socket, F_SETFL, O_NONBLOCK);
	epoll_ctl(session->collector.epoll_fd, EPOLL_CTL_ADD, socket, &watched);
}

void collector_close_socket(struct session *session, struct process *process)
{
	if (process->socket < 0)
		return;
	epoll_ctl(session->collector.epoll_fd, EPOLL_CTL_DEL, process->socket, NULL);
	close(process->socket);
	process->socket = -1;
	quota_return(process->caller.uid, QUOTA_CONNECTIONS, 1);
}

void collector_listen(struct session *session)
{
	if (!session->process_count)
		return;

	const int room = (int)session->process_count + 1;
	struct epoll_event *ready = must_calloc((size_t)room, sizeof(*ready));
	const int count = epoll_wait(session->collector.epoll_fd, ready, room, 0);

	for (int i = 0; i < count; i++)
		if (ready[i].data.ptr)
			process_listen(session, ready[i].data.ptr);
	free(ready);
	for (size_t i = session->process_count; i--;) {
		struct process *process = session->processes[i];

		if (process->socket < 0 && pid_is_gone(process->caller.pid))
			process_end(session, process);
	}
}

void collector_drain(struct session *session)
{
	if (session->recorder.full_error)
		recorder_flush(session);
	if (session->process_count)
		timebase_add_reading(&session->timebase);
	collector_listen(session);
	for (size_t i = 0; i < session->process_count; i++)
		process_drain(session, session->processes[i], false);
	recorder_flush(session);
}

static bool is_absent(const struct session *session, const struct process_row *row)
{
	return row->state == STATE_RUNNING && !process_find(session, row->info.key);
}

void collector_drop_absent(struct session *session, bool drops_all)
{
	const struct map *rows = &session->summary->processes;

	if (!session->collector.awaits_rejoins)
		return;
	session->collector.awaits_rejoins = false;
	for (size_t i = 0; i < rows->count; i++) {
		const struct process_row *row = rows->values[i];
		const struct process_info info = row->info;

		if (!is_absent(session, row))
			continue;
		if (!drops_all && !pid_is_gone(info.pid)) {
			session->collector.awaits_rejoins = true;
			continue;
		}
		session_log(
			session,
			"rank %d (pid %d): it did not come back after the daemon's restart, so " UNSEEN_MEANS,
			info.rank, info.pid);
		record_process_event(session, &info, PROCESS_LEAVE, LEFT_UNSEEN, &name_empty);
	}
	recorder_flush(session);
}

static bool all_have_rejoined(struct session *session)
{
	collector_drop_absent(session, false);
	for (size_t i = 0; i < session->process_count; i++) {
		const struct process *process = session->processes[i];

		if (process->page->status.link_applied != process->generation)
			return false;
	}
	return !session->collector.awaits_rejoins;
}

void collector_await_rejoins(struct session *session)
{
	const struct timespec pause = timespec_of(REJOIN_RETRY_NS);

	while (monotonic_ns() < session->rejoin_deadline_ns) {
		session_lock(session);
		collector_listen(session);
		if (all_have_rejoined(session))
			session->rejoin_deadline_ns = 0;
		session_unlock(session);
		if (session->rejoin_deadline_ns)
			nanosleep(&pause, NULL);
	}
}

static bool has_work(const struct session *session)
{
	return session->process_count || session->stop_at_ns || session->collector.awaits_rejoins ||
	       (session->recorder.block.size && !session->is_removed);
}

static bool is_stop_due(const struct session *session)
{
	return session->stop_at_ns && session_now(session) >= session->stop_at_ns;
}

/* The work that goes by the clock. Returns the `ts` at which there is more. */
static int64_t keep_time(struct session *session, int64_t *sampled_ns, int64_t *drained_ns)
{
	const int64_t now = session_now(session);
	const int64_t period_ns = session->followers ? FOLLOWED_PERIOD_NS : LIVE_SAMPLE_NS;
	const bool is_resting = session->state != SESSION_RECORDING && !session->followers;

	if (is_stop_due(session)) {
		collector_drain(session);
		control_stop(session);
	}
	if (now - *sampled_ns >= period_ns) {
		if (!is_resting || now - *drained_ns >= RESTING_DRAIN_NS) {
			collector_drain(session);
			*drained_ns = now;
		}
		processes_sample(session);
		collector_drop_absent(session, false);
		if (rules_total_fired(&session->rules) != session->rules.fired_saved &&
		    !session->recorder.full_error)
			settings_save(session);
		*sampled_ns = now;
	}

	const int64_t next_ns = *sampled_ns + period_ns;

	return session->stop_at_ns && session->stop_at_ns < next_ns ? session->stop_at_ns : next_ns;
}

static void close_descriptors(const struct collector *collector)
{
	if (collector->epoll_fd >= 0)
		close(collector->epoll_fd);
	if (collector->wake_fd >= 0)
		close(collector->wake_fd);
}

static void *collect(void *argument)
{
	struct session *session = argument;
	struct collector *collector = &session->collector;
	int64_t sampled_ns = 0, drained_ns = 0;
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "collector");
	session_lock(session);
	while (has_work(session)) {
		const int64_t wait_ns =
			keep_time(session, &sampled_ns, &drained_ns) - session_now(session);
		const struct timespec timeout = timespec_of(wait_ns > 0 ? wait_ns : 0);
		struct pollfd news = {.fd = collector->epoll_fd, .events = POLLIN};

		/* Which sockets are ready is asked again under the lock, where their processes
		 * live. */
		session_unlock(session);
		const bool has_news = ppoll(&news, 1, &timeout, NULL) > 0;
		session_lock(session);
		if (has_news) {
			eventfd_read(collector->wake_fd, &wakes);
			collector_drain(session);
		}
	}
	close_descriptors(collector);
	collector->is_running = false;
	recorder_checkpoint(session);
	session_unlock(session);
	session_release(session);
	return NULL;
}

int collector_start(struct session *session)
{
	struct collector *collector = &session->collector;
	struct epoll_event wake = {.events = EPOLLIN};

	if (collector->is_running)
		return eventfd_write(collector->wake_fd, 1) ? -errno : 0;
	collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	collector->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	const int error = epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, collector->wake_fd, &wake)
				  ? errno
				  : daemon_spawn(collect, session);

	if (error) {
		close_descriptors(collector);
		return -error;
	}
	/* The thread cannot drop this reference before it has had the lock that we hold. */
	session_hold(session);
	collector->is_running = true;
	return 0;
}

void collector_resume(struct session *session)
{
	const bool has_exited = session->state == SESSION_EXITED;

	session->collector.awaits_rejoins = true;
	/* After a reboot, a process with the same pid is a stranger. */
	collector_drop_absent(session, has_exited || session->predates_boot);
	session->is_final = has_exited;
	if (!has_exited)
		session_log(session, "a new daemon has taken over");
	if (session->collector.awaits_rejoins)
		session->rejoin_deadline_ns = monotonic_ns() + REJOIN_PATIENCE_NS;
	if (has_work(session))
		collector_start(session);
}
