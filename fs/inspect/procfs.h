/* A process as /proc shows it: its threads, their calls in progress, its mappings and its memory.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/proc.h"

#define CALL_ARGUMENTS 6

struct system_call {
	long number; /* -1 for none */
	uint64_t arguments[CALL_ARGUMENTS];
	bool was_blocked;
};

bool proc_has_ended(pid_t tid);

/* Reads a line of /proc/TID/syscall. Returns where its stack pointer and address follow. */
char *system_call_parse(char *line, struct system_call *call);

/* The call that a thread is blocked in. */
struct system_call proc_system_call(pid_t pid, pid_t tid);

struct pid_list {
	pid_t *pids;
	size_t count;
};

/* In rising order. The caller frees `pids`. */
struct pid_list proc_processes(void);
struct pid_list proc_threads(pid_t pid);

struct mapping {
	uint64_t start, end;
	uint64_t offset, inode; /* of its file, or 0 */
	bool is_code;
	const char *path; /* or [stack] and the like, or empty */
	const char *name; /* the last part of it */
};

struct mappings {
	struct buffer text;
	struct mapping *list;
	size_t count;
};

void mappings_read(struct mappings *mappings, pid_t pid);
void mappings_free(struct mappings *mappings);

/* Each gives the first that fits, or NULL. `patterns` is a glob, or several joined by |. */
const struct mapping *mapping_at(const struct mappings *mappings, uint64_t address);
const struct mapping *mapping_of_code(const struct mappings *mappings, const char *patterns);
bool name_matches(const char *name, const char *patterns);

/* `memory` is /proc/PID/mem, opened. Returns 0 or -errno. */
int memory_read(int memory, uint64_t address, void *bytes, size_t size);
/* 0 where it cannot be read. */
uint64_t memory_word(int memory, uint64_t address);

/* Passes on `fd` if it is the file at `base`. Closes a namesake or a newer version, and gives -1.
 */
int file_if_mapped(int fd, int memory, uint64_t base);
