#include "fs/daemon/session/keeper/keeper.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/daemon/session/daemon.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define KEEPER_PROGRAM "libexec/gputrace-keeper"
#define PATIENCE_MS 5000
/* So that a keeper that is broken or stopped costs little. */
#define RETRY_NS (60 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and so each exchange */
static int keeper = -1;
static int64_t retry_at_ns;

static void hang_up(int error)
{
	if (keeper >= 0)
		close(keeper);
	keeper = -1;
	if (error == -EPIPE || error == -ENOENT || error == -ECONNREFUSED)
		return;
	retry_at_ns = monotonic_ns() + RETRY_NS;
	daemon_say("%s fails (%s), so a process that ends while no daemon runs may go unseen",
		   KEEPER_PROGRAM, strerror(-error));
}

static ssize_t receive(struct wire_header *header, void *payload, size_t capacity, int *fd)
{
	poll(&(struct pollfd){.fd = keeper, .events = POLLIN}, 1, PATIENCE_MS);
	return wire_receive(keeper, header, payload, capacity, fd);
}

/* It leaves for the background at once. Our connection comes first, or it would see no need. */
static int spawn_keeper(char *path)
{
	SCOPED char *program = installed_path(KEEPER_PROGRAM);
	posix_spawn_file_actions_t files;
	pid_t pid;

	if (access(program, X_OK))
		return -ENOEXEC;
	unlink(path);

	const int listener = wire_listen(path);

	if (listener < 0)
		return listener;
	chmod(path, geteuid() ? 0600 : 0666);
	keeper = wire_connect(path, false);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, listener, STDIN_FILENO);

	const int error =
		posix_spawn(&pid, program, &files, NULL, (char *[]){program, path, NULL}, environ);

	posix_spawn_file_actions_destroy(&files);
	close(listener);
	if (!error)
		waitpid(pid, NULL, 0);
	return -error;
}

static int greet(void)
{
	struct wire_header header;

	return keeper < 0 ? keeper
			  : wire_send(keeper, WIRE_REQUEST, 0, NULL, 0, -1)
				    ?: (int)receive(&header, NULL, 0, NULL);
}

static bool reach(bool may_start)
{
	SCOPED char *path = must_format("%s" KEEPER_SUFFIX, this_daemon.place.socket);

	/* It never speaks unasked, so this is its end. */
	if (keeper >= 0 && poll(&(struct pollfd){.fd = keeper, .events = POLLIN}, 1, 0) > 0)
		hang_up(-EPIPE);
	if (keeper >= 0 || monotonic_ns() < retry_at_ns)
		return keeper >= 0;
	keeper = wire_connect(path, false);

	int error = greet();

	if (error && error != -EAGAIN && may_start) {
		hang_up(-EPIPE);
		error = spawn_keeper(path) ?: greet();
	}
	if (error)
		hang_up(error);
	return !error;
}

void keeper_start(void)
{
	pthread_mutex_lock(&lock);
	reach(true);
	pthread_mutex_unlock(&lock);
}

/* Returns 1 if more follows, 0 at the end, or -errno. */
static int take_part(struct kept *kept)
{
	union {
		int64_t ended_ns;
		struct wire_hello hello;
		struct wire_ring ring;
	} part = {0};
	struct wire_header header;
	int fd;
	const ssize_t size = receive(&header, &part, sizeof(part), &fd);

	if (size <= 0)
		return (int)size;
	if (header.kind == WIRE_DATA) {
		kept->ended_ns = part.ended_ns;
		kept->socket = fd;
	} else if (header.kind == WIRE_HELLO) {
		kept->hello = part.hello;
		kept->page = fd;
	} else {
		*ARRAY_PUSH(kept->rings, kept->ring_count) = (struct kept_ring){part.ring, fd};
	}
	return 1;
}

enum keeping keeper_fetch(struct wire_process process, bool even_if_running, struct kept *kept)
{
	int result = 0;

	*kept = (struct kept){.socket = -1, .page = -1};
	pthread_mutex_lock(&lock);
	if (reach(false))
		result = wire_send(keeper, WIRE_FETCH, even_if_running, &process, sizeof(process),
				   -1)
				 ?: 1;
	while (result > 0)
		result = take_part(kept);
	if (result)
		hang_up(result);
	pthread_mutex_unlock(&lock);
	if (!result && kept->page >= 0)
		return KEPT_WHOLE;
	kept_free(kept);
	return !result && kept->socket >= 0 ? KEPT_RUNNING : KEPT_NOTHING;
}

void kept_free(struct kept *kept)
{
	if (kept->socket >= 0)
		close(kept->socket);
	daemon_close_foreign(kept->page);
	for (size_t i = 0; i < kept->ring_count; i++)
		daemon_close_foreign(kept->rings[i].fd);
	free(kept->rings);
}

void keeper_forget(struct wire_process process)
{
	pthread_mutex_lock(&lock);

	int error =
		reach(false) ? wire_send(keeper, WIRE_FORGET, 0, &process, sizeof(process), -1) : 0;

	if (error == -EAGAIN &&
	    poll(&(struct pollfd){.fd = keeper, .events = POLLOUT}, 1, PATIENCE_MS))
		error = wire_send(keeper, WIRE_FORGET, 0, &process, sizeof(process), -1);
	if (error)
		hang_up(error);
	pthread_mutex_unlock(&lock);
}
