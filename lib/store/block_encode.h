/* Making blocks. */
#pragma once

#include <endian.h>
#include <string.h>
#include <zstd.h>

#include "lib/base/map.h"
#include "lib/store/block.h"

struct block_encoder {
	/* Times are noise and the rest repeats, so they compress better apart. */
	struct buffer rows, times;
	struct buffer names, processes, positions;
	uint32_t event_count, name_count, process_count, position_count;
	int64_t first_ns, last_ns;

	/* What the next event is coded against. */
	uint64_t process_key;
	int32_t process_rank;
	int64_t end_ns, span_ns;
	struct event previous[EVENT_TYPE_COUNT];
	uint64_t used_columns[EVENT_TYPE_COUNT];

	uint32_t *numbers; /* by a name's pool index: its number in this block, or 0 */
	size_t number_count;
	uint32_t *used_names; /* the pool indexes to clear for the next block */
	uint32_t used_name_count;
	struct block_word {
		const char *text;
		uint32_t number;
	} * words; /* the schema's, among this block's names */
	uint32_t word_count;
	struct map passing; /* of struct name */
	struct buffer raw;
	ZSTD_CCtx *zstd;
};

/* A zeroed encoder is ready. All the names that it is ever given must be from one pool. */
void block_add_event(struct block_encoder *encoder, const struct event *event);

/* A name of no pool, for an event of the present block only. */
const struct name *block_passing_name(struct block_encoder *encoder, const char *text);

void block_add_position(struct block_encoder *encoder, uint64_t process_key,
			const struct stream_position *position);

/* Before compression. */
static inline size_t block_size(const struct block_encoder *encoder)
{
	return encoder->rows.size + encoder->times.size + encoder->names.size;
}

static inline bool block_is_full(const struct block_encoder *encoder)
{
	return block_size(encoder) >= BLOCK_TARGET_BYTES;
}

/* Replaces `out` with the block, header and all, and empties the encoder. */
void block_finish(struct block_encoder *encoder, uint64_t origin, uint64_t sequence,
		  struct buffer *out);
void block_encoder_free(struct block_encoder *encoder);

/*
 * The rest adds a run of one process's events, through a pen. It is inline so that the drain has
 * code made for each type, with the pen in registers. All others use block_add_event.
 */

#define ROW_MAX_BYTES (2 + BLOCK_MAX_COLUMNS / 8 + VALUE_COLUMNS * VARINT_MAX_BYTES)

struct block_pen {
	struct block_encoder *encoder;
	uint8_t *row, *time; /* where the next of each goes */
	int64_t end_ns, first_ns, last_ns;
};

/* A row in the making: where its next value goes, and a bit for each column that has changed. */
struct row_draft {
	uint8_t *at;
	uint64_t changes;
};

/* The slow sides of what follows. A word is one of the schema's texts. */
void block_choose_process(struct block_encoder *encoder, const struct process_info *process);
uint32_t block_define_name(struct block_encoder *encoder, const struct name *name);
uint32_t block_word_number(struct block_encoder *encoder, const char *word);
struct row_draft block_write_head(struct block_encoder *encoder, struct event_head head,
				  uint8_t *at);

static inline uint32_t block_name_number(struct block_encoder *encoder, const struct name *name)
{
	if (name->index < encoder->number_count && encoder->numbers[name->index])
		return encoder->numbers[name->index];
	return block_define_name(encoder, name);
}

static inline unsigned column_count(enum event_type type)
{
	return COLUMN_FIRST_FIELD + event_field_count(type) + SITE_COLUMNS + EVENT_FLAG_COUNT;
}

static inline void write_column(struct row_draft *row, unsigned place, uint64_t number)
{
	row->changes |= UINT64_C(1) << place;
	row->at = varint_write(row->at, number);
}

ALWAYS_INLINE uint64_t field_number(struct block_encoder *encoder,
				    const struct field_schema *schema, union field value,
				    union field previous)
{
	if (schema->kind == FIELD_TEXT)
		return block_name_number(encoder, value.text);
	if (schema->kind == FIELD_CHOICE)
		return block_word_number(encoder, schema->choices[value.integer]);
	return zigzag((uint64_t)value.integer - (uint64_t)previous.integer);
}

