#include "lib/export/rocpd/arguments.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/export/writer.h"
#include "lib/text/escape.h"

#define WORD_BYTES 64

/* For the schema's words, which are short and need no escaping. */
static void put_word(struct buffer *json, const char *before, const char *word, const char *after)
{
	char *at = buffer_reserve(json, WORD_BYTES);

	json->size += (size_t)(stpcpy(stpcpy(stpcpy(at, before), word), after) - at);
}

/* printf is too slow for this. */
static void put_integer(struct buffer *json, int64_t value)
{
	char digits[24], *const end = digits + sizeof(digits), *at = end;
	uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;

	do
		*--at = (char)('0' + rest % 10);
	while (rest /= 10);
	if (value < 0)
		*--at = '-';
	buffer_append(json, at, (size_t)(end - at));
}

static void put_key(struct buffer *json, const char *key)
{
	put_word(json, json->size > 1 ? ",\"" : "\"", key, "\":");
}

static void put_text(struct buffer *json, const char *key, const char *text)
{
	put_key(json, key);
	buffer_putc(json, '"');
	escape_json(json, text);
	buffer_putc(json, '"');
}

static void put_name(struct buffer *json, const char *key, const struct name *name)
{
	if (name->length)
		put_text(json, key, name->text);
}

static void open_object(struct buffer *json)
{
	json->size = 0;
	buffer_putc(json, '{');
}

static const char *close_object(struct buffer *json)
{
	buffer_putc(json, '}');
	return buffer_text(json);
}

/* A counter's value has a table of its own. */
static bool is_argument(const struct event *event, unsigned field)
{
	return event_shows_field(event, field) &&
	       event_schemas[event->type].fields[field].kind != FIELD_REAL;
}

/* NULL for a number. */
static const char *text_of(const struct field_schema *schema, union field value,
			   char hex[static 19])
{
	if (schema->kind == FIELD_HEX) {
		sprintf(hex, "0x%" PRIx64, (uint64_t)value.integer);
		return hex;
	}
	return schema->kind == FIELD_TEXT     ? value.text->text
	       : schema->kind == FIELD_CHOICE ? schema->choices[value.integer]
					      : NULL;
}

const char *arguments_json(struct buffer *json, const struct event *event, unsigned first)
{
	const struct field_schema *fields = event_schemas[event->type].fields;

	json->size = 0;
	put_word(json, "{\"type\":\"", event_schemas[event->type].type, "\"");
	if (event->api)
		put_word(json, ",\"api\":\"", api_names[event->api], "\"");
	for (unsigned i = first; i < event_field_count(event->type); i++) {
		char hex[19];

		if (!is_argument(event, i))
			continue;

		const char *text = text_of(&fields[i], event->field[i], hex);

		if (text) {
			put_text(json, fields[i].key, text);
		} else {
			put_key(json, fields[i].key);
			put_integer(json, field_shown(&fields[i], event->field[i].integer));
		}
	}
	put_name(json, "site", event->site);
	put_name(json, "function", event->function);
	if (event_borrows_name(event))
		put_name(json, "call", event->name);
	if (event->flags & EVENT_NESTED) {
		buffer_puts(json, ",\"nested\":true,\"dur\":");
		put_integer(json, event->dur);
	}
	if (event->flags & EVENT_UNFINISHED)
		buffer_puts(json, ",\"unfinished\":true");
	return close_object(json);
}

const char *message_json(struct buffer *json, const struct event *event)
{
	open_object(json);
	/* ROCm's readers take an annotation's name from here. */
	if (event->type == EVENT_RANGE || event->type == EVENT_MARK)
		put_text(json, "message", event->name->text);
	return close_object(json);
}

const char *line_json(struct buffer *json, const struct event *event)
{
	size_t file_length;
	const uint32_t line = site_line(event->site, &file_length);

	open_object(json);
	if (line) {
		SCOPED char *file = must_have(strndup(event->site->text, file_length));

		put_text(json, "file", file);
		put_key(json, "line");
		put_integer(json, line);
	}
	put_name(json, "function", event->function);
	return close_object(json);
}

void arguments_insert(struct rocpd_database *database, const struct event *event, int64_t event_id,
		      struct buffer *scratch)
{
	const struct field_schema *fields = event_schemas[event->type].fields;
	int64_t position = 0;

	for (unsigned i = 0; i < event_field_count(event->type); i++) {
		char hex[19];

		if (!is_argument(event, i))
			continue;

		const char *text = text_of(&fields[i], event->field[i], hex);

		scratch->size = 0;
		if (!text)
			put_integer(scratch, field_shown(&fields[i], event->field[i].integer));
		rocpd_insert(database, ROW_ARGUMENT, NUMBERS(event_id, position),
			     TEXTS(text ? "string" : "int64_t", fields[i].key,
				   text ?: buffer_text(scratch)));
		position++;
	}
	if (event->site->length)
		rocpd_insert(database, ROW_ARGUMENT, NUMBERS(event_id, position),
			     TEXTS("string", "site", event->site->text));
}
