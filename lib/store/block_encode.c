#include "lib/store/block_encode.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/store/compress.h"

/* Rows repeat at length. Times do so only by chance, so their level hardly looks for matches. */
#define ROWS_LEVEL (-1)
#define TIMES_LEVEL (-16384)
#define ROW_MAX_BYTES \
	(1 + BLOCK_MAX_COLUMNS / 8 + (COLUMN_FIRST_FIELD + EVENT_MAX_FIELDS) * VARINT_MAX_BYTES)

static uint32_t define(struct block_encoder *encoder, const char *text, size_t length)
{
	put_bytes(&encoder->names, text, length + 1);
	return ++encoder->name_count;
}

static uint32_t define_name(struct block_encoder *encoder, const struct name *name)
{
	if (!name->length)
		return 0;
	if (name->index >= encoder->number_count) {
		const size_t old = encoder->number_count, count = 2 * (size_t)name->index + 64;

		encoder->numbers = must_realloc(encoder->numbers, count, sizeof(uint32_t));
		memset(encoder->numbers + old, 0, (count - old) * sizeof(uint32_t));
		encoder->number_count = count;
	}
	*ARRAY_PUSH(encoder->used_names, encoder->used_name_count) = name->index;
	return encoder->numbers[name->index] = define(encoder, name->text, name->length);
}

static inline uint32_t name_number(struct block_encoder *encoder, const struct name *name)
{
	if (name->index < encoder->number_count && encoder->numbers[name->index])
		return encoder->numbers[name->index];
	return define_name(encoder, name);
}

/* The same for one of the schema's words. A block has few, and rows seldom change theirs. */
static uint32_t word_number(struct block_encoder *encoder, const char *word)
{
	if (!*word)
		return 0;
	for (uint32_t i = 0; i < encoder->word_count; i++)
		if (encoder->words[i].text == word)
			return encoder->words[i].number;
	*ARRAY_PUSH(encoder->words, encoder->word_count) =
		(struct block_word){word, define(encoder, word, strlen(word))};
	return encoder->name_count;
}

static void switch_process(struct block_encoder *encoder, const struct process_info *process)
{
	struct buffer *out = &encoder->processes;

	put_number(out, process->key);
	put_number(out, process->job);
	put_signed(out, process->rank);
	put_signed(out, process->pid);
	put_number(out, name_number(encoder, process->host));
	put_number(out, name_number(encoder, process->command));
	buffer_putc(&encoder->rows, (char)CODE_PROCESS);
	put_number(&encoder->rows, encoder->process_count++);
	encoder->process_key = process->key;
	encoder->process_rank = process->rank;
}

/* Every column begins a block as 0. No event has the type that marks an unused one here. */
static void begin_block(struct block_encoder *encoder)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		encoder->previous[type] = (struct event){.type = EVENT_TYPE_COUNT};
		encoder->used_columns[type] = 0;
	}
	encoder->end_ns = 0;
}

/* A choice's 0 is a word like the others, so the first row must give it. */
static void begin_type(struct event *previous, enum event_type type)
{
	const struct field_schema *schema = event_schemas[type].fields;

	previous->type = type;
	for (unsigned i = 0; i < event_field_count(type); i++)
		if (schema[i].kind == FIELD_CHOICE && !schema[i].optional)
			previous->field[i].integer = -1;
}

static inline unsigned column_count(enum event_type type)
{
	return COLUMN_FIRST_FIELD + event_field_count(type) + EVENT_FLAG_COUNT;
}

/* A row in the making: where its next value goes, and a bit for each column that has changed. */
struct row_pen {
	uint8_t *at;
	uint64_t changes;
};

static inline void write_column(struct row_pen *pen, unsigned place, uint64_t number)
{
	pen->changes |= UINT64_C(1) << place;
	pen->at = varint_write(pen->at, number);
}

static __attribute__((noinline)) struct row_pen write_head(struct block_encoder *encoder,
							   const struct event *event, uint8_t *at)
{
	struct event *previous = &encoder->previous[event->type];
	struct row_pen pen = {at, (uint64_t)(event->flags ^ previous->flags)
					  << (column_count(event->type) - EVENT_FLAG_COUNT)};

	if (previous->type != event->type)
		begin_type(previous, event->type);
	if (event->tid != previous->tid)
		write_column(&pen, COLUMN_TID,
			     zigzag((uint64_t)event->tid - (uint64_t)previous->tid));
	if (event->api != previous->api)
		write_column(&pen, COLUMN_API,
			     event->api ? word_number(encoder, api_names[event->api]) : 0);
	memcpy(previous, event, EVENT_HEAD_BYTES);
	return pen;
}

