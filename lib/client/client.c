#include "lib/client/client.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/abi/wire.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/text/lines.h"

#define SYSTEM_STORE "/var/lib/gputrace"

int explain_place(const struct daemon_place *place, int error, struct failure *why)
{
	if (error == -EPERM)
		return FAIL(why, EPERM, "%s is not yours alone: remove it, or set GPUTRACE_ROOT",
			    place->private_folder);
	return error ? FAIL(why, -error, "the root's path is too long: set a shorter GPUTRACE_ROOT")
		     : 0;
}

int client_find_place(struct daemon_place *place, struct failure *why)
{
	return explain_place(place, daemon_place_find(place, NULL, true), why);
}

static bool is_absent(int error)
{
	return error == -ENOENT || error == -ECONNREFUSED;
}

static int explain_connect(const struct daemon_place *place, int error, struct failure *why)
{
	struct statfs filesystem;

	if (is_absent(error) && statfs(place->root, &filesystem) && errno == ENOTCONN)
		return FAIL(
			why, ECONNREFUSED,
			"the daemon has died, and its mount at %s is stale: run `gputraced`, which "
			"clears it and recovers the sessions",
			place->root);
	if (is_absent(error))
		return FAIL(
			why, ECONNREFUSED,
			"no daemon runs at %s: `gputraced` starts one, with the stored sessions",
			place->root);
	if (error == -EPERM || error == -EACCES)
		return FAIL(
			why, -error,
			"the daemon at %s is another user's: set GPUTRACE_ROOT to a folder of yours",
			place->root);
	return FAIL(why, -error, "cannot reach the daemon at %s: %s", place->socket,
		    strerror(-error));
}

int client_begin(const struct daemon_place *place, const char *const *words, struct failure *why)
{
	SCOPED_BUFFER request = {0};

	for (; *words; words++)
		buffer_append(&request, *words, strlen(*words) + 1);

	int fd = request.size > WIRE_PAYLOAD_MAX ? -E2BIG : wire_connect(place->socket, true);

	/* If this fails, the daemon has already sent its refusal, which client_finish will find. */
	if (fd >= 0)
		wire_send(fd, WIRE_REQUEST, 0, request.data, request.size, -1);
	else if (fd == -E2BIG)
		failure_set(why,
			    "the request is too long: commands take at most %d bytes at a time",
			    (int)LIMIT_COMMAND_BYTES);
	else
		fd = explain_connect(place, fd, why);
	return fd;
}

/* Returns 1 for more to come, or the request's result. */
static int take_message(int fd, char *payload, const struct answer_sink *sink, struct failure *why)
{
	struct wire_header header;
	const ssize_t size = wire_receive(fd, &header, payload, WIRE_PAYLOAD_MAX, NULL);

	if (size == -EPROTONOSUPPORT)
		return FAIL(
			why, EPROTONOSUPPORT,
			"the running daemon is from another version of gputrace: end it with SIGTERM, "
			"which loses nothing, and try again");
	if (size < 0)
		return FAIL(
			why, ECONNRESET,
			"the daemon ended before it had answered: `gputraced` starts a new one");
	if (header.kind == WIRE_DONE)
		return header.value ? FAIL(why, header.value, "%.*s", (int)size, payload) : 0;
	if (header.kind == WIRE_PROGRESS && sink && sink->progress)
		sink->progress(sink->context, header.value);

	const int error = header.kind == WIRE_DATA && sink && sink->data
				  ? sink->data(sink->context, payload, (size_t)size)
				  : 0;

	return error ? FAIL(why, -error, "cannot write the output: %s", strerror(-error)) : 1;
}

int client_finish(int fd, const struct answer_sink *sink, struct failure *why)
{
	SCOPED char *payload = must_realloc(NULL, WIRE_PAYLOAD_MAX, 1);
	int result;

	do
		result = take_message(fd, payload, sink, why);
	while (result > 0);
	close(fd);
	return result;
}

static int append_to_buffer(void *buffer, const void *bytes, size_t size)
{
	buffer_append(buffer, bytes, size);
	return 0;
}

int client_collect(int fd, struct buffer *out, struct failure *why)
{
	const struct answer_sink sink = {.data = append_to_buffer, .context = out};

	return client_finish(fd, out ? &sink : NULL, why);
}

int client_fetch(const struct daemon_place *place, const char *const *words, struct buffer *out,
		 struct failure *why)
{
	const int fd = client_begin(place, words, why);

