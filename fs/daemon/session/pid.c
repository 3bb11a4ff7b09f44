#include "fs/daemon/session/pid.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"

#define ANCESTRY_DEPTH_MAX 256

bool pid_is_suspended(pid_t pid)
{
	const char state = proc_state(pid);

	return state == 'T' || state == 't';
}

bool pid_is_gone(pid_t pid)
{
	return pid <= 0 || (kill(pid, 0) && errno == ESRCH) || proc_state(pid) == 'Z';
}

bool pid_descends_from(pid_t pid, pid_t ancestor)
{
	for (int depth = 0; depth < ANCESTRY_DEPTH_MAX && pid > 0 && pid != ancestor; depth++)
		pid = (pid_t)proc_number(pid, "PPid");
	return pid == ancestor;
}

pid_t pid_ancestor_known_to(pid_t pid, pid_t number, pid_t observer)
{
	pid_t ids[PID_LEVELS_MAX];
	const size_t level = proc_nested_ids(observer, ids) - 1;
	const ino_t namespace = level ? proc_namespace(observer, "ns/pid") : 0;

	for (int depth = 0; namespace && depth < ANCESTRY_DEPTH_MAX && pid > 0; depth++) {
		if (proc_nested_ids(pid, ids) > level && ids[level] == number &&
		    proc_namespace(pid, "ns/pid") == namespace)
			return pid;
		pid = (pid_t)proc_number(pid, "PPid");
	}
	return 0;
}

static bool is_open_at(pid_t pid, const char *fd, const char *name, off_t position)
{
	SCOPED char *link = must_format("%s/%s", proc_path(pid, "fd").text, fd);
	SCOPED char *info = must_format("fdinfo/%s", fd);
	char target[PATH_MAX] = {0};
	SCOPED_BUFFER text = {0};

	return readlink(link, target, sizeof(target) - 1) > 0 && !strcmp(basename(target), name) &&
	       !strncmp(proc_read(pid, info, &text), "pos:", strlen("pos:")) &&
	       strtoll(text.data + strlen("pos:"), NULL, 10) == position;
}

bool pid_has_open(pid_t pid, const char *name, off_t position)
{
	struct listing fds;
	bool is_found = false;

	list_folder(AT_FDCWD, proc_path(pid, "fd").text, &fds);
	for (size_t i = 0; i < fds.count && !is_found; i++)
		is_found = is_open_at(pid, fds.names[i], name, position);
	listing_free(&fds);
	return is_found;
}

bool pid_is_named(pid_t pid, const char *const *names)
{
	const struct proc_field name = proc_field(pid, "Name");

	while (*names && strcmp(*names, name.text) != 0)
		names++;
	return *names != NULL;
}
