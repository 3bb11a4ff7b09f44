#include "lib/jsonl/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/escape.h"

/* Pieces are copied in whole chunks, so both sides keep this much room past their end. */
#define CHUNK 32
/* The most that a line takes besides its names. */
#define LINE_BYTES ((BLOCK_MAX_COLUMNS + 4) * (BLOCK_MAX_KEY_BYTES + 2 * CHUNK))

#define PUT_LITERAL(at, text) mempcpy((at), (text), sizeof(text) - 1)

static const char digit_pairs[] = "00010203040506070809101112131415161718192021222324"
				  "25262728293031323334353637383940414243444546474849"
				  "50515253545556575859606162636465666768697071727374"
				  "75767778798081828384858687888990919293949596979899";

static inline char *put_pair(char *at, uint32_t value)
{
	return mempcpy(at, &digit_pairs[2 * value], 2);
}

static inline char *put_below_10000(char *at, uint32_t value)
{
	if (value < 10) {
		*at = (char)('0' + value);
		return at + 1;
	}
	if (value < 100)
		return put_pair(at, value);
	if (value < 1000)
		*at++ = (char)('0' + value / 100);
	else
		at = put_pair(at, value / 100);
	return put_pair(at, value % 100);
}

static char *put_large(char *at, uint64_t value)
{
	const uint64_t high = value / 10000;
	const uint32_t low = (uint32_t)(value % 10000);

	at = high < 10000 ? put_below_10000(at, (uint32_t)high) : put_large(at, high);
	return put_pair(put_pair(at, low / 100), low % 100);
}

/* printf would take most of the time of reading events.zst. */
static inline char *put_integer(char *at, int64_t value)
{
	uint64_t size = (uint64_t)value;

	if (value < 0) {
		*at++ = '-';
		size = 0 - size;
	}
	return size < 10000 ? put_below_10000(at, (uint32_t)size) : put_large(at, size);
}

/* The shortest usual form that reads back as the same double. JSON has no NaN or infinity. */
static char *put_real(char *at, double value)
{
	if (!isfinite(value))
		return PUT_LITERAL(at, "null");
	if (fabs(value) < 1e15 && value == (double)(int64_t)value)
		return put_integer(at, (int64_t)value);

	const int length = sprintf(at, "%.15g", value);

	return at + (strtod(at, NULL) == value ? length : sprintf(at, "%.17g", value));
}

static inline char *put_piece(char *at, const struct json_writer *writer, struct json_piece piece)
{
	const char *text = writer->prepared.data + piece.offset;

	for (uint32_t done = 0; done < piece.size; done += CHUNK)
		memcpy(at + done, text + done, CHUNK);
	return at + piece.size;
}

static struct json_piece end_piece(struct json_writer *writer, size_t start)
{
	buffer_reserve(&writer->prepared, CHUNK);
	return (struct json_piece){(uint32_t)start, (uint32_t)(writer->prepared.size - start)};
}

static void prepare_layout(struct json_writer *writer, struct block_layout *layout,
			   struct json_layout *prepared)
{
	struct buffer *text = &writer->prepared;
	const int member = member_field(layout->type);
	size_t start = text->size;

	buffer_printf(text, "{\"type\":\"%s\",\"ts\":", layout->type_name);
	prepared->opening = end_piece(writer, start);
	prepared->count = 0;
	prepared->member = NULL;
	for (unsigned place = COLUMN_FIRST_FIELD; place < layout->column_count; place++) {
		struct block_column *column = &layout->columns[place];
		const bool goes_on = column_joins_next(layout, place);
		const bool is_continued = column_joins_next(layout, place - 1);

		if (!column->key)
			continue;
		if (member >= 0 && column->kind == COLUMN_INTEGER &&
		    column->target == &layout->values[COLUMN_FIRST_FIELD + member])
			prepared->member = column;
		start = text->size;
		if (is_continued)
			buffer_putc(text, ',');
		else
			buffer_printf(text, ",\"%s\":%s", column->key, goes_on ? "[" : "");
		prepared->fields[prepared->count++] = (struct json_field){
			column, end_piece(writer, start),
			.optional = column->optional && !goes_on && !is_continued,
			.ends_array = is_continued && !goes_on};
	}
}

static void prepare_block(struct json_writer *writer)
{
	const struct block_description *description = &writer->decoder.description;

	writer->prepared.size = 0;
	writer->source.size = 0;
	free(writer->names);
	writer->names = must_calloc(description->name_count, sizeof(*writer->names));
	writer->layouts =
		must_realloc(writer->layouts, description->layout_count, sizeof(*writer->layouts));
	for (size_t i = 0; i < description->layout_count; i++)
		prepare_layout(writer, &description->layouts[i], &writer->layouts[i]);
}

static struct json_piece quoted_name(struct json_writer *writer, const struct name *name)
{
	struct json_piece *piece = &writer->names[name->index];

	if (!piece->size) {
		const size_t start = writer->prepared.size;

		buffer_putc(&writer->prepared, '"');
		escape_json(&writer->prepared, name->text);
		buffer_putc(&writer->prepared, '"');
		*piece = end_piece(writer, start);
	}
	return *piece;
}