ALWAYS_INLINE uint64_t field_number(struct block_encoder *encoder,
				    const struct field_schema *schema, union field value,
				    union field previous)
{
	if (schema->kind == FIELD_TEXT)
		return name_number(encoder, value.text);
	if (schema->kind == FIELD_CHOICE)
		return word_number(encoder, schema->choices[value.integer]);
	return zigzag((uint64_t)value.integer - (uint64_t)previous.integer);
}

/* Writes what differs from the previous event of the type. */
ALWAYS_INLINE uint8_t *write_row(struct block_encoder *encoder, uint8_t *at, enum event_type type,
				 const struct event *event)
{
	const unsigned field_count = MIN(event_field_count(type), (unsigned)EVENT_MAX_FIELDS);
	const unsigned mask_bytes = (column_count(type) + 7) / 8;
	struct event *previous = &encoder->previous[type];
	struct row_pen pen = {at + 1 + mask_bytes, 0};

	if (__builtin_expect(memcmp(event, previous, EVENT_HEAD_BYTES) != 0, 0))
		pen = write_head(encoder, event, pen.at);
	if (event->name != previous->name) {
		previous->name = event->name;
		write_column(&pen, COLUMN_NAME, name_number(encoder, event->name));
	}
#pragma GCC unroll 12
	for (unsigned i = 0; i < field_count; i++) {
		const union field value = event->field[i];

		if (__builtin_expect(value.integer == previous->field[i].integer, 1))
			continue;
		write_column(&pen, COLUMN_FIRST_FIELD + i,
			     field_number(encoder, &event_schemas[type].fields[i], value,
					  previous->field[i]));
		previous->field[i] = value;
	}
	encoder->used_columns[type] |= pen.changes;
	at[0] = (uint8_t)type;
#pragma GCC unroll 8
	for (unsigned i = 0; i < mask_bytes; i++)
		at[1 + i] = (uint8_t)(pen.changes >> 8 * i);
	return pen.at;
}

/* What changes at every event's time. It is a local, so that it stays in registers. */
struct time_pen {
	uint8_t *at;
	int64_t end_ns, first_ns, last_ns;
};

ALWAYS_INLINE struct time_pen begin_times(struct block_encoder *encoder, size_t count)
{
	return (struct time_pen){
		.at = (uint8_t *)buffer_reserve(&encoder->times, count * 2 * VARINT_MAX_BYTES),
		.end_ns = encoder->end_ns,
		.first_ns = encoder->event_count ? encoder->first_ns : INT64_MAX,
		.last_ns = encoder->event_count ? encoder->last_ns : INT64_MIN,
	};
}

/* As varint_write. A time is as likely one byte as two, and a branch on that would often miss. */
static inline uint8_t *write_ns(uint8_t *at, uint64_t value)
{
	if (__builtin_expect(value >= 1U << 14, 0))
		return varint_write(at, value);

	const size_t is_long = (value + (1U << 14) - 0x80) >> 14;
	const uint16_t bytes =
		htole16((uint16_t)(value + (value & ~UINT64_C(0x7f)) + (is_long << 7)));

	memcpy(at, &bytes, sizeof(bytes));
	return at + 1 + is_long;
}

ALWAYS_INLINE void write_time(struct time_pen *pen, const struct event *event, bool is_span)
{
	const int64_t ts = event->ts, dur = is_span ? event->dur : 0, end_ns = ts + dur;

	pen->at = write_ns(pen->at, zigzag((uint64_t)ts - (uint64_t)pen->end_ns));
	if (is_span)
		pen->at = write_ns(pen->at, (uint64_t)dur);
	pen->end_ns = end_ns;
	pen->first_ns = ts < pen->first_ns ? ts : pen->first_ns;
	pen->last_ns = end_ns > pen->last_ns ? end_ns : pen->last_ns;
}

ALWAYS_INLINE void end_times(struct block_encoder *encoder, const struct time_pen *pen,
			     size_t count)
{
	encoder->times.size = (size_t)((char *)pen->at - encoder->times.data);
	encoder->end_ns = pen->end_ns;
	encoder->first_ns = pen->first_ns;
	encoder->last_ns = pen->last_ns;
	encoder->event_count += (uint32_t)count;
}

