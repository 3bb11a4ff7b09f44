/* Finding the CPython in a process, and which version it is. */
#pragma once

#include "fs/inspect/procfs.h"
#include "lib/abi/python/layout.h"
#include "lib/base/failure.h"

struct interpreter {
	pid_t pid;
	struct layout layout;
	uint64_t runtime, code_type;   /* _PyRuntime, PyCode_Type */
	uint64_t start, end;	       /* of the program or library that holds it */
	uint64_t loop_start, loop_end; /* of _PyEval_EvalFrameDefault */
	bool shares_file;	       /* it was linked into a program that has code of its own */
};

#define INTERPRETER_LOOP "_PyEval_EvalFrameDefault"

/* -ENOENT if there is none. */
int interpreter_find(struct interpreter *found, pid_t pid, const struct mappings *mappings,
		     struct failure *why);
