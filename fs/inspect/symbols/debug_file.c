/* libdw's own search knows no other root folder, and may go to the network. */
#include "fs/inspect/symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

#define DEBUG_FOLDER "/usr/lib/debug"

struct wanted {
	const void *build_id;
	ssize_t build_id_size;
	GElf_Word checksum;
};

int open_regular(int root, const char *path)
{
	const int folder = root < 0 ? AT_FDCWD : root;
	struct stat file;

	if (root >= 0)
		path += strspn(path, "/");
	if (fstatat(folder, path, &file, 0) || !S_ISREG(file.st_mode))
		return -1;
	return openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

Elf_Scn *section_named(Elf *elf, const char *name)
{
	size_t names;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL;
	     !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    !strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name))
			return section;
	return NULL;
}

static bool has_debug_information(Elf *elf)
{
	return section_named(elf, ".debug_info") || section_named(elf, ".zdebug_info");
}

/* One that is left from an earlier build would give wrong lines. */
static bool is_wanted(Elf *elf, const struct wanted *wanted)
{
	const void *bytes;
	size_t size;

	/* The link may have the binary's own name. */
	if (!has_debug_information(elf))
		return false;
	if (wanted->build_id_size > 0)
		return dwelf_elf_gnu_build_id(elf, &bytes) == wanted->build_id_size &&
		       !memcmp(bytes, wanted->build_id, (size_t)wanted->build_id_size);
	bytes = elf_rawfile(elf, &size);
	return bytes && crc32_z(0, bytes, size) == wanted->checksum;
}

/* Frees the path. */
static int try_path(char *path, int root, const struct wanted *wanted)
{
	const int fd = open_regular(root, path);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
	const bool is_found = elf && is_wanted(elf, wanted);

	free(path);
	elf_end(elf);
	if (!is_found && fd >= 0)
		close(fd);
	return is_found ? fd : -1;
}

static char *path_by_id(const uint8_t *id, size_t size)
{
	struct buffer path = {0};

	buffer_printf(&path, DEBUG_FOLDER "/.build-id/%02x/", id[0]);
	for (size_t i = 1; i < size; i++)
		buffer_printf(&path, "%02x", id[i]);
	buffer_puts(&path, ".debug");
	return buffer_text(&path);
}

static int search(Elf *binary, const char *path, int root)
{
	static const struct {
		const char *before, *after;
	} places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
	struct wanted wanted = {0};
	const char *link = dwelf_elf_gnu_debuglink(binary, &wanted.checksum);
	const int folder_length = (int)((strrchr(path, '/') ?: path) - path);
	int fd = -1;

	wanted.build_id_size = dwelf_elf_gnu_build_id(binary, &wanted.build_id);
	if (wanted.build_id_size > 0)
		fd = try_path(path_by_id(wanted.build_id, (size_t)wanted.build_id_size), root,
			      &wanted);
	for (size_t i = 0; link && fd < 0 && i < COUNT_OF(places); i++)
		fd = try_path(must_format("%s%.*s%s/%s", places[i].before, folder_length, path,
					  places[i].after, link),
			      root, &wanted);
	return fd;
}

int debug_file_open(Elf *binary, const char *path, int root)
{
	if (has_debug_information(binary))
		return -1;

	SCOPED char *real = realpath(path, NULL);
	int fd = root < 0 ? -1 : search(binary, path, root);

	if (fd < 0)
		fd = search(binary, path, -1);
	return fd < 0 && real && strcmp(real, path) != 0 ? search(binary, real, -1) : fd;
}
