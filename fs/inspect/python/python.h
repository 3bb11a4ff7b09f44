/*
 * The Python frames of another process's threads. It is only read, and never stopped.
 * One thread at a time may use a `struct python`.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "fs/inspect/procfs.h"
#include "lib/base/failure.h"

#define PYTHON_FRAMES_MAX 512

struct python;

struct python_frame {
	/* UTF-8, apart from a file's name that is not. Equal texts have one address until the
	 * close. */
	const char *function, *file;
	int32_t line;	 /* 0 where the code has none */
	bool is_own;	 /* neither the standard library's nor an installed package's */
	bool is_entry;	 /* native code called it */
	uint64_t anchor; /* of an entry: an address in the native frame that runs it, or 0 */
};

struct python_stack {
	struct python_frame frames[PYTHON_FRAMES_MAX]; /* innermost first */
	size_t depth;
	bool lacks_inner; /* it was running, and may have been in calls too short to read */
	bool lacks_outer; /* there are too many */
};

/*
 * -ENOENT if the process has no interpreter: ask again when it has mapped more. After any other
 * error, tell the user `why`: it has one that cannot be read, such as a version that is unknown.
 */
int python_open(pid_t pid, const struct mappings *mappings, struct python **python,
		struct failure *why);
void python_close(struct python *python); /* it may be NULL */

const struct interpreter *python_interpreter(const struct python *python);

/* Finds which threads the interpreter knows now. Call it before each round of python_read. */
void python_find_threads(struct python *python);

/*
 * `tid` is as we see it. A thread that runs no Python has depth 0. Unless it `is_stopped`, its
 * frames are read several times, and only those are given that stayed as they were.
 */
void python_read(struct python *python, pid_t tid, bool is_stopped, struct python_stack *stack);

struct native_frame {
	uint64_t pc;
	uint64_t sp;	      /* the stack pointer in this frame, or 0 if unknown */
	const char *function; /* its symbol; NULL or "" if unknown */
};

struct woven_frame {
	const struct python_frame *python; /* or NULL, and then it is */
	size_t native;			   /* this index of the native frames */
};

/*
 * Puts a thread's Python frames among its native ones, in place of the interpreter's own. All go
 * innermost first. The native stack may be cut short, or empty. `woven` needs room for the frames
 * of both. Returns how many it holds.
 */
size_t python_weave(const struct python *python, const struct python_stack *stack,
		    const struct native_frame *native, size_t native_depth,
		    struct woven_frame *woven);
