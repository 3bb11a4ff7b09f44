/* A block's description of its types, and what of that this release's schema knows. */
#pragma once

#include "lib/base/varint.h"
#include "lib/store/block.h"

struct block_column {
	const char *key; /* NULL for one that is not to be shown */
	enum column_kind kind;
	bool optional;	 /* it is left out where it is 0 or empty */
	uint64_t number; /* in the latest row */
	/* A text's number picks one of these. */
	const struct name *texts;
	size_t text_count;

	/* What it is in an event, if anything. */
	union field *target;
	const struct field_schema *choice;
	unsigned flag;
};

/* A type of event as the block describes it, with its latest row. */
struct block_layout {
	const char *type_name;
	bool is_span;
	unsigned column_count;
	struct block_column columns[BLOCK_MAX_COLUMNS];

	enum event_type type;	  /* EVENT_TYPE_COUNT if this release does not know it */
	uint64_t unknown_choices; /* a bit for each column that holds one and is not optional */
	unsigned flags;
	/* The columns' targets. */
	union field values[COLUMN_FIRST_FIELD + EVENT_MAX_FIELDS], site[SITE_COLUMNS];
};

/* What a payload begins with. A zeroed one is ready. */
struct block_description {
	struct name *names; /* a name's `index` is its place here; the first is empty */
	size_t name_count;
	size_t first_name; /* the one that the payload calls 0 */
	struct block_layout *layouts;
	size_t layout_count;
	struct block_layout *by_code[CODE_SAME_SPAN];
};

/* Its texts point into the bytes. For any content it either succeeds or sets in->failed. */
void block_description_read(struct block_description *description, uint32_t version,
			    struct reader *in);
void block_description_free(struct block_description *description);

/* Gives a column of text its next number. False if there is no such text. */
bool column_set_text(struct block_layout *layout, unsigned place, uint64_t number);

static inline const struct name *column_text(const struct block_column *column)
{
	return &column->texts[column->number];
}

static inline bool column_is_empty(const struct block_column *column)
{
	return column->kind == COLUMN_TEXT ? !column_text(column)->length : !column->number;
}

/* Neighbours with one key are an array. */
static inline bool column_joins_next(const struct block_layout *layout, unsigned place)
{
	const struct block_column *column = &layout->columns[place];

	return place + 1 < layout->column_count && column->key && column->key == column[1].key;
}

/* Writers stay far below this count, and it bounds what a made-up block can make us allocate. */
static inline size_t get_list_count(struct reader *in)
{
	const size_t count = get_count(in);

	return count <= MIB ? count : reader_fail(in);
}