static void prepare_source(struct json_writer *writer, int32_t tid, const struct name *api)
{
	const struct process_info *process = writer->decoder.process;
	struct buffer *text = &writer->prepared;

	/* Take the old one's place if nothing follows it, since a block may switch very often. */
	if (writer->source.size && writer->source.offset + writer->source.size == text->size)
		text->size = writer->source.offset;

	const size_t start = text->size;
	char *at = buffer_reserve(text, LINE_BYTES);

	at = put_integer(PUT_LITERAL(at, ",\"rank\":"), process->rank);
	at = put_integer(PUT_LITERAL(at, ",\"pid\":"), process->pid);
	if (tid || api->length)
		at = put_integer(PUT_LITERAL(at, ",\"tid\":"), tid);
	text->size = (size_t)(at - text->data);
	if (api->length) {
		buffer_puts(text, ",\"api\":\"");
		escape_json(text, api->text);
		buffer_putc(text, '"');
	}
	writer->source = end_piece(writer, start);
	writer->source_process = process;
	writer->source_tid = tid;
	writer->source_api = api;
}

/* Names have no bound, so each makes its own room, and the line's again. */
static char *put_name(struct json_writer *writer, char *at, const struct name *name,
		      struct buffer *out)
{
	const struct json_piece piece = quoted_name(writer, name);

	out->size = (size_t)(at - out->data);
	return put_piece(buffer_reserve(out, piece.size + LINE_BYTES), writer, piece);
}

static inline char *put_value(struct json_writer *writer, char *at,
			      const struct block_column *column, struct buffer *out)
{
	const union field value = {.integer = (int64_t)column->number};

	if (__builtin_expect(column->kind == COLUMN_INTEGER, 1))
		return put_integer(at, value.integer);
	switch (column->kind) {
	case COLUMN_REAL:
		return put_real(at, value.real);
	case COLUMN_HEX:
		return at + sprintf(at, "\"0x%" PRIx64 "\"", column->number);
	case COLUMN_TEXT:
		return put_name(writer, at, column_text(column), out);
	case COLUMN_FLAG:
		return stpcpy(at, column->number ? "true" : "false");
	default:
		return put_integer(at, (int64_t)(column->number - 1));
	}
}

static void write_row(struct json_writer *writer, const struct block_layout *layout,
		      const struct json_layout *prepared, struct buffer *out)
{
	const struct block_decoder *decoder = &writer->decoder;
	const int32_t tid = (int32_t)layout->columns[COLUMN_TID].number;
	const struct name *api = column_text(&layout->columns[COLUMN_API]);
	const struct name *name = column_text(&layout->columns[COLUMN_NAME]);

	if (!writer->source.size || decoder->process != writer->source_process ||
	    tid != writer->source_tid || api != writer->source_api)
		prepare_source(writer, tid, api);

	char *at = put_piece(buffer_reserve(out, writer->source.size + LINE_BYTES), writer,
			     prepared->opening);

	at = put_integer(at, decoder->ts);
	if (layout->is_span)
		at = put_integer(PUT_LITERAL(at, ",\"dur\":"), decoder->dur);
	at = put_piece(at, writer, writer->source);
	if (api->length || name->length)
		at = put_name(writer, PUT_LITERAL(at, ",\"name\":"), name, out);
	for (const struct json_field *field = prepared->fields, *end = field + prepared->count;
	     field < end; field++) {
		if (field->optional && column_is_empty(field->column))
			continue;
		at = put_value(writer, put_piece(at, writer, field->key), field->column, out);
		if (field->ends_array)
			*at++ = ']';
	}
	at = PUT_LITERAL(at, "}\n");
	out->size = (size_t)(at - out->data);
}

/* The next row is decoded from this one's numbers, so the stored member is put back. */
static void write_resolved_row(struct json_writer *writer, const struct block_layout *layout,
			       struct buffer *out)
{
	const struct json_layout *prepared =
		&writer->layouts[layout - writer->decoder.description.layouts];
	const union field *field = layout->values + COLUMN_FIRST_FIELD;
	const enum api api = (enum api)layout->values[COLUMN_API].integer;
	const bool is_placed = prepared->member && needs_roster(layout->type, api, field) &&
			       writer->roster.source.load;
	const uint64_t stored = is_placed ? prepared->member->number : 0;

	if (is_placed)
		prepared->member->number = (uint64_t)(int64_t)roster_member(
			&writer->roster, layout->type, api, writer->decoder.process->job, field);
	write_row(writer, layout, prepared, out);
	if (is_placed)
		prepared->member->number = stored;
}

int json_write(struct json_writer *writer, struct store_reader *reader, size_t enough,
	       struct buffer *out)
{
	struct block_decoder *decoder = &writer->decoder;

	if (!json_is_mid_block(writer) || decoder->error) {
		reader->reached_ns = writer->last_ns;

		const int item = store_decode_next(reader, decoder);

		writer->last_ns = reader->reached_ns;
		if (item <= STORE_END)
			return item;
		writer->is_in_gap = item != STORE_BLOCK;
		prepare_block(writer);
	}
	for (const struct block_layout *layout; (layout = block_next_row(decoder));) {
		if (writer->has_window && !writer->is_in_gap &&
		    (decoder->ts < writer->from_ns || decoder->ts >= writer->to_ns))
			continue;
		write_resolved_row(writer, layout, out);
		if (out->size >= enough)
			break;
	}
	return 1;
}

void json_writer_free(struct json_writer *writer)
{
	block_decoder_free(&writer->decoder);
	roster_reader_free(&writer->roster);
	buffer_free(&writer->prepared);
	free(writer->layouts);
	free(writer->names);
	*writer = (struct json_writer){0};
}
