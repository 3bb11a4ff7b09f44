/*
 * gputrace-keeper holds the traced processes' pages and rings, so that these outlast a process that
 * ends while no daemon runs. The daemon starts it, with its listening socket as the standard input.
 * It ends once there is no daemon and nothing to hold, or its socket's file has been removed.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/keeper/deposits.h"

#define ALONE_CHECK_MS 1000
#define ATTENDED_CHECK_MS 600000

static int daemon_socket = -1;

static void drop_daemon(void)
{
	close(daemon_socket);
	daemon_socket = -1;
}

/* Its socket blocks, since an answer can be longer than a socket holds. */
static void greet(int socket)
{
	drop_daemon();
	daemon_socket = socket;
	fcntl(socket, F_SETFL, 0);
	wire_send(socket, WIRE_DONE, 0, NULL, 0, -1);
}

static void obey_daemon(void)
{
	struct wire_header header;
	struct wire_process process;
	const bool is_understood = wire_receive(daemon_socket, &header, &process, sizeof(process),
						NULL) == sizeof(process);
	/* What an agent sent before the daemon spoke must count. */
	const int newer = deposits_listen();

	if (is_understood && header.kind == WIRE_FORGET)
		deposits_forget(&process);
	else if (!is_understood || deposits_hand_over(daemon_socket, &process, header.value) ||
		 wire_send(daemon_socket, WIRE_DONE, 0, NULL, 0, -1))
		drop_daemon();
	if (newer >= 0)
		greet(newer);
}

static ino_t inode_at(const char *path)
{
	struct stat file;

	return stat(path, &file) ? 0 : file.st_ino;
}

static bool is_needed(const char *path, ino_t own)
{
	const bool holds_any = deposits_expire();

	return daemon_socket >= 0 || (holds_any && inode_at(path) == own);
}

int main(int argc, char **argv)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	closefrom(STDERR_FILENO + 1);

	const ino_t own = argc == 2 ? inode_at(argv[1]) : 0;
	const int listener = dup(STDIN_FILENO);
	const int agents = own && !daemon(0, 0) ? deposits_open(listener) : -1;

	if (agents < 0)
		return EXIT_FAILURE;
	do {
		struct pollfd news[] = {{.fd = daemon_socket, .events = POLLIN},
					{.fd = agents, .events = POLLIN}};

		poll(news, 2, daemon_socket < 0 ? ALONE_CHECK_MS : ATTENDED_CHECK_MS);
		if (news[0].revents) {
			obey_daemon();
			continue;
		}

		const int newer = deposits_listen();

		if (newer >= 0)
			greet(newer);
	} while (is_needed(argv[1], own));
	if (inode_at(argv[1]) == own)
		unlink(argv[1]);
	return EXIT_SUCCESS;
}
