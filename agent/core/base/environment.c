#include "agent/core/base/environment.h"

#include <fcntl.h>
#include <string.h>

struct agent_target agent_target;

void copy_text(char *to, size_t room, const char *text)
{
	const size_t length = strnlen(text, room - 1);

	memcpy(to, text, length);
	to[length] = '\0';
}

size_t read_small_file(const char *path, char *text, size_t room)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const ssize_t result = fd < 0 ? 0 : read(fd, text, room - 1);
	const size_t length = result > 0 ? (size_t)result : 0;

	if (fd >= 0)
		close(fd);
	text[length] = '\0';
	return length;
}

extern void *__libc_stack_end; /* where the kernel put argc, then argv, then the environment */

static void read_environment(void)
{
	if (!environ && !AGENT_LIBC_HAS_STARTED) /* It is about to set the same value. */
		environ = (char **)__libc_stack_end + *(const long *)__libc_stack_end + 2;

	const char *disable = environment_value("GPUTRACE_DISABLE");
	const char *root = environment_value("GPUTRACE_ROOT");

	agent_target.is_disabled = disable && strcmp(disable, "0") != 0;
	copy_text(agent_target.root, sizeof(agent_target.root), root ? root : "");
	copy_text(agent_target.session, sizeof(agent_target.session), session_from_environment());
}

bool agent_enabled(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return !agent_target.is_disabled;
}

bool agent_was_attached(void)
{
	return agent_target.was_attached;
}