void block_add_events(struct block_encoder *encoder, const struct event *events, size_t count)
{
	if (!count)
		return;
	if (!encoder->event_count)
		begin_block(encoder);
	if (!encoder->event_count || events->process->key != encoder->process_key ||
	    events->process->rank != encoder->process_rank)
		switch_process(encoder, events->process);

	uint8_t *at = (uint8_t *)buffer_reserve(&encoder->rows, count * ROW_MAX_BYTES);
	struct time_pen pen = begin_times(encoder, count);

	for (const struct event *event = events; event < events + count; event++) {
#define WRITE(type) \
	(write_time(&pen, event, event_is_span(type)), at = write_row(encoder, at, type, event))
		SWITCH_ON_EVENT_TYPE(event->type, WRITE);
#undef WRITE
	}
	encoder->rows.size = (size_t)((char *)at - encoder->rows.data);
	end_times(encoder, &pen, count);
}

void block_add_event(struct block_encoder *encoder, const struct event *event)
{
	block_add_events(encoder, event, 1);
}

void block_add_position(struct block_encoder *encoder, uint64_t process_key,
			const struct stream_position *position)
{
	block_position_write(&encoder->positions, process_key, position);
	encoder->position_count++;
}

/* An optional column that stayed 0 goes without a description, which keeps small blocks small. */
static void describe_type(struct block_encoder *encoder, enum event_type type, struct buffer *out)
{
	const unsigned field_count = event_field_count(type);

	put_number(out, type);
	put_number(out, word_number(encoder, event_schemas[type].type));
	put_number(out, event_is_span(type));
	put_number(out, field_count + EVENT_FLAG_COUNT);
	for (unsigned i = 0; i < field_count + EVENT_FLAG_COUNT; i++) {
		const struct field_schema *field =
			i < field_count ? &event_schemas[type].fields[i] : NULL;
		const bool optional = !field || field->optional;

		if (optional && !(encoder->used_columns[type] >> (COLUMN_FIRST_FIELD + i) & 1)) {
			put_number(out, 0);
			continue;
		}
		put_number(out, word_number(encoder, field ? field->key
							   : event_flag_names[i - field_count]));
		put_number(out, 2 * (field ? column_kind_of(field->kind) : COLUMN_FLAG) + optional);
	}
}

static void move_list(struct buffer *out, uint32_t *count, struct buffer *items)
{
	put_number(out, *count);
	buffer_append(out, items->data, items->size);
	items->size = 0;
	*count = 0;
}

/* Lays the parts end to end in `raw`, up to the times' bytes, and leaves them empty. */
static void gather(struct block_encoder *encoder)
{
	struct buffer *raw = &encoder->raw, layouts = {0};
	uint32_t layout_count = 0;

	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		if (encoder->previous[type].type == type) {
			describe_type(encoder, type, &layouts);
			layout_count++;
		}
	}
	raw->size = 0;
	move_list(raw, &encoder->name_count, &encoder->names);
	move_list(raw, &layout_count, &layouts);
	move_list(raw, &encoder->process_count, &encoder->processes);
	move_list(raw, &encoder->position_count, &encoder->positions);
	put_bytes(raw, encoder->rows.data, encoder->rows.size);
	put_number(raw, encoder->times.size);
	buffer_free(&layouts);
	while (encoder->used_name_count)
		encoder->numbers[encoder->used_names[--encoder->used_name_count]] = 0;
	encoder->rows.size = encoder->word_count = encoder->event_count = 0;
}

void block_finish(struct block_encoder *encoder, uint64_t origin, uint64_t sequence,
		  struct buffer *out)
{
	struct block_header header = {
		.version = STORE_VERSION,
		.event_count = encoder->event_count,
		.sequence = sequence,
		.origin = origin,
		.origin_sequence = sequence,
		.first_ns = encoder->first_ns,
		.last_ns = encoder->last_ns,
	};

	gather(encoder);
	out->size = 0;
	buffer_reserve(out, BLOCK_HEADER_BYTES);
	out->size = BLOCK_HEADER_BYTES;
	compress_frame(&encoder->zstd, &encoder->raw, ROWS_LEVEL, out);
	compress_frame(&encoder->zstd, &encoder->times, TIMES_LEVEL, out);

	const size_t size = out->size - BLOCK_HEADER_BYTES;

	header.payload_size = (uint32_t)size;
	header.raw_size = (uint32_t)(encoder->raw.size + encoder->times.size);
	encoder->times.size = 0;
	header.payload_checksum = hash_bytes(out->data + BLOCK_HEADER_BYTES, size, 0);
	block_header_write(out->data, &header);
}

void block_encoder_free(struct block_encoder *encoder)
{
	buffer_free(&encoder->rows);
	buffer_free(&encoder->times);
	buffer_free(&encoder->names);
	buffer_free(&encoder->processes);
	buffer_free(&encoder->positions);
	buffer_free(&encoder->raw);
	free(encoder->numbers);
	free(encoder->words);
	free(encoder->used_names);
	ZSTD_freeCCtx(encoder->zstd);
	*encoder = (struct block_encoder){0};
}
