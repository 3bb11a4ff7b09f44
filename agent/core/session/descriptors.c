#include "agent/core/session/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/core/base/memory.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define UNSHARE_FIRST 2U /* CLOSE_RANGE_UNSHARE */
/* In a shared table, stay clear of the numbers that programs and shells pick by hand. */
#define FIRST_SHARED_FD 256
#define FIRST_PRIVATE_FD 32

static bool is_private;

/* Before Linux 5.9: copy the table, and close the copies, which would hold pipes open. */
static bool unshare_and_close(void)
{
	_Alignas(struct dirent64) char entries[4096];

	if (access("/proc/thread-self/fd", R_OK) || unshare(CLONE_FILES))
		return false;
	close(STDIN_FILENO); /* so that a full table has room for the listing */

	const int listing = open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY);

	/* Not readdir, since this thread never calls malloc. */
	for (long size; (size = syscall(SYS_getdents64, listing, entries, sizeof(entries))) > 0;) {
		for (const struct dirent64 *entry = (const void *)entries;
		     (const char *)entry < entries + size;
		     entry = (const void *)((const char *)entry + entry->d_reclen)) {
			const int fd = (int)strtol(entry->d_name, NULL, 10);

			if (fd > 0 && fd != listing)
				close(fd);
		}
	}
	close(listing);
	return true;
}

/*
 * Another tool's hooks run on this thread too, and write to stderr or to a log of their own by its
 * number in the program's table. Those numbers lead nowhere here.
 */
static void fill_low_numbers(void)
{
	const uint64_t affordable = STDERR_FILENO + 1 + process_limit(RLIMIT_NOFILE) / 16;
	int fd = open("/dev/null", O_RDWR);

	if (fd < 0)
		fd = open("/", O_PATH);
	while (fd >= 0 && fd + 1 < FIRST_PRIVATE_FD && (uint64_t)fd + 1 < affordable)
		fd = dup(fd);
}

bool descriptors_make_private(void)
{
	is_private = !syscall(SYS_close_range, 0U, ~0U, UNSHARE_FIRST) || unshare_and_close();
	if (is_private)
		fill_low_numbers();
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
	/* A stray write goes to the end, where sealed memory cannot grow. */
	fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND);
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
