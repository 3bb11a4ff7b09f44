#include "lib/base/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

int write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count = write(fd, (const char *)bytes + done, size - done);

		if (count < 0 && errno != EINTR)
			return -errno;
		done += count > 0 ? (size_t)count : 0;
	}
	return 0;
}

int write_all_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count =
			pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));

		if (count == 0) /* as the memory of a process that has ended gives */
			return -ENODATA;
		if (count < 0 && errno != EINTR)
			return -errno;
		done += count > 0 ? (size_t)count : 0;
	}
	return 0;
}

int read_all_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count =
			pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (count == 0)
			return -ENODATA;
		if (count < 0 && errno != EINTR)
			return -errno;
		done += count > 0 ? (size_t)count : 0;
	}
	return 0;
}

int read_file(int dir, const char *path, size_t most, struct buffer *out)
{
	const size_t chunk = 16384, before = out->size;
	const int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	int error = fd < 0 ? -errno : 0;

	while (!error) {
		const ssize_t count = read(fd, buffer_reserve(out, chunk), chunk);

		if (count == 0)
			break;
		if (count > 0)
			out->size += (size_t)count;
		else if (errno != EINTR)
			error = -errno;
		if (out->size - before > most)
			error = -EFBIG;
	}
	if (fd >= 0)
		close(fd);
	return error;
}

int replace_file(int dir, const char *path, const void *bytes, size_t size)
{
	SCOPED char *draft = must_format("%s" DRAFT_SUFFIX, path);
	const int fd =
		openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	int error = fd < 0 ? -errno : write_all(fd, bytes, size);

	if (fd >= 0 && close(fd) && !error)
		error = -errno;
	if (!error && renameat(dir, draft, dir, path))
		error = -errno;
	if (error)
		unlinkat(dir, draft, 0);
	return error;
}

void keep_room(int fd, uint64_t size)
{
	fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
}

int replace_vital_file(const char *path, const void *bytes, size_t size)
{
	int error = replace_file(AT_FDCWD, path, bytes, size);

	if (error != -ENOSPC && error != -EDQUOT)
		return error;

	const int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat file;

	if (fd < 0)
		return error;
	/* A write that stopped halfway would spoil the old content too. */
	if (!fstat(fd, &file) && (uint64_t)file.st_blocks * S_BLKSIZE >= size)
		error = write_all(fd, bytes, size);
	if (!error && ftruncate(fd, (off_t)size))
		error = -errno;
	close(fd);
	return error;
}

int make_folders(const char *path, unsigned mode)
{
	SCOPED char *parent = must_strdup(path);
	struct stat found;

	for (char *at = parent; *at; at++) {
		if (*at != '/' || at == parent || !at[strspn(at, "/")])
			continue;
		*at = '\0';
		mkdir(parent, 0777); /* If this one matters, the last fails too. */
		*at = '/';
	}
	if (!mkdir(path, mode))
		return 0;
	if (errno != EEXIST || stat(path, &found))
		return -errno;
	return S_ISDIR(found.st_mode) ? 0 : -ENOTDIR;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

int list_folder(int dir, const char *path, struct listing *listing)
{
	const int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	*listing = (struct listing){0};
	if (!folder) {
		const int error = -errno;

		if (fd >= 0)
			close(fd);
		return error;
	}
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			*ARRAY_PUSH(listing->names, listing->count) = must_strdup(entry->d_name);
	closedir(folder);
	ARRAY_SORT(listing->names, listing->count, compare_names);
	return 0;
}

void listing_free(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->names[i]);
	free(listing->names);
	*listing = (struct listing){0};
}

int remove_tree(int dir, const char *path)
{
	if (!unlinkat(dir, path, 0) || errno == ENOENT)
		return 0;
	if (errno != EISDIR && errno != EPERM)
		return -errno;

	const int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct listing listing;

	if (fd < 0)
		return -errno;

	int error = list_folder(fd, ".", &listing);

	for (size_t i = 0; !error && i < listing.count; i++)
		error = remove_tree(fd, listing.names[i]);
	listing_free(&listing);
	close(fd);
	if (!error && unlinkat(dir, path, AT_REMOVEDIR))
		error = -errno;
	return error;
}

uint64_t random_id(void)
{
	uint64_t id;

	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
		id = (uint64_t)clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
	return id ? id : 1;
}
