#include "fs/daemon/socket/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/socket/requests.h"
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
static _Thread_local bool owes_farewell;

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
		return process_join(connection->socket, &connection->caller, &connection->hello,
				    fd);
	daemon_close_foreign(fd);
	if (size >= 0 && header.kind == WIRE_REQUEST) {
		request_serve(connection->socket, &connection->caller, connection->words,
			      (size_t)size);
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
	if (owes_farewell) {
		farewells_owed--;
		futex_wake(&farewells_owed);
	}
	return NULL;
}

static void admit(int socket)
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
			admit(socket);
		else if (errno == EMFILE || errno == ENFILE)
			poll(watched, 1, OUT_OF_FILES_PAUSE_MS);
	}
	unlink(this_daemon.place.socket);
	close(listener);
}

void server_shut_down(void)
{
	owes_farewell = true;
	farewells_owed++;
	kill(getpid(), SIGTERM);
	while (!has_finished)
		futex_wait(&has_finished, 0, NS_PER_S);
}

void server_finish(void)
{
	const int64_t deadline = monotonic_ns() + FAREWELL_PATIENCE_NS;

	futex_bump(&has_finished);
	for (uint32_t owed; (owed = farewells_owed) && monotonic_ns() < deadline;)
		futex_wait(&farewells_owed, owed, FAREWELL_PATIENCE_NS);
}
