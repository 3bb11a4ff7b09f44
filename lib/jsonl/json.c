#include "lib/jsonl/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/store/segments.h"
#include "lib/text/escape.h"

/* Pieces are copied in whole chunks, so both sides keep this much room past their end. */
#define CHUNK 32
/* The most that a line takes besides its names. */
#define LINE_BYTES 1024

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

static void prepare_schema(struct json_writer *writer)
{
	struct buffer *text = &writer->prepared;

	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		size_t start = text->size;

		buffer_printf(text, "{\"type\":\"%s\",\"ts\":", event_schemas[type].type);
		writer->openings[type] = end_piece(writer, start);
		for (unsigned i = 0; i < event_field_count(type); i++) {
			const struct field_schema *field = &event_schemas[type].fields[i];

			start = text->size;
			if (field->kind == FIELD_TRIPLE_REST)
				buffer_putc(text, ',');
			else
				buffer_printf(text, ",\"%s\":%s", field->key,
					      field->kind == FIELD_TRIPLE ? "[" : "");
			writer->keys[type][i] = end_piece(writer, start);
		}
	}
	writer->fixed_size = text->size;
}

static void forget_block(struct json_writer *writer, size_t name_count)
{
	if (!writer->fixed_size)
		prepare_schema(writer);
	writer->prepared.size = writer->fixed_size;
	writer->source_process = NULL;
	free(writer->names);
	writer->names = must_calloc(name_count, sizeof(*writer->names));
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

static void prepare_source(struct json_writer *writer, const struct event *event)
{
	struct buffer *text = &writer->prepared;

	/* Take the old one's place if nothing follows it, since a block may switch very often. */
	if (writer->source_process && writer->source.offset + writer->source.size == text->size)
		text->size = writer->source.offset;

	const size_t start = text->size;
	char *at = buffer_reserve(text, LINE_BYTES);

	at = put_integer(PUT_LITERAL(at, ",\"rank\":"), event->process->rank);
	at = put_integer(PUT_LITERAL(at, ",\"pid\":"), event->process->pid);
	if (event->tid || event->api)
		at = put_integer(PUT_LITERAL(at, ",\"tid\":"), event->tid);
	if (event->api)
		at = PUT_LITERAL(stpcpy(PUT_LITERAL(at, ",\"api\":\""), api_names[event->api]),
				 "\"");
	text->size = (size_t)(at - text->data);
	writer->source = end_piece(writer, start);
	writer->source_process = event->process;
	writer->source_tid = event->tid;
	writer->source_api = event->api;
}

/* Names have no bound, so each makes its own room, and the line's again. */
static char *put_name(struct json_writer *writer, char *at, const struct name *name,
		      struct buffer *out)
{
	const struct json_piece piece = quoted_name(writer, name);

	out->size = (size_t)(at - out->data);
	return put_piece(buffer_reserve(out, piece.size + LINE_BYTES), writer, piece);
}

static char *put_fields(struct json_writer *writer, char *at, const struct event *event,
			struct buffer *out)
{
	const struct field_schema *schema = event_schemas[event->type].fields;
	const unsigned count = event_field_count(event->type);

	for (unsigned i = 0; i < count; i++) {
		const union field value = event->field[i];
		const enum field_kind kind = schema[i].kind;

		if (schema[i].optional &&
		    !(kind == FIELD_TEXT ? value.text->length : value.integer))
			continue;
		at = put_piece(at, writer, writer->keys[event->type][i]);
		if (kind == FIELD_REAL)
			at = put_real(at, value.real);
		else if (kind == FIELD_CHOICE)
			at = PUT_LITERAL(
				stpcpy(PUT_LITERAL(at, "\""), schema[i].choices[value.integer]),
				"\"");
		else if (kind == FIELD_HEX)
			at += sprintf(at, "\"0x%" PRIx64 "\"", (uint64_t)value.integer);
		else if (kind == FIELD_TEXT)
			at = put_name(writer, at, value.text, out);
		else
			at = put_integer(at, value.integer);
		if (kind == FIELD_TRIPLE_REST && schema[i - 1].kind == FIELD_TRIPLE_REST)
			*at++ = ']';
	}
	return at;
}

static void write_event(struct json_writer *writer, const struct event *event, struct buffer *out)
{
	if (!writer->source_process || event->process != writer->source_process ||
	    event->tid != writer->source_tid || event->api != writer->source_api)
		prepare_source(writer, event);

	char *at =
		put_piece(buffer_reserve(out, LINE_BYTES), writer, writer->openings[event->type]);

	at = put_integer(at, event->ts);
	if (event_is_span(event->type))
		at = put_integer(PUT_LITERAL(at, ",\"dur\":"), event->dur);
	at = put_piece(at, writer, writer->source);
	if (event->api || event->name->length)
		at = put_name(writer, PUT_LITERAL(at, ",\"name\":"), event->name, out);
	at = put_fields(writer, at, event, out);
	if (event->flags & EVENT_NESTED)
		at = PUT_LITERAL(at, ",\"nested\":true");
	if (event->flags & EVENT_UNFINISHED)
		at = PUT_LITERAL(at, ",\"unfinished\":true");
	at = PUT_LITERAL(at, "}\n");
	out->size = (size_t)(at - out->data);
}

static void write_gap(struct json_writer *writer, enum store_item item, uint64_t missing,
		      struct buffer *out)
{
	const struct event gap = store_gap_event(item, missing, writer->last_ns);

	forget_block(writer, gap.name->index + 1);
	write_event(writer, &gap, out);
}

int json_write(struct json_writer *writer, struct store_reader *reader, size_t enough,
	       struct buffer *out)
{
	struct block_decoder *decoder = &writer->decoder;
	struct event event;
	int result;

	if (!json_is_mid_block(writer)) {
		uint64_t missing;

		result = store_read(reader, &missing);
		if (result <= 0)
			return result;
		if (result != STORE_BLOCK) {
			write_gap(writer, (enum store_item)result, missing, out);
			return 1;
		}
		/* If this fails, so does the first event below. */
		block_open(decoder, &reader->header, reader->payload.data);
		writer->last_ns = reader->header.last_ns + reader->header.shift_ns;
		forget_block(writer, decoder->name_count);
	}
	while ((result = block_next_event(decoder, &event)) > 0) {
		write_event(writer, &event, out);
		if (out->size >= enough)
			break;
	}
	if (result < 0) {
		store_report_damage(reader->snapshot->store,
				    reader->cursor.sequence - decoder->events_left,
				    decoder->events_left);
		write_gap(writer, STORE_DAMAGED, decoder->events_left, out);
		decoder->events_left = 0;
	}
	return 1;
}

void json_writer_free(struct json_writer *writer)
{
	block_decoder_free(&writer->decoder);
	buffer_free(&writer->prepared);
	free(writer->names);
	*writer = (struct json_writer){0};
}
