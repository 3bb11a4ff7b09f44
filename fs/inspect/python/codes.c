#include "fs/inspect/python/codes.h"

#include <sys/param.h>

#include "lib/abi/python/lines.h"
#include "lib/abi/python/names.h"
#include "lib/base/memory.h"

#define TEXT_CHARACTERS_MAX 4096       /* the rest is cut off */
#define LINE_TABLE_BYTES_MAX (1 << 20) /* the instructions after that have no line */
/* For a program that makes code without end. */
#define CODE_BYTES_MAX (16 << 20)
#define TEXT_BYTES_MAX (16 << 20)
#define MAP_ENTRY_BYTES 64 /* about */
#define TOO_MANY_TEXTS "(too many names)"

enum part {
	PART_FIELDS,
	PART_NAME,
	PART_FILE,
	PART_LINES,
	PART_COUNT
};

struct code {
	bool is_loaded;
	uint64_t round; /* in which it was last put into a batch */
	struct piece parts[PART_COUNT];
	struct buffer bytes; /* of the parts, one after another */
	struct line_table lines;
	int64_t instruction_bytes;
	struct code_place place;
	int64_t place_offset; /* whose line `place` holds */
};

static const char *intern(struct codes *codes, const char *text)
{
	const size_t size = strlen(text);
	const void *known = map_find(&codes->texts, text, size);

	if (known)
		return map_key(known);
	if (codes->text_bytes > TEXT_BYTES_MAX)
		return TOO_MANY_TEXTS;
	codes->text_bytes += size + MAP_ENTRY_BYTES;
	return map_key(map_add(&codes->texts, text, size, 1));
}

/* Valid until the next part is read. */
static const char *read_part(struct code *code, enum part part, pid_t pid, uint64_t address,
			     size_t size)
{
	char *bytes = buffer_reserve(&code->bytes, size);

	code->parts[part] = (struct piece){.address = address, .size = size};
	code->bytes.size += size;
	return remote_read(pid, address, bytes, size) ? bytes : NULL;
}

static const char *read_text(struct codes *codes, const struct interpreter *interpreter,
			     struct code *code, enum part part, uint64_t address)
{
	const struct layout *layout = &interpreter->layout;
	uint8_t head[OBJECT_BYTES_MAX];

	if (!remote_read(interpreter->pid, address, head, layout->text.ascii_data))
		return NULL;

	const struct text_form form = layout_text(layout, int_at(head, layout->text.state));
	const uint64_t whole_length = word_at(head, layout->text.length);
	const size_t length = MIN(whole_length, TEXT_CHARACTERS_MAX);
	uint64_t data = address + form.data;

	if (!form.width || whole_length > INT32_MAX ||
	    (!form.is_compact && !remote_read(interpreter->pid, data, &data, sizeof(data))))
		return NULL;

	const uint64_t from = form.is_compact ? address + layout->text.length : data;
	const char *bytes =
		read_part(code, part, interpreter->pid, from, data - from + length * form.width);
	char text[TEXT_CHARACTERS_MAX * UTF8_BYTES_MAX + 1];

	if (!bytes || (form.is_compact && word_at(bytes, 0) != whole_length))
		return NULL;
	name_to_utf8(text, bytes + (data - from), length, form.width);
	return intern(codes, text);
}

static bool read_lines(const struct interpreter *interpreter, struct code *code, uint64_t address)
{
	const struct layout *layout = &interpreter->layout;
	const size_t head = layout->bytes.data - layout->object.size;
	uint64_t whole_size;

	if (!remote_read(interpreter->pid, address + layout->object.size, &whole_size,
			 sizeof(whole_size)) ||
	    whole_size > INT32_MAX)
		return false;

	const size_t size = MIN(whole_size, LINE_TABLE_BYTES_MAX);
	const char *bytes = read_part(code, PART_LINES, interpreter->pid,
				      address + layout->object.size, head + size);

	if (!bytes || word_at(bytes, 0) != whole_size)
		return false;
	code->lines.bytes = (const uint8_t *)bytes + head;
	code->lines.size = size;
	return true;
}

