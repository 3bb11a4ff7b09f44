#include "fs/daemon/session/helper.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/daemon/session/daemon.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"
#include "lib/counters/gpu.h"

static void send_user(int socket, const struct caller *caller)
{
	struct helper_user user;

	_Static_assert(CALLER_GROUPS == HELPER_GROUPS, "the message holds all of the groups");
	memset(&user, 0, sizeof(user));
	user.uid = caller->uid;
	user.gid = caller->gid;
	user.pid = caller->pid;
	user.group_count = caller->group_count;
	memcpy(user.groups, caller->groups, caller->group_count * sizeof(gid_t));
	send(socket, &user, sizeof(user), MSG_NOSIGNAL);
}

int helper_start(struct helper *helper, const char *program, const char *mode,
		 const struct caller *user, struct failure *why)
{
	SCOPED char *path = installed_path(program);
	posix_spawn_file_actions_t files;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return FAIL(why, errno, "cannot run %s: %s", path, strerror(errno));
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
	/* The OTF2 library opens its files without O_CLOEXEC, and they may be another user's. */
	posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

	const int error = posix_spawn(&helper->pid, path, &files, NULL,
				      (char *[]){path, (char *)mode, NULL}, environ);

	posix_spawn_file_actions_destroy(&files);
	close(ends[1]);
	if (error) {
		close(ends[0]);
		return FAIL(why, error, "cannot run %s: %s%s", path, strerror(error),
			    strcmp(program, DEVICES_PATH)
				    ? "; it is built where libdw's headers are (libdw-dev)"
				    : "");
	}
	helper->socket = ends[0];
	send_user(helper->socket, user);
	return 0;
}

static void *reap(void *pid)
{
	while (waitpid((pid_t)(intptr_t)pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	return NULL;
}

void helper_end(struct helper *helper, bool kills)
{
	close(helper->socket);
	if (kills)
		kill(helper->pid, SIGKILL);
	reap((void *)(intptr_t)helper->pid);
	*helper = (struct helper){.socket = -1};
}

void helper_abandon(struct helper *helper)
{
	close(helper->socket);
	kill(helper->pid, SIGKILL);
	daemon_spawn(reap, (void *)(intptr_t)helper->pid);
	*helper = (struct helper){.socket = -1};
}
