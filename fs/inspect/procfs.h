/* What attach needs of /proc: a process's ids, threads, calls in progress and mappings. */
#pragma once

#include "fs/inspect/arch.h"
#include "lib/base/proc.h"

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
