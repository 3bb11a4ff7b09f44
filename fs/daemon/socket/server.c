#include "fs/daemon/socket/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/control/attach.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/admit.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/socket/requests.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"

#define GREETING_PATIENCE_MS 30000
#define OUT_OF_FILES_PAUSE_MS 100
#define FAREWELL_PATIENCE_NS NS_PER_S

struct connection {
	int socket;
	struct caller caller;
	union {
		struct wire_hello hello;
		char words[WIRE_PAYLOAD_MAX];
	};
};

static int listener = -1, signals = -1;
/* Futexes: the daemon ends only after those who asked for that have had their answer. */
static _Atomic uint32_t has_finished, farewells_owed;

int server_open(struct failure *why)
{
	const char *path = this_daemon.place.socket;
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	signals = signalfd(-1, &blocked, SFD_CLOEXEC);
	unlink(path);

	/* Root's daemon serves every user, and judges each by the credentials of the connection. */
	const mode_t old_mask = umask(geteuid() ? 0177 : 0111);

	listener = signals < 0 ? -errno : wire_listen(path);
	umask(old_mask);
	return listener < 0
		       ? FAIL(why, -listener, "cannot listen at %s: %s", path, strerror(-listener))
		       : 0;
}

static void refuse(int socket, int error, const char *text)
{
	wire_send(socket, WIRE_DONE, -error, text, strlen(text), -1);
}

/* Answers a HELLO, and closes the page. True if the process has taken over the socket. */
static bool join(const struct applicant *applicant)
{
	const struct caller *caller = applicant->caller;
	const struct wire_hello *hello = applicant->hello;
	char name[sizeof(hello->session) + 1] = {0};
	struct session *session = NULL;
	struct failure why;

	memcpy(name, hello->session, sizeof(hello->session));

	/* A session that was removed while its agents were away stays removed. */
	int error = hello->is_rejoin ? registry_open(&session, name, &why)
				     : registry_open_or_create(&session, name, caller, &why);

	if (!error && !attach_invites(session, caller->pid) &&
	    !(hello->is_rejoin && admit_knows(session, applicant)))
		error = access_check(session->access, caller, RIGHT_CONTROL, &why);
	/* Not in `log`, or a stranger could push the owner's lines out of it. */
	if (error)
		daemon_say("pid %d was refused, and runs untraced: %s", caller->pid, why.text);
	else
		error = admit_process(session, applicant, &why);
	if (error)
		wire_send(applicant->socket, WIRE_WELCOME, -error, NULL, 0, -1);
	else
		watcher_wake(session->watcher);
	if (session)
		session_release(session);
	daemon_close_foreign(applicant->page_fd);
	return !error;
}

/* Ends server_run, and answers once the daemon has let go of its root and its store. */
static void shut_down(int socket)
{
	farewells_owed++;
	kill(getpid(), SIGTERM);
	while (!has_finished)
		futex_wait(&has_finished, 0, NS_PER_S);
	wire_send(socket, WIRE_DONE, 0, NULL, 0, -1);
	farewells_owed--;
	futex_wake(&farewells_owed);
}

/* True if a process has taken the connection over. */
static bool converse(struct connection *connection)
{
	struct pollfd greeting = {.fd = connection->socket, .events = POLLIN};
	struct wire_header header;
	int fd;

	if (poll(&greeting, 1, GREETING_PATIENCE_MS) <= 0)
		return false;

	const ssize_t size = wire_receive(connection->socket, &header, connection->words,
					  sizeof(connection->words), &fd);

	if (size == sizeof(connection->hello) && header.kind == WIRE_HELLO)
		return join(&(struct applicant){connection->socket, &connection->caller,
						&connection->hello, fd, header.value});
	daemon_close_foreign(fd);
	if (size >= 0 && header.kind == WIRE_REQUEST) {
		if (request_serve(connection->socket, &connection->caller, connection->words,
				  (size_t)size))
			shut_down(connection->socket);
	} else if (size == -EPROTONOSUPPORT) {
		daemon_say("pid %d is from another version of gputrace, and was refused",
			   connection->caller.pid);
		refuse(connection->socket, -EPROTONOSUPPORT, "");
	} else if (size != -EPIPE) {
		refuse(connection->socket, -EPROTO, "the message is malformed");
	}
	return false;
}

static void hang_up(struct connection *connection)
{
	close(connection->socket);
	quota_return(connection->caller.uid, QUOTA_CONNECTIONS, 1);
}

static void *serve_connection(void *argument)
{
	struct connection *connection = argument;

	if (!converse(connection))
		hang_up(connection);
	free(connection);
	return NULL;
}

static void take_connection(int socket)
{
	struct connection *connection = must_realloc(NULL, 1, sizeof(*connection));
	struct failure why = {"the daemon cannot tell who is calling"};
	int error = caller_from_socket(&connection->caller, socket);

	connection->socket = socket;
	if (!error && geteuid() && !caller_runs_daemon(&connection->caller))
		error = FAIL(&why, EACCES, "this daemon serves only uid %u", geteuid());
	if (!error)
		error = quota_take(connection->caller.uid, QUOTA_CONNECTIONS, 1, &why);
	if (error) {
		refuse(socket, error, why.text);
		close(socket);
	} else if (daemon_spawn(serve_connection, connection)) {
		refuse(socket, -EAGAIN, "the daemon is out of threads");
		hang_up(connection);
	} else {
		return;
	}
	free(connection);
}

void server_run(void)
{
	struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
				   {.fd = listener, .events = POLLIN}};

	while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[0].revents) {
		const int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket >= 0)
			take_connection(socket);
		else if (errno == EMFILE || errno == ENFILE)
			poll(watched, 1, OUT_OF_FILES_PAUSE_MS);
	}
	unlink(this_daemon.place.socket);
	close(listener);
}

void server_finish(void)
{
	const int64_t deadline = monotonic_ns() + FAREWELL_PATIENCE_NS;

	futex_bump(&has_finished);
	for (uint32_t owed; (owed = farewells_owed) && monotonic_ns() < deadline;)
		futex_wait(&farewells_owed, owed, FAREWELL_PATIENCE_NS);
}
