/*
 * The line that the calling thread is running. Its frames hold still while it is in a call, and
 * keep their code alive. But Python uses addresses again, so files and lines are known by their
 * content.
 */
#include <sys/param.h>

#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/core/sites/table.h"
#include "agent/python/cpython.h"
#include "lib/abi/hash.h"
#include "lib/abi/python/lines.h"
#include "lib/abi/python/names.h"

#define FRAMES_MAX 256
#define CHARACTERS_MAX 1024
#define TEXT_BYTES (CHARACTERS_MAX * UTF8_BYTES_MAX + 1)
#define NUMBER_BYTES 16
#define HASHED_TABLE_BYTES 512

/* The site is the innermost frame of the best kind that there is. */
enum file_kind {
	FILE_NONE,
	FILE_FRAMEWORK, /* never a site */
	FILE_BINDING,
	FILE_LIBRARY,
	FILE_OWN
};

struct walk {
	const struct layout *layout;
	uintptr_t code_type;
	bool is_wary; /* the layout is not proven yet */
	bool has_failed;
};

struct text {
	const char *characters;
	size_t length;
	unsigned width;
};

struct frame {
	uintptr_t code;
	int64_t offset;
	struct text file;
	uint64_t file_hash;
	enum file_kind kind;
};

static __attribute__((cold, noinline)) bool can_read(uintptr_t address, size_t size)
{
	const int saved = errno;
	bool can = address + size >= address;

	for (uintptr_t at = address & ~3UL; can && at < address + size; at = (at | 4095) + 1)
		can = is_readable((const void *)at);
	errno = saved;
	return can;
}

AGENT_INLINE bool may_read(struct walk *walk, uintptr_t address, size_t size)
{
	if (!address || (caa_unlikely(walk->is_wary) && !can_read(address, size)))
		walk->has_failed = true;
	return caa_likely(!walk->has_failed);
}

/* 0 once the walk has failed. */
AGENT_INLINE uint64_t load(struct walk *walk, uintptr_t address, size_t size)
{
	uint64_t value = 0;

	if (may_read(walk, address, size) && address)
		memcpy(&value, (const void *)address, size);
	return value;
}

AGENT_INLINE uintptr_t word(struct walk *walk, uintptr_t address)
{
	return load(walk, address, sizeof(uintptr_t));
}

AGENT_INLINE int32_t integer(struct walk *walk, uintptr_t address)
{
	return (int32_t)load(walk, address, sizeof(int32_t));
}

AGENT_INLINE struct text text_in(struct walk *walk, uintptr_t field)
{
	const struct layout *layout = walk->layout;
	const uintptr_t object = word(walk, field);
	const struct text_form form =
		layout_text(layout, integer(walk, object + layout->text.state));
	const size_t length = word(walk, object + layout->text.length);
	const uintptr_t data =
		form.is_compact ? object + form.data : word(walk, object + form.data);
	const struct text text = {(const char *)data, MIN(length, CHARACTERS_MAX), form.width};

	walk->has_failed |= !form.width;
	return may_read(walk, data, text.length * text.width) ? text : (struct text){"", 0, 1};
}

static uint64_t hash_text(const struct text *text)
{
	return hash_quickly(text->characters, text->length * text->width, 0);
}

static char *write_text(char *at, const struct text *text)
{
	return name_to_utf8(at, text->characters, text->length, text->width);
}

static char *write_decimal(char *at, uint32_t number)
{
	uint32_t unit = 1;

	while (number / unit >= 10)
		unit *= 10;
	for (; unit; unit /= 10)
		*at++ = (char)('0' + number / unit % 10);
	return at;
}

static enum file_kind kind_of(const char *file)
{
	if (name_is_own_file(file))
		return FILE_OWN;
	if (strstr(file, "-packages/torch/") || strstr(file, INDUCTORS_FOLDER))
		return FILE_FRAMEWORK;
	return file[0] == '<' || strstr(file, "/mpi4py/") || strstr(file, "/pyopencl/")
		       ? FILE_BINDING
		       : FILE_LIBRARY;
}

/* Without room for it on the stack, which may be a coroutine's. NULL if nothing more can be kept.
 */
static char *map_text(size_t size)
{
	return site_table_is_full() ? NULL : map_sparse(size);
}

static __attribute__((cold, noinline)) enum file_kind learn_file(const struct frame *frame)
{
	const int saved = errno;
	char *file = map_text(TEXT_BYTES);
	enum file_kind kind = FILE_NONE;

	if (file) {
		write_text(file, &frame->file);
		kind = site_remember(frame->file_hash, TAG_SCRIPT, kind_of(file));
		munmap(file, TEXT_BYTES);
	}
	errno = saved;
	return kind;
}

static __attribute__((cold, noinline)) uint32_t
learn_line(const struct frame *frame, const struct text *function, int32_t line, uint64_t key)
{
	const int saved = errno;
	const size_t size = 2 * TEXT_BYTES + NUMBER_BYTES;
	char *text = map_text(size);
	uint32_t name = NAME_NONE;

	if (text) {
		char *at = stpcpy(write_text(text, &frame->file), ":");
		const char *start = basename(text);

		write_text(stpcpy(write_decimal(at, (uint32_t)line), "/"), function);
		name = site_remember(key, TAG_LINE, agent_name_of_kind(NAME_LINE, start));
		munmap(text, size);
	}
	errno = saved;
	return name;
}