	return fd < 0 ? fd : client_collect(fd, out, why);
}

static int write_to_fd(void *fd, const void *bytes, size_t size)
{
	return write_all(*(int *)fd, bytes, size);
}

int client_copy(const struct daemon_place *place, const char *const *words, int out_fd,
		struct failure *why)
{
	const struct answer_sink sink = {.data = write_to_fd, .context = &out_fd};
	const int fd = client_begin(place, words, why);

	return fd < 0 ? fd : client_finish(fd, &sink, why);
}

char *status_value(const char *lines, const char *key)
{
	const size_t length = strlen(key);

	for (const char *line = lines; *line; line = next_line(line))
		if (!strncmp(line, key, length) && line[length] == ' ')
			return must_format("%.*s", (int)strcspn(line + length + 1, "\n"),
					   line + length + 1);
	return NULL;
}

double status_number(const char *lines, const char *key)
{
	SCOPED char *value = status_value(lines, key);

	return value ? strtod(value, NULL) : 0;
}

/* Returns the daemon's exit status once it serves or has given up, with what it said; or -errno. */
static int run_daemon(char *program, const struct daemon_place *place, struct buffer *said)
{
	/* A default root is left for the daemon to find, so that it checks the private folder. */
	char *const arguments[] = {program, "--if-needed",
				   place->private_folder[0] ? NULL : "--root", (char *)place->root,
				   NULL};
	posix_spawn_file_actions_t actions;
	int messages[2], status = 0;
	ssize_t count;
	pid_t pid;

	if (pipe2(messages, O_CLOEXEC))
		return -errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, messages[1], STDERR_FILENO);
	/* One that hangs as it starts must not hold the job's pipes, whose readers would wait. */
	posix_spawn_file_actions_addclose(&actions, STDIN_FILENO);
	posix_spawn_file_actions_addclose(&actions, STDOUT_FILENO);

	const int error = posix_spawn(&pid, program, &actions, NULL, arguments, environ);

	posix_spawn_file_actions_destroy(&actions);
	close(messages[1]);
	while ((count = read(messages[0], buffer_reserve(said, KIB), KIB)) > 0)
		said->size += (size_t)count;
	close(messages[0]);
	if (error)
		return -error;
	waitpid(pid, &status, 0);
	return status != 0;
}

int client_ensure_daemon(const struct daemon_place *place, struct failure *why)
{
	const int fd = wire_connect(place->socket, true);

	if (fd >= 0)
		close(fd);
	if (fd >= 0 || fd == -EPERM)
		return fd >= 0 ? 0 : explain_connect(place, fd, why);

	SCOPED char *program = installed_path("bin/gputraced");
	SCOPED_BUFFER said = {0};
	int result = run_daemon(program, place, &said);

	if (result < 0) {
		failure_set(why, "cannot run %s: %s", program, strerror(-result));
	} else if (result) {
		const char *text = buffer_text(&said), *colon = strstr(text, ": ");

		text = colon ? colon + 2 : "the daemon could not start";
		result = FAIL(why, ECONNREFUSED, "%.*s", (int)strcspn(text, "\n"), text);
	} else {
		write_all(STDERR_FILENO, said.data, said.size);
	}
	return result;
}

struct host_name this_host(void)
{
	struct host_name name = {{0}};

	gethostname(name.text, sizeof(name.text) - 1);
	return name;
}

char *default_store(void)
{
	const char *given = environment_value("GPUTRACE_STORE");
	const char *state = environment_value("XDG_STATE_HOME"), *home = environment_value("HOME");
	const struct host_name host = this_host(); /* homes are shared between nodes */

	if (given || !geteuid())
		return must_strdup(given ? given : SYSTEM_STORE);
	if (state && state[0] == '/')
		return must_format("%s/gputrace/%s", state, host.text);

	const struct passwd *user = home ? NULL : getpwuid(geteuid());

	if (user)
		home = user->pw_dir;
	return home ? must_format("%s/.local/state/gputrace/%s", home, host.text) : NULL;
}

/* Each program is one folder below the installation's prefix. */
char *installed_path(const char *relative)
{
	SCOPED char *prefix = realpath("/proc/self/exe", NULL);

	for (int level = 0; prefix && level < 2; level++)
		*strchrnul(strrchr(prefix, '/') ?: prefix, '/') = '\0';

	return must_format("%s/%s", prefix ? prefix : "", relative);
}