/* Writes what differs from the previous event of the type. */
ALWAYS_INLINE uint8_t *write_row(struct block_encoder *encoder, uint8_t *at, enum event_type type,
				 const struct event *event)
{
	const unsigned count = event_field_count(type), mask_bytes = (column_count(type) + 7) / 8;
	struct event *previous = &encoder->previous[type];
	struct row_draft row = {at + 1 + mask_bytes, 0};

	if (__builtin_expect(memcmp(&event->head, &previous->head, sizeof(event->head)) != 0, 0))
		row = block_write_head(encoder, event->head, row.at);
	if (event->name != previous->name) {
		previous->name = event->name;
		write_column(&row, COLUMN_NAME, block_name_number(encoder, event->name));
	}
#pragma GCC unroll 12
	for (unsigned i = 0; i < EVENT_MAX_FIELDS; i++) {
		if (i >= count ||
		    __builtin_expect(event->field[i].integer == previous->field[i].integer, 1))
			continue;
		write_column(&row, COLUMN_FIRST_FIELD + i,
			     field_number(encoder, &event_schemas[type].fields[i], event->field[i],
					  previous->field[i]));
		previous->field[i] = event->field[i];
	}
	if (event->site != previous->site) {
		previous->site = event->site;
		write_column(&row, COLUMN_FIRST_FIELD + count + SITE_COLUMN,
			     block_name_number(encoder, event->site));
	}
	if (event->function != previous->function) {
		previous->function = event->function;
		write_column(&row, COLUMN_FIRST_FIELD + count + FUNCTION_COLUMN,
			     block_name_number(encoder, event->function));
	}
	if (row.changes)
		encoder->used_columns[type] |= row.changes;
	at[0] = (uint8_t)type;
#pragma GCC unroll 8
	for (unsigned i = 0; i < mask_bytes; i++)
		at[1 + i] = (uint8_t)(row.changes >> 8 * i);
	return row.at;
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

/* Makes room for `most` events. */
ALWAYS_INLINE struct block_pen block_pen_begin(struct block_encoder *encoder,
					       const struct process_info *process, size_t most)
{
	block_choose_process(encoder, process);
	return (struct block_pen){
		.encoder = encoder,
		.row = (uint8_t *)buffer_reserve(&encoder->rows, most * ROW_MAX_BYTES),
		.time = (uint8_t *)buffer_reserve(&encoder->times, most * 2 * VARINT_MAX_BYTES),
		.end_ns = encoder->end_ns,
		.first_ns = encoder->first_ns,
		.last_ns = encoder->last_ns,
	};
}

ALWAYS_INLINE void block_pen_write(struct block_pen *pen, enum event_type type,
				   const struct event *event)
{
	const int64_t ts = event->ts, dur = event_is_span(type) ? event->dur : 0;

	if (event_is_span(type) && ts + dur == pen->end_ns && dur == pen->encoder->span_ns) {
		*pen->row++ = CODE_SAME_SPAN;
	} else {
		pen->time = write_ns(pen->time, zigzag((uint64_t)ts - (uint64_t)pen->end_ns));
		if (event_is_span(type)) {
			pen->time = write_ns(pen->time, (uint64_t)dur);
			pen->encoder->span_ns = dur;
		}
	}
	pen->end_ns = ts + dur;
	if (__builtin_expect(ts < pen->first_ns, 0))
		pen->first_ns = ts;
	pen->last_ns = ts + dur > pen->last_ns ? ts + dur : pen->last_ns;
	pen->row = write_row(pen->encoder, pen->row, type, event);
}

ALWAYS_INLINE void block_pen_end(const struct block_pen *pen, size_t count)
{
	struct block_encoder *encoder = pen->encoder;

	encoder->rows.size = (size_t)((char *)pen->row - encoder->rows.data);
	encoder->times.size = (size_t)((char *)pen->time - encoder->times.data);
	encoder->end_ns = pen->end_ns;
	encoder->first_ns = pen->first_ns;
	encoder->last_ns = pen->last_ns;
	encoder->event_count += (uint32_t)count;
}
