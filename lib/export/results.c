#include "lib/export/results.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/wire.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/export/ctf/ctf.h"
#include "lib/export/otf2/folder.h"

bool results_may_replace(const char *path, unsigned row)
{
#define RECOGNISER_ROW(name, result, is_own_folder) is_own_folder,
	static bool (*const is_own_folder[])(const char *) = {EXPORT_FORMATS(RECOGNISER_ROW)};
	struct stat found;

	if (lstat(path, &found))
		return true;
	return is_own_folder[row] ? S_ISDIR(found.st_mode) && is_own_folder[row](path)
				  : S_ISREG(found.st_mode);
}

/* rename replaces no folder that holds files, and NFS cannot exchange two. */
static int replace_folder(const char *from, const char *to)
{
	if (!renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE))
		return 0;

	SCOPED char *aside = must_format("%s.old", from);
	int error = rename(to, aside) ? -errno : 0;

	if (!error && rename(from, to)) {
		error = -errno;
		rename(aside, to);
	}
	return error;
}

int results_publish(const char *draft, const char *folder, uint32_t formats)
{
	int error = 0;

	for (unsigned row = 0; row < export_format_count && !error; row++) {
		SCOPED char *from = must_format("%s/%s", draft, export_formats[row].result);
		SCOPED char *to = must_format("%s/%s", folder, export_formats[row].result);

		if (formats >> row & 1 && rename(from, to))
			error = errno == ENOTEMPTY || errno == EEXIST ? replace_folder(from, to)
								      : -errno;
	}
	return error;
}

static int send_file(int fd, const char *path, uint64_t size, struct results_sink sink)
{
	SCOPED char *chunk = must_calloc(WIRE_PAYLOAD_MAX, 1);
	int error = sink.send(
		sink.context, chunk,
		(size_t)snprintf(chunk, WIRE_PAYLOAD_MAX, "%" PRIu64 " %s\n", size, path));

	for (uint64_t at = 0; at < size && !error; at += WIRE_PAYLOAD_MAX) {
		const size_t length = size - at < WIRE_PAYLOAD_MAX ? size - at : WIRE_PAYLOAD_MAX;

		error = read_all_at(fd, chunk, length, at);
		if (!error)
			error = sink.send(sink.context, chunk, length);
	}
	return error;
}

static int send_tree(const char *draft, const char *path, struct results_sink sink)
{
	SCOPED char *whole = must_format("%s/%s", draft, path);
	const int fd = open(whole, O_RDONLY | O_CLOEXEC);
	struct listing listing = {0};
	struct stat found;
	int error;

	if (fd < 0 || fstat(fd, &found))
		error = -errno;
	else if (S_ISDIR(found.st_mode))
		error = list_folder(fd, ".", &listing);
	else
		error = send_file(fd, path, (uint64_t)found.st_size, sink);
	for (size_t i = 0; i < listing.count && !error; i++) {
		SCOPED char *inner = must_format("%s/%s", path, listing.names[i]);

		error = send_tree(draft, inner, sink);
	}
	listing_free(&listing);
	if (fd >= 0)
		close(fd);
	return error;
}

int results_send(const char *draft, uint32_t formats, struct results_sink sink)
{
	int error = 0;

	for (unsigned row = 0; row < export_format_count && !error; row++)
		if (formats >> row & 1)
			error = send_tree(draft, export_formats[row].result, sink);
	return error;
}

/* No result is an empty file, so `left` also says whether a file is open. */
static int begin_file(struct results_receiver *receiver)
{
	char *name;
	const uint64_t size = strtoull(receiver->line, &name, 10);

	if (!size || *name != ' ' || strstr(name, ".."))
		return -EPROTO;

	SCOPED char *path = must_format("%s/%s", receiver->draft, name + 1);
	char *slash = strrchr(path, '/');

	*slash = '\0';
	make_folders(path, 0777); /* If it matters, the open fails too. */
	*slash = '/';
	receiver->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	const int error = receiver->fd < 0 ? -errno : 0;

	receiver->left = error ? 0 : size;
	receiver->line_length = 0;
	return error;
}

static int take_line_byte(struct results_receiver *receiver, char byte)
{
	if (receiver->line_length == sizeof(receiver->line))
		return -EPROTO;
	receiver->line[receiver->line_length++] = byte == '\n' ? '\0' : byte;
	return byte == '\n' ? begin_file(receiver) : 0;
}

int results_receive(struct results_receiver *receiver, const void *bytes, size_t size)
{
	int error = 0;

	for (const char *at = bytes, *const end = at + size; at < end && !error;) {
		if (!receiver->left) {
			error = take_line_byte(receiver, *at++);
			continue;
		}

		const size_t rest = (size_t)(end - at);
		const size_t length = receiver->left < rest ? receiver->left : rest;

		error = write_all(receiver->fd, at, length);
		at += length;
		receiver->received += length;
		receiver->left -= length;
		if (!receiver->left && close(receiver->fd) && !error)
			error = -errno;
	}
	return error;
}

int results_end(struct results_receiver *receiver)
{
	if (receiver->left)
		close(receiver->fd);
	return receiver->left || receiver->line_length ? -EPROTO : 0;
}