static bool read_code(struct codes *codes, const struct interpreter *interpreter, struct code *code,
		      uint64_t address)
{
	const struct layout *layout = &interpreter->layout;
	const size_t first = layout->code.first_line, end = layout->code.lines + 8;
	struct code_place *place = &code->place;
	uint8_t fields[OBJECT_BYTES_MAX];

	if (!remote_read(interpreter->pid, address, fields, end) ||
	    word_at(fields, layout->object.type) != interpreter->code_type)
		return false;
	code->parts[PART_FIELDS] = (struct piece){.address = address + first, .size = end - first};
	code->bytes.size = 0;
	buffer_append(&code->bytes, fields + first, end - first);
	code->lines = (struct line_table){layout->minor, int_at(fields, first), NULL, 0};
	code->instruction_bytes = layout->code.instructions
					  ? 2 * (int64_t)int_at(fields, layout->object.size)
					  : INT32_MAX;
	code->place_offset = INT64_MIN;
	place->function =
		read_text(codes, interpreter, code, PART_NAME, word_at(fields, layout->code.name));
	place->file =
		read_text(codes, interpreter, code, PART_FILE, word_at(fields, layout->code.file));
	if (!place->function || !place->file ||
	    !read_lines(interpreter, code, word_at(fields, layout->code.lines)))
		return false;
	place->is_own = name_is_own_file(place->file);
	/* From 3.13 this stands between a class's __init__ and its caller. */
	if (!code->lines.first_line && place->function == place->file)
		place->function = place->file = NULL;
	return true;
}

static struct code *code_of(const struct codes *codes, const struct chain_frame *frame)
{
	return map_find(&codes->by_address, &frame->code, sizeof(frame->code));
}

static bool is_unchanged(const struct code *code, const struct piece now[static PART_COUNT])
{
	const char *before = code->bytes.data;

	for (size_t part = 0; part < PART_COUNT; before += now[part++].size)
		if (!now[part].bytes || memcmp(now[part].bytes, before, now[part].size) != 0)
			return false;
	return true;
}

void codes_check(struct codes *codes, const struct interpreter *interpreter,
		 const struct chain *chain)
{
	struct code *checked[CHAIN_FRAMES_MAX];
	size_t count = 0;

	codes->round++;
	codes->batch.count = 0;
	for (size_t i = 0; i < chain->depth; i++) {
		struct code *code = code_of(codes, &chain->frames[i]);

		if (!code || !code->is_loaded || code->round == codes->round)
			continue;
		code->round = codes->round;
		checked[count++] = code;
		for (size_t part = 0; part < PART_COUNT; part++)
			batch_add(&codes->batch, code->parts[part].address, code->parts[part].size);
	}
	batch_read(&codes->batch, interpreter->pid);
	for (size_t i = 0; i < count; i++)
		checked[i]->is_loaded =
			is_unchanged(checked[i], codes->batch.pieces + i * PART_COUNT);
}

static void forget_codes(struct codes *codes)
{
	for (size_t i = 0; i < codes->by_address.count; i++)
		buffer_free(&((struct code *)codes->by_address.values[i])->bytes);
	map_free(&codes->by_address);
	codes->code_bytes = 0;
}

bool codes_load(struct codes *codes, const struct interpreter *interpreter,
		const struct chain *chain)
{
	bool has_read = false;

	if (codes->code_bytes > CODE_BYTES_MAX)
		forget_codes(codes);
	codes_check(codes, interpreter, chain);
	for (size_t i = chain->depth; i--;) {
		const uint64_t address = chain->frames[i].code;
		struct code *code =
			map_get(&codes->by_address, &address, sizeof(address), sizeof(*code));

		if (code->is_loaded)
			continue;
		has_read = true;
		code->is_loaded = read_code(codes, interpreter, code, address);
		codes->code_bytes += sizeof(*code) + code->bytes.capacity;
		if (!code->is_loaded)
			break; /* nothing inside a frame that makes no sense is shown */
	}
	return has_read;
}

bool codes_place(struct codes *codes, const struct chain_frame *frame, struct code_place *place)
{
	struct code *code = code_of(codes, frame);

	/* A frame that has not begun is one instruction before its first. */
	if (!code || !code->is_loaded || frame->offset < -2 ||
	    frame->offset >= code->instruction_bytes)
		return false;
	if (code->place_offset != frame->offset) {
		code->place_offset = frame->offset;
		code->place.line = line_table_find(&code->lines, frame->offset);
	}
	*place = code->place;
	return true;
}

void codes_free(struct codes *codes)
{
	forget_codes(codes);
	map_free(&codes->texts);
	batch_free(&codes->batch);
}
