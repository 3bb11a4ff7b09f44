#include "agent/core/session/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define UNSHARE_FIRST 2U /* CLOSE_RANGE_UNSHARE */
/* In a shared table, stay clear of the numbers that programs and shells pick by hand. */
#define FIRST_SHARED_FD 256

static bool is_private;

/* Before Linux 5.9: copy the table, then close the copies, lest they hold the program's pipes open.
 */
static bool unshare_and_close(void)
{
	if (access("/proc/thread-self/fd", R_OK) || unshare(CLONE_FILES))
		return false;
	close(STDIN_FILENO); /* so that a full table has room for the listing */

	DIR *listing = opendir("/proc/thread-self/fd");

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > 0 && fd != dirfd(listing))
			close(fd);
	}
	if (listing)
		closedir(listing);
	return true;
}

bool descriptors_make_private(void)
{
	is_private = !syscall(SYS_close_range, 0U, ~0U, UNSHARE_FIRST) || unshare_and_close();
	return is_private;
}

int descriptor_keep(struct descriptor *descriptor, int fd)
{
	struct stat file = {0};

	if (fd < 0)
		return fd;

	const int moved = is_private ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FIRST_SHARED_FD);

	if (moved >= 0) {
		close(fd);
		fd = moved;
	}
	fstat(fd, &file);
	*descriptor = (struct descriptor){fd, file.st_dev, file.st_ino};
	return 0;
}

int descriptor_use(const struct descriptor *descriptor)
{
	struct stat file;

	if (is_private || descriptor->fd < 0)
		return descriptor->fd;
	if (fstat(descriptor->fd, &file) || file.st_dev != descriptor->device ||
	    file.st_ino != descriptor->inode)
		return -1;
	return descriptor->fd;
}

void descriptor_close(struct descriptor *descriptor)
{
	if (descriptor_use(descriptor) >= 0)
		close(descriptor->fd);
	descriptor->fd = -1;
}

void descriptor_close_inherited(struct descriptor *descriptor)
{
	if (!is_private)
		descriptor_close(descriptor);
	descriptor->fd = -1;
}
