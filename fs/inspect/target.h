/* A process that is being looked at: its memory, its libraries and its threads' stacks. */
#pragma once

#include "fs/inspect/procfs.h"
#include "lib/abi/attach_mailbox.h"
#include "lib/base/failure.h"

/* Before glibc 2.34, these were separate files with the version in their names. */
#define C_LIBRARY "libc.so.6*|libc-2.*|libpthread[.-]*|libdl[.-]*"
#define LOADER "ld-linux*|ld-2.*"
#define AGENT_FILES AGENT_FILE_NAME "*" /* it may have been deleted */
#define STACK_FRAMES_MAX 512

enum code_kind {
	CODE_UNKNOWN,
	CODE_PROGRAM,
	CODE_C_LIBRARY, /* with the vDSO */
	CODE_LOADER,
	CODE_ALLOCATOR, /* any other file that defines malloc */
};

struct target {
	pid_t pid;	/* as we see it */
	char label[64]; /* for messages: its PID as the caller sees it, and its name */
	int memory;
	struct mappings mappings;
	enum code_kind *kinds; /* of each mapping */
	struct Dwfl *modules;
};

struct stack {
	/* Where the thread is, and then the return address of each frame, innermost first. */
	uint64_t pcs[STACK_FRAMES_MAX];
	size_t depth;
};

/* Reads its libraries, so that no stopped thread has to wait for that. Again, to see new ones. */
int target_study(struct target *target, struct failure *why);
void target_close(struct target *target);

bool target_has_agent(const struct target *target);
enum code_kind target_code_at(const struct target *target, uint64_t address);

/* A function of the target's C library, or 0. */
uint64_t target_function(const struct target *target, const char *name);

/* Where these instructions are in the C library, or 0. */
uint64_t target_find_code(const struct target *target, const char *code, size_t code_size);

/* The name of the function around `address`, or "". It is slow. */
const char *target_function_name(const struct target *target, uint64_t address);

/* Of a stopped thread, as far as it can be unwound. */
void target_stack(const struct target *target, pid_t tid, struct stack *stack);
