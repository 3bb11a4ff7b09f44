#include "fs/inspect/procfs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"

/* Covers the program headers and the build id. */
#define FINGERPRINT_BYTES 1024

bool proc_has_ended(pid_t tid)
{
	return strchr("ZX", proc_state(tid));
}

char *system_call_parse(char *line, struct system_call *call)
{
	char *at;
	const long number = strtol(line, &at, 10);

	*call = (struct system_call){.number = -1};
	if (at != line && number >= 0) { /* else it runs, or is blocked outside any call */
		call->number = number;
		call->was_blocked = true;
		for (size_t i = 0; i < CALL_ARGUMENTS; i++)
			call->arguments[i] = strtoull(at, &at, 16);
	}
	return at;
}

struct system_call proc_system_call(pid_t pid, pid_t tid)
{
	struct system_call call;
	SCOPED_BUFFER text = {0};
	char file[40];

	snprintf(file, sizeof(file), "task/%d/syscall", tid);
	system_call_parse(proc_read(pid, file, &text), &call);
	return call;
}

static struct pid_list numbers_in(const char *folder)
{
	struct pid_list found = {0};
	struct listing listing;

	if (list_folder(AT_FDCWD, folder, &listing))
		return found;
	for (size_t i = 0; i < listing.count; i++) {
		const pid_t pid = (pid_t)strtol(listing.names[i], NULL, 10);

		if (pid > 0)
			*ARRAY_PUSH(found.pids, found.count) = pid;
	}
	listing_free(&listing);
	ARRAY_SORT(found.pids, found.count, compare_int32);
	return found;
}

struct pid_list proc_processes(void)
{
	return numbers_in("/proc");
}

struct pid_list proc_threads(pid_t pid)
{
	return numbers_in(proc_path(pid, "task").text);
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static void parse_mapping(char *line, struct mapping *mapping)
{
	mapping->start = strtoull(line, &line, 16);
	mapping->end = strtoull(line + 1, &line, 16);
	mapping->is_code = line[3] == 'x';
	mapping->offset = strtoull(line + strlen(" rwxp"), &line, 16);
	mapping->inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
	mapping->path = line + strspn(line, " ");
	mapping->name = basename(mapping->path);
}

void mappings_read(struct mappings *mappings, pid_t pid)
{
	*mappings = (struct mappings){0};

	char *rest = proc_read(pid, "maps", &mappings->text);

	for (char *line; (line = strsep(&rest, "\n")) && *line;)
		parse_mapping(line, ARRAY_PUSH(mappings->list, mappings->count));
}

void mappings_free(struct mappings *mappings)
{
	buffer_free(&mappings->text);
	free(mappings->list);
	*mappings = (struct mappings){0};
}

static int compare_with_mapping(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct mapping *mapping = item;

	return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *mapping_at(const struct mappings *mappings, uint64_t address)
{
	return mappings->count ? bsearch(&address, mappings->list, mappings->count,
					 sizeof(*mappings->list), compare_with_mapping)
			       : NULL;
}

bool name_matches(const char *name, const char *patterns)
{
	char extended[256];

	snprintf(extended, sizeof(extended), "@(%s)", patterns);
	return fnmatch(extended, name, FNM_EXTMATCH) == 0;
}

const struct mapping *mapping_of_code(const struct mappings *mappings, const char *patterns)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->list[i].is_code && name_matches(mappings->list[i].name, patterns))
			return &mappings->list[i];
	return NULL;
}

int memory_read(int memory, uint64_t address, void *bytes, size_t size)
{
	return read_all_at(memory, bytes, size, address);
}

uint64_t memory_word(int memory, uint64_t address)
{
	uint64_t word;

	return memory_read(memory, address, &word, sizeof(word)) ? 0 : word;
}

int file_if_mapped(int fd, int memory, uint64_t base)
{
	char in_file[FINGERPRINT_BYTES], in_memory[FINGERPRINT_BYTES];

	if (fd < 0 || (!read_all_at(fd, in_file, sizeof(in_file), 0) &&
		       !memory_read(memory, base, in_memory, sizeof(in_memory)) &&
		       !memcmp(in_file, in_memory, sizeof(in_file))))
		return fd;
	close(fd);
	return -1;
}
