#include "lib/nodes/piped.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"

#define READ_BYTES (64 * KIB)
#define GRACE_NS (2 * NS_PER_S)
#define LOOK_MS 5

void piped_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static int spawn(struct piped *child, const char *const *command, char *const *environment,
		 const int standard[3])
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd < 3; fd++)
		if (standard[fd] >= 0)
			posix_spawn_file_actions_adddup2(&actions, standard[fd], fd);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);

	const int error = posix_spawnp(&child->pid, command[0], &actions, &attributes,
				       (char *const *)command, environment);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static int spawn_detached(struct piped *child, const char *const *command, char *const *environment,
			  const int standard[3])
{
	const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	int status = 0;

	*child = (struct piped){.group = fork()};
	if (!child->group) {
		setsid();
		_exit(spawn(child, command, environment, standard));
	}

	const int error = child->group < 0 || waitpid(child->group, &status, 0) < 0
				  ? errno
				  : WEXITSTATUS(status);

	signal(SIGCHLD, on_child);
	return error;
}

int piped_start(struct piped *child, const char *const *command, char *const *environment,
		unsigned flags, struct failure *why)
{
	int in[2] = {-1, -1}, out[2] = {-1, -1};

	*child = (struct piped){.input = -1, .output = -1};

	const int error =
		pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC)
			? errno
			: (flags & PIPED_DETACHED ? spawn_detached : spawn)(
				  child, command, environment,
				  (int[]){in[0], out[1], flags & PIPED_TAKES_ERRORS ? out[1] : -1});

	piped_close(&in[0]);
	piped_close(&out[1]);
	if (error) {
		piped_close(&in[1]);
		piped_close(&out[0]);
		return FAIL(why, error, "cannot run %s (%s)", command[0], strerror(error));
	}
	fcntl(child->input = in[1], F_SETFL, O_NONBLOCK);
	fcntl(child->output = out[0], F_SETFL, O_NONBLOCK);
	return 0;
}

void piped_read(int *fd, struct buffer *out)
{
	const ssize_t size = read(*fd, buffer_reserve(out, READ_BYTES), READ_BYTES);

	if (size > 0)
		out->size += (size_t)size;
	else if (!size || (errno != EAGAIN && errno != EINTR))
		piped_close(fd);
}

static bool has_ended(struct piped *child, int *status)
{
	SCOPED_BUFFER unwanted = {0};

	if (!child->group)
		return !child->pid || waitpid(child->pid, status, WNOHANG);
	if (child->output >= 0)
		piped_read(&child->output, &unwanted);
	return child->output < 0;
}

int piped_end(struct piped *child, int64_t deadline_ns)
{
	int status = 0, next_signal = SIGTERM;

	piped_close(&child->input);
	while (!has_ended(child, &status)) {
		if (monotonic_ns() >= deadline_ns) {
			kill(child->group ? -child->group : child->pid, next_signal);
			next_signal = SIGKILL;
			deadline_ns = monotonic_ns() + GRACE_NS;
		}
		poll(NULL, 0, LOOK_MS);
	}
	piped_close(&child->output);
	child->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int piped_ask(const char *const *command, struct buffer *out, struct failure *why)
{
	struct piped child;
	const int error = piped_start(&child, command, environ, PIPED_TAKES_ERRORS, why);

	if (error)
		return error;
	piped_close(&child.input);
	fcntl(child.output, F_SETFL, 0);
	while (child.output >= 0)
		piped_read(&child.output, out);

	const char *text = buffer_text(out);

	return piped_end(&child, INT64_MAX) ? FAIL(why, EIO, "%s failed: %.*s", command[0],
						   (int)strcspn(text, "\n"), text)
					    : 0;
}