static uint32_t line_of(struct walk *walk, const struct frame *frame)
{
	const struct layout *layout = walk->layout;
	const struct text function = text_in(walk, frame->code + layout->code.name);
	const uintptr_t table = word(walk, frame->code + layout->code.lines);
	const struct line_table lines = {
		.minor = layout->minor,
		.first_line = integer(walk, frame->code + layout->code.first_line),
		.bytes = (const uint8_t *)table + layout->bytes.data,
		.size = word(walk, table + layout->object.size),
	};

	if (!may_read(walk, (uintptr_t)lines.bytes, lines.size))
		return NAME_NONE;

	const uint64_t parts[] = {frame->file_hash,
				  hash_text(&function),
				  hash_quickly(lines.bytes, MIN(lines.size, HASHED_TABLE_BYTES), 0),
				  lines.size,
				  (uint64_t)lines.first_line,
				  (uint64_t)frame->offset};
	const uint64_t key = hash_quickly(parts, sizeof(parts), 0);
	const struct site_entry *known = site_find(key, TAG_LINE);

	if (caa_likely(known))
		return known->value;
	return learn_line(frame, &function,
			  line_table_find(&lines, frame->offset) ?: lines.first_line, key);
}

static bool is_code(struct walk *walk, uintptr_t object)
{
	const struct layout *layout = walk->layout;
	const uintptr_t type = word(walk, object + layout->object.type);

	/* A type's name follows its size. */
	if (caa_unlikely(!walk->code_type) &&
	    load(walk, word(walk, type + layout->object.size + 8), sizeof("code")) ==
		    load(walk, (uintptr_t) "code", sizeof("code")))
		walk->code_type = type;
	return type && type == walk->code_type;
}

static int64_t offset_in(struct walk *walk, uintptr_t address, uintptr_t code)
{
	const struct layout *layout = walk->layout;

	if (layout->minor <= 10)
		return layout_old_offset(layout,
					 integer(walk, address + layout->frame.instruction));

	const int32_t copy = layout->frame.copy ? integer(walk, address + layout->frame.copy) : 0;
	const uintptr_t start =
		copy ? word(walk, layout_copy(word(walk, code + layout->code.copies), copy))
		     : code + layout->code.instructions;

	return (int64_t)(word(walk, address + layout->frame.instruction) - start);
}

/* Its kind is FILE_NONE if it is no frame that a traceback would show. */
static struct frame read_frame(struct walk *walk, uintptr_t address)
{
	const struct layout *layout = walk->layout;
	struct frame frame = {.code = word(walk, address + layout->frame.code) & ~REFERENCE_FLAGS};

	if (layout->frame.owner &&
	    load(walk, address + layout->frame.owner, 1) >= FIRST_NATIVE_OWNER)
		return frame;
	walk->has_failed |= !is_code(walk, frame.code);
	if (!integer(walk, frame.code + layout->code.first_line))
		return frame;
	frame.offset = offset_in(walk, address, frame.code);
	frame.file = text_in(walk, frame.code + layout->code.file);
	if (walk->has_failed)
		return frame;
	frame.file_hash = hash_text(&frame.file);

	const struct site_entry *known = site_find(frame.file_hash, TAG_SCRIPT);

	frame.kind = caa_likely(known) ? known->value : learn_file(&frame);
	return frame;
}

/*
 * An interpreter that ends frees the states of threads that still run, but not their frames. It
 * says first that it ends, so the second look shows whether the state was still good.
 */
static uintptr_t innermost_frame(struct walk *walk, const struct cpython *python)
{
	const struct layout *layout = walk->layout;
	const uintptr_t state = python->is_initialized() ? (uintptr_t)python->thread_state() : 0;
	const uintptr_t link =
		state ? word(walk, state + (layout->thread.frame ?: layout->thread.call)) : 0;

	if (!link || !python->is_initialized())
		return 0;
	return layout->thread.frame ? link : word(walk, link + layout->call.frame);
}

static uint32_t find_line(struct walk *walk, uintptr_t address)
{
	const struct layout *layout = walk->layout;
	struct frame best = {.kind = FILE_NONE};

	for (int depth = 0; address && depth < FRAMES_MAX && best.kind != FILE_OWN; depth++) {
		const struct frame frame = read_frame(walk, address);

		if (frame.kind > best.kind)
			best = frame;
		address = word(walk, address + layout->frame.previous);
	}
	return best.kind <= FILE_FRAMEWORK ? NAME_NONE : line_of(walk, &best);
}

uint32_t cpython_find_line(struct interpreter *interpreter)
{
	struct cpython *python = caa_container_of(interpreter, struct cpython, interpreter);
	struct walk walk = {.layout = &python->layout, .code_type = python->code_type};

	if (python->is_refuted)
		return NAME_NONE;
	walk.is_wary = !walk.code_type;

	const uint32_t line = find_line(&walk, innermost_frame(&walk, python));

	if (walk.is_wary && walk.has_failed) {
		python->is_refuted = true;
		agent_log("its calls have no Python lines, as its Python is not laid out as usual");
	} else if (walk.is_wary && line) {
		python->code_type = walk.code_type;
	}
	return line;
}
