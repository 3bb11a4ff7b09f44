/* A CPython in this process. It is read without its lock, and none of its state is changed. */
#pragma once

#include "agent/core/sites/script.h"
#include "lib/abi/python/layout.h"

struct cpython {
	struct interpreter interpreter;
	struct layout layout;
	int (*is_initialized)(void);
	void *(*thread_state)(void);
	/* 0 until a walk has shown that the layout is right. Till then each read is tried first. */
	_Atomic uintptr_t code_type;
	_Atomic bool is_refuted; /* a walk has shown that it is not */
};

uint32_t cpython_find_line(struct interpreter *interpreter);
