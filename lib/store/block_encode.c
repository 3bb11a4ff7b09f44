#include "lib/store/block_encode.h"

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/store/compress.h"
#include "lib/store/name_pool.h"

/* Rows repeat at length. Times do so only by chance, so their level hardly looks for matches. */
#define ROWS_LEVEL (-1)
#define TIMES_LEVEL (-16384)

/* No pool's index has this bit. The others are the name's number in the block. */
#define PASSING (UINT32_C(1) << 31)

static uint32_t define(struct block_encoder *encoder, const char *text, size_t length)
{
	put_bytes(&encoder->names, text, length + 1);
	return ++encoder->name_count;
}

uint32_t block_define_name(struct block_encoder *encoder, const struct name *name)
{
	if (!name->length)
		return 0;
	if (name->index & PASSING)
		return name->index & ~PASSING;
	if (name->index >= encoder->number_count) {
		const size_t old = encoder->number_count, count = 2 * (size_t)name->index + 64;

		encoder->numbers = must_realloc(encoder->numbers, count, sizeof(uint32_t));
		memset(encoder->numbers + old, 0, (count - old) * sizeof(uint32_t));
		encoder->number_count = count;
	}
	*ARRAY_PUSH(encoder->used_names, encoder->used_name_count) = name->index;
	return encoder->numbers[name->index] = define(encoder, name->text, name->length);
}

const struct name *block_passing_name(struct block_encoder *encoder, const char *text)
{
	const size_t length = strlen(text);
	struct name *name = map_get(&encoder->passing, text, length, sizeof(*name));

	if (!name->text)
		*name = (struct name){map_key(name), (uint32_t)length,
				      PASSING | define(encoder, text, length)};
	return name;
}

/* A block has few of them, and rows seldom change theirs. */
uint32_t block_word_number(struct block_encoder *encoder, const char *word)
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
	put_number(out, block_name_number(encoder, process->host));
	put_number(out, block_name_number(encoder, process->command));
	buffer_putc(&encoder->rows, (char)CODE_PROCESS);
	put_number(&encoder->rows, encoder->process_count++);
	encoder->process_key = process->key;
	encoder->process_rank = process->rank;
}

/* Every column begins a block as 0. No event has the type that marks an unused one here. */
static void begin_block(struct block_encoder *encoder)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		encoder->previous[type] = (struct event){
			.type = EVENT_TYPE_COUNT, .site = &name_empty, .function = &name_empty};
		encoder->used_columns[type] = 0;
	}
	encoder->end_ns = encoder->span_ns = 0;
	encoder->first_ns = INT64_MAX;
	encoder->last_ns = INT64_MIN;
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

struct row_draft block_write_head(struct block_encoder *encoder, struct event_head head,
				  uint8_t *at)
{
	struct event *previous = &encoder->previous[head.type];
	struct row_draft row = {at, (uint64_t)(head.flags ^ previous->flags)
					    << (column_count(head.type) - EVENT_FLAG_COUNT)};

	if (previous->type != head.type)
		begin_type(previous, head.type);
	if (head.tid != previous->tid)
		write_column(&row, COLUMN_TID,
			     zigzag((uint64_t)head.tid - (uint64_t)previous->tid));
	if (head.api != previous->api)
		write_column(&row, COLUMN_API,
			     head.api ? block_word_number(encoder, api_names[head.api]) : 0);
	previous->head = head;
	return row;
}

void block_choose_process(struct block_encoder *encoder, const struct process_info *process)
{
	if (!encoder->process_count)
		begin_block(encoder);
	if (!encoder->process_count || process->key != encoder->process_key ||
	    process->rank != encoder->process_rank)
		switch_process(encoder, process);
}

void block_add_event(struct block_encoder *encoder, const struct event *event)
{
	struct block_pen pen = block_pen_begin(encoder, event->process, 1);
	struct event whole = *event;

	whole.site = name_or_empty(event->site);
	whole.function = name_or_empty(event->function);
	block_pen_write(&pen, whole.type, &whole);
	block_pen_end(&pen, 1);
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
	const unsigned field_count = event_field_count(type),
		       first_flag = field_count + SITE_COLUMNS;

	put_number(out, type);
	put_number(out, block_word_number(encoder, event_schemas[type].type));
	put_number(out, event_is_span(type));
	put_number(out, first_flag + EVENT_FLAG_COUNT);
	for (unsigned i = 0; i < first_flag + EVENT_FLAG_COUNT; i++) {
		const struct field_schema *field = i < field_count  ? &event_schemas[type].fields[i]
						   : i < first_flag ? &site_schemas[i - field_count]
								    : NULL;
		const bool optional = !field || field->optional;

		if (optional && !(encoder->used_columns[type] >> (COLUMN_FIRST_FIELD + i) & 1)) {
			put_number(out, 0);
			continue;
		}
		put_number(out,
			   block_word_number(encoder, field ? field->key
							    : event_flag_names[i - first_flag]));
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
	map_free(&encoder->passing);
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
	map_free(&encoder->passing);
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
