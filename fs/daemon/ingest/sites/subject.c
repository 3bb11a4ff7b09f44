#include "fs/daemon/ingest/sites/subject.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/proc.h"

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

struct subject *subject_new(const struct caller *caller)
{
	struct subject *subject = must_calloc(1, sizeof(*subject));
	const int folder = open(proc_path(caller->pid, "").text, O_PATH | O_CLOEXEC);
	struct stat owner;

	*subject = (struct subject){1, *caller, {-1, -1}, -1};
	/* The pid may have passed to another user's process. */
	if (!fstat(folder, &owner) && owner.st_uid == caller->uid) {
		subject->files[SITES_PROGRAM] = openat(folder, "exe", O_PATH | O_CLOEXEC);
		if (proc_namespace(caller->pid, "ns/mnt") != proc_namespace(getpid(), "ns/mnt")) {
			subject->files[SITES_ROOT] = openat(folder, "root", O_PATH | O_CLOEXEC);
			subject->mounts = openat(folder, "ns/mnt", O_PATH | O_CLOEXEC);
		}
	}
	close_if_open(folder);
	return subject;
}

struct subject *subject_hold(struct subject *subject)
{
	subject->holders++;
	return subject;
}

void subject_release(struct subject *subject)
{
	if (!subject || --subject->holders)
		return;
	close_if_open(subject->files[SITES_PROGRAM]);
	close_if_open(subject->files[SITES_ROOT]);
	close_if_open(subject->mounts);
	free(subject);
}
