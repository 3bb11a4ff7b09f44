/* Runs gputrace-attach, so that the daemon itself never traces and never lends its own rights. */
#include "fs/daemon/control/attach.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/helper.h"
#include "fs/daemon/session/log.h"
#include "lib/abi/attach_mailbox.h"
#include "lib/base/memory.h"
#include "lib/client/attach.h"
#include "lib/client/client.h"

#define LOOK_MS 100
/* Once its caller has left, the injector gets this long to restore the thread that it borrowed. */
#define GRACE_LOOKS 20

struct attempt {
	struct session *session;
	const struct caller *caller;
	struct helper injector;
	int thousandths;
	pid_t *targets; /* so far; only the attempt's own thread changes them */
	size_t target_count;
	LIST_ENTRY(attempt) link; /* from its first target on */
};

/* Guards the list, and changes to the targets. No other lock is taken under it. */
static pthread_mutex_t attempts_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, attempt) attempts;

static bool has_target(const struct attempt *attempt, pid_t pid)
{
	for (size_t i = 0; i < attempt->target_count; i++)
		if (attempt->targets[i] == pid)
			return true;
	return false;
}

bool attach_invites(const struct session *session, pid_t pid)
{
	bool is_invited = false;

	pthread_mutex_lock(&attempts_lock);
	for (const struct attempt *attempt = LIST_FIRST(&attempts); attempt;
	     attempt = LIST_NEXT(attempt, link))
		is_invited |= attempt->session == session && has_target(attempt, pid);
	pthread_mutex_unlock(&attempts_lock);
	return is_invited;
}

static void invite(struct attempt *attempt, pid_t pid)
{
	pthread_mutex_lock(&attempts_lock);
	if (!attempt->target_count)
		LIST_INSERT_HEAD(&attempts, attempt, link);
	*ARRAY_PUSH(attempt->targets, attempt->target_count) = pid;
	pthread_mutex_unlock(&attempts_lock);
	send(attempt->injector.socket, "", 1, MSG_NOSIGNAL);
}

static void end_invitations(struct attempt *attempt)
{
	pthread_mutex_lock(&attempts_lock);
	if (attempt->target_count)
		LIST_REMOVE(attempt, link);
	pthread_mutex_unlock(&attempts_lock);
}

static void send_request(const struct attempt *attempt, pid_t pid, bool only_checks)
{
	struct attach_request request = {.pid = pid, .only_checks = only_checks};
	SCOPED char *agent = installed_path("lib/" AGENT_FILE_NAME);

	snprintf(request.session, sizeof(request.session), "%s", attempt->session->name);
	snprintf(request.agent, sizeof(request.agent), "%s", agent);
	snprintf(request.socket, sizeof(request.socket), "%s", this_daemon.place.socket);
	send(attempt->injector.socket, &request, sizeof(request), MSG_NOSIGNAL);
}

static int follow_news(struct attempt *attempt, struct failure *why)
{
	struct pollfd readable = {.fd = attempt->injector.socket, .events = POLLIN};
	struct attach_news news;

	for (int looks_alone = 0; looks_alone < GRACE_LOOKS;) {
		if (poll(&readable, 1, LOOK_MS) <= 0) {
			if ((looks_alone ||
			     caller_has_left(attempt->caller, attempt->thousandths)) &&
			    !looks_alone++)
				shutdown(attempt->injector.socket, SHUT_WR);
			continue;
		}
		if (recv(attempt->injector.socket, &news, sizeof(news), 0) != sizeof(news))
			return FAIL(why, EIO,
				    "gputrace-attach was killed; the job runs on, untraced");
		switch (news.kind) {
		case NEWS_TARGET:
			invite(attempt, news.value);
			break;
		case NEWS_PROGRESS:
			attempt->thousandths = news.value;
			break;
		case NEWS_NOTE:
			log_line(attempt->session->log, "%s", news.message.text);
			break;
		case NEWS_DONE:
			*why = news.message;
			if (!looks_alone)
				return news.value;
			looks_alone = GRACE_LOOKS;
			break;
		}
	}
	return FAIL(why, EINTR, "the attach was interrupted; the job runs on, untraced");
}

static int run_injector(struct attempt *attempt, pid_t pid, bool only_checks, struct failure *why)
{
	int error = helper_start(&attempt->injector, INJECTOR_PATH, NULL, attempt->caller, why);

	if (error)
		return error;
	send_request(attempt, pid, only_checks);
	error = follow_news(attempt, why);
	helper_end(&attempt->injector, error == -EINTR);
	end_invitations(attempt);
	return error;
}

int attach_check(struct session *session, const struct caller *caller, pid_t pid,
		 struct failure *why)
{
	return run_injector(&(struct attempt){.session = session, .caller = caller}, pid, true,
			    why);
}

static bool is_target(const void *attempt, pid_t pid, bool is_attached)
{
	(void)is_attached;
	return has_target(attempt, pid);
}

int attach_run(struct session *session, const struct caller *caller, pid_t pid, struct failure *why)
{
	struct attempt attempt = {.session = session, .caller = caller};
	const int error = run_injector(&attempt, pid, false, why);

	pthread_mutex_lock(&session->lock);
	if (!error) {
		processes_publish(session->processes);
		processes_await(session->processes, AWAIT_RUNTIMES, &session->lock);
	} else if (error != -EALREADY) { /* which means that another attach has it */
		/* A refused command changes nothing, so the ranks that did join go too. */
		processes_release(session->processes, is_target, &attempt);
		collector_await_released(session->collector);
	}
	pthread_mutex_unlock(&session->lock);
	free(attempt.targets);
	return error;
}
