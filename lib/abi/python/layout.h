/* Where each version of 64-bit CPython keeps what is read of it. CPython's names are on the right.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/failure.h"

#define KNOWN_VERSIONS "3.9 to 3.14"
/* The offsets in threads, frames and objects all lie within this. */
#define OBJECT_BYTES_MAX 320

/* Offsets in bytes. One that only some versions have is 0 in the others. */
struct layout {
	unsigned minor; /* of 3.x */
	struct {
		uint64_t interpreters; /* interpreters.head */
	} runtime;
	struct {
		uint64_t next, threads; /* threads.head */
	} interpreter;
	struct {
		uint64_t next;
		uint64_t frame;	  /* frame, current_frame; 3.11 and 3.12 have it in the call */
		uint64_t call;	  /* cframe */
		uint64_t pthread; /* thread_id */
		uint64_t tid;	  /* native_thread_id */
	} thread;
	/* A call of the interpreter's loop, on the native stack: _PyCFrame. */
	struct {
		uint64_t frame, previous;
	} call;
	struct {
		uint64_t previous, code;
		uint64_t instruction; /* f_lasti, an int, up to 3.10; then prev_instr, instr_ptr */
		uint64_t is_entry, owner;
		uint64_t copy; /* tlbc_index */
	} frame;
	/* Nothing from `first_line` to `lines` changes while the object lives. */
	struct {
		uint64_t first_line, file, lines;
		uint64_t name;	       /* co_qualname from 3.11 */
		uint64_t instructions; /* co_code_adaptive */
		uint64_t copies;       /* co_tlbc: each thread's own instructions */
	} code;
	struct {
		uint64_t type, size; /* ob_type, ob_size */
	} object;
	struct {
		uint64_t data; /* ob_sval */
	} bytes;
	struct {
		uint64_t length, state;
		uint64_t ascii_data, other_data; /* the sizes of the two kinds of header */
		unsigned kind_shift;		 /* in `state`; `compact` and `ascii` follow it */
	} text;
};

/* `version` is as sys.hexversion, and `runtime` is the address of _PyRuntime. */
int layout_find(struct layout *layout, uint64_t version, pid_t pid, uint64_t runtime,
		struct failure *why);
