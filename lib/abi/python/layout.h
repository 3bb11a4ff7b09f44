/* Where each version of 64-bit CPython keeps what is read of it. CPython's names are on the right.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KNOWN_VERSIONS "3.9 to 3.14"
/* Before 3.11 no variable tells the version. So go by a function that each version added. */
#define FIRST_IN_3_9 "PyCMethod_New"
#define FIRST_IN_3_10 "PyIter_Send"
#define VERSION_3_9 0x030900f0
#define VERSION_3_10 0x030a00f0

/* From 3.12, each call of the loop puts a frame with such an owner on the native stack. */
#define FIRST_NATIVE_OWNER 3
/* From 3.14 the low bits of a reference are flags. */
#define REFERENCE_FLAGS 3UL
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

#define RUNTIME_WORDS 96

enum layout_verdict {
	LAYOUT_FOUND,
	LAYOUT_OF_OTHER_VERSION,
	LAYOUT_OF_PREVIEW,
	LAYOUT_UNUSUAL
};

/* `version` is as sys.hexversion, and `runtime` is how _PyRuntime begins. */
enum layout_verdict layout_find(struct layout *layout, uint64_t version,
				const uint64_t runtime[RUNTIME_WORDS]);

/* Up to 3.10: the offset in bytes that a frame's `instruction` stands for. */
static inline int64_t layout_old_offset(const struct layout *layout, int32_t instruction)
{
	return (int64_t)instruction * (layout->minor == 10 ? 2 : 1);
}

/* Where a code's `copies` point at one of them. The list begins with its length. */
static inline uint64_t layout_copy(uint64_t copies, int32_t copy)
{
	return copies + 8 + 8 * (uint64_t)copy;
}

struct text_form {
	unsigned width;	 /* of a character, in bytes; 0 if this is no str */
	bool is_compact; /* an instance of a subclass of str is not */
	uint64_t data;	 /* the offset of the characters if it is, and else of a pointer to them */
};

static inline struct text_form layout_text(const struct layout *layout, int32_t state)
{
	const uint32_t bits = (uint32_t)state >> layout->text.kind_shift, width = bits & 7;
	const bool is_compact = bits & 8, is_ascii = bits & 16;

	return (struct text_form){width & (width - 1) ? 0 : width, is_compact,
				  is_compact && is_ascii ? layout->text.ascii_data
							 : layout->text.other_data};
}
