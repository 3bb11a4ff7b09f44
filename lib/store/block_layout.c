#include "lib/store/block_layout.h"

#include <string.h>

#include "lib/base/memory.h"

/* Format 1 numbered the APIs and the choices, and had these types. */
#define FORMAT_1_TYPES (EVENT_HANDLE + 1)
#define FORMAT_1_APIS (API_USER + 1)

static const struct field_schema api_choice = {"api", FIELD_CHOICE, true, api_names, API_COUNT};

static void add_name(struct block_description *description, const char *text, size_t length)
{
	const struct name name = {text, (uint32_t)length, (uint32_t)description->name_count};

	*ARRAY_PUSH(description->names, description->name_count) = name;
}

static void read_names(struct block_description *description, struct reader *in)
{
	for (size_t left = get_list_count(in); left && !in->failed; left--) {
		const struct reader text = get_bytes(in);
		const size_t size = reader_left(&text);

		if (size && strnlen((const char *)text.at, size) == size - 1)
			add_name(description, (const char *)text.at, size - 1);
		else
			reader_fail(in);
	}
}

bool column_set_text(struct block_layout *layout, unsigned place, uint64_t number)
{
	struct block_column *column = &layout->columns[place];
	const struct field_schema *choice = column->choice;

	if (number >= column->text_count)
		return false;
	column->number = number;
	if (!choice) {
		if (column->target)
			column->target->text = column_text(column);
		return true;
	}

	unsigned value = 0;

	while (value < choice->choice_count &&
	       strcmp(choice->choices[value], column_text(column)->text) != 0)
		value++;

	const bool is_known = value < choice->choice_count;

	column->target->integer = is_known ? value : 0;
	layout->unknown_choices &= ~(UINT64_C(1) << place);
	layout->unknown_choices |= (uint64_t)(!is_known && !choice->optional) << place;
	return true;
}

/* Finds the flag or the field that the last column is. One of another kind is not the same. */
static void find_target(struct block_layout *layout)
{
	const unsigned place = layout->column_count - 1;
	struct block_column *column = &layout->columns[place];
	const struct field_schema *fields = event_schemas[layout->type].fields;
	unsigned nth = 0; /* of its array */

	for (unsigned bit = 0; column->kind == COLUMN_FLAG && bit < EVENT_FLAG_COUNT; bit++)
		if (!strcmp(column->key, event_flag_names[bit]))
			column->flag = 1U << bit;
	for (unsigned i = 0; column->kind == COLUMN_TEXT && i < SITE_COLUMNS; i++)
		if (!strcmp(column->key, site_schemas[i].key))
			column->target = &layout->site[i];
	while (column_joins_next(layout, place - nth - 1))
		nth++;
	for (unsigned i = 0; i < event_field_count(layout->type); i++) {
		if (!strcmp(column->key, fields[i].key) && !nth-- &&
		    column->kind == column_kind_of(fields[i].kind)) {
			column->target = &layout->values[COLUMN_FIRST_FIELD + i];
			column->choice = fields[i].kind == FIELD_CHOICE ? &fields[i] : NULL;
		}
	}
}

static struct block_column *add_column(const struct block_description *description,
				       struct block_layout *layout, const char *key,
				       enum column_kind kind, bool optional)
{
	struct block_column *column = &layout->columns[layout->column_count++];
	const bool joins = key && column[-1].key && !strcmp(key, column[-1].key);

	*column = (struct block_column){.key = joins ? column[-1].key : key,
					.kind = kind,
					.optional = optional,
					.texts = description->names + description->first_name,
					.text_count =
						description->name_count - description->first_name};
	if (layout->column_count <= COLUMN_FIRST_FIELD)
		column->target = &layout->values[layout->column_count - 1];
	else if (key && layout->type < EVENT_TYPE_COUNT)
		find_target(layout);
	return column;
}

static struct block_layout *add_layout(struct block_description *description, size_t code,
				       const char *type_name, bool is_span)
{
	struct block_layout *layout = &description->layouts[description->layout_count++];
	enum event_type type = 0;

	while (type < EVENT_TYPE_COUNT && strcmp(event_schemas[type].type, type_name) != 0)
		type++;
	*layout = (struct block_layout){.type_name = type_name, .is_span = is_span, .type = type};
	for (unsigned i = 0; type < EVENT_TYPE_COUNT && i < event_field_count(type); i++)
		if (event_schemas[type].fields[i].kind == FIELD_TEXT)
			layout->values[COLUMN_FIRST_FIELD + i].text = description->names;
	layout->site[SITE_COLUMN].text = layout->site[FUNCTION_COLUMN].text = description->names;
	add_column(description, layout, NULL, COLUMN_INTEGER, true);
	add_column(description, layout, NULL, COLUMN_TEXT, true)->choice = &api_choice;
	add_column(description, layout, NULL, COLUMN_TEXT, true);
	return description->by_code[code] = layout;
}

/* A key or a type's name needs no escaping anywhere. NULL for the empty name. */
static const char *get_word(const struct block_description *description, struct reader *in)
{
	const struct name *word = &description->names[get_below(in, description->name_count)];

	if (word->length > BLOCK_MAX_KEY_BYTES ||
	    word->text[strspn(word->text, "abcdefghijklmnopqrstuvwxyz0123456789_")])
		reader_fail(in);
	return word->length && !in->failed ? word->text : NULL;
}

/* Apart from an array's, no key may come twice in a line of JSON. */
static bool is_taken(const struct block_layout *layout, const char *key)
{
	static const char *const common[] = {"type", "ts",  "dur", "rank",
					     "pid",  "tid", "api", "name"};
	bool found = false;

	for (size_t i = 0; i < COUNT_OF(common); i++)
		found |= !strcmp(common[i], key);
	for (unsigned i = 0; i < layout->column_count; i++)
		found |= layout->columns[i].key && !strcmp(layout->columns[i].key, key);
	return found;
}

static void read_column(struct block_description *description, struct block_layout *layout,
			struct reader *in)
{
	const char *key = get_word(description, in);
	const uint64_t code = key ? get_number(in) : 2 * COLUMN_UNKNOWN;
	const bool is_known = code / 2 < COLUMN_UNKNOWN;
	const bool is_repeated = key && is_known && is_taken(layout, key);

	add_column(description, layout, is_known ? key : NULL,
		   is_known ? (enum column_kind)(code / 2) : COLUMN_UNKNOWN, code % 2);
	if (is_repeated && !column_joins_next(layout, layout->column_count - 2))
		reader_fail(in);
}

static void read_format_2(struct block_description *description, struct reader *in)
{
	read_names(description, in);

	size_t left = get_below(in, CODE_SAME_SPAN + 1);

	description->layouts =
		must_realloc(description->layouts, left, sizeof(struct block_layout));
	for (; left && !in->failed; left--) {
		const size_t code = get_below(in, CODE_SAME_SPAN);
		const char *type_name = get_word(description, in);
		struct block_layout *layout =
			add_layout(description, code, type_name ? type_name : "", get_below(in, 2));

		for (size_t columns = get_below(in, BLOCK_MAX_COLUMNS - COLUMN_FIRST_FIELD + 1);
		     columns; columns--)
			read_column(description, layout, in);
	}
}

/* Format 1 left its choices' words to the schema. They become names too. */
static void add_words(struct block_description *description, const char *const *words,
		      unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		add_name(description, words[i], strlen(words[i]));
}

/* Format 1 says only how many of the schema's fields each type has, and whether it is a span. */
static void read_format_1(struct block_description *description, struct reader *in)
{
	const size_t count = get_below(in, FORMAT_1_TYPES + 1);
	unsigned field_counts[FORMAT_1_TYPES];
	bool spans[FORMAT_1_TYPES];

	add_words(description, api_names + 1, FORMAT_1_APIS - 1);
	for (enum event_type type = 0; type < count; type++) {
		const struct field_schema *fields = event_schemas[type].fields;
		const uint64_t code = get_below(in, 2 * (event_field_count(type) + 1));

		field_counts[type] = (unsigned)code / 2;
		spans[type] = code % 2;
		for (unsigned i = 0; i < field_counts[type]; i++)
			add_words(description, fields[i].choices, fields[i].choice_count);
	}
	description->first_name = description->name_count;
	read_names(description, in);
	description->layouts =
		must_realloc(description->layouts, count, sizeof(struct block_layout));

	const struct name *words = description->names + FORMAT_1_APIS;

	for (enum event_type type = 0; type < count; type++) {
		const struct field_schema *fields = event_schemas[type].fields;
		struct block_layout *layout =
			add_layout(description, type, event_schemas[type].type, spans[type]);

		layout->columns[COLUMN_API].texts = description->names;
		layout->columns[COLUMN_API].text_count = FORMAT_1_APIS;
		for (unsigned i = 0; i < field_counts[type]; i++) {
			struct block_column *column =
				add_column(description, layout, fields[i].key,
					   column_kind_of(fields[i].kind), fields[i].optional);

			if (fields[i].kind == FIELD_CHOICE) {
				column->texts = words;
				words += column->text_count = fields[i].choice_count;
			}
		}
		add_column(description, layout, "nested", COLUMN_FLAG, true);
		add_column(description, layout, "unfinished", COLUMN_FLAG, true);
	}
}

void block_description_read(struct block_description *description, uint32_t version,
			    struct reader *in)
{
	description->name_count = description->first_name = description->layout_count = 0;
	memset(description->by_code, 0, sizeof(description->by_code));
	add_name(description, "", 0);
	(version == 1 ? read_format_1 : read_format_2)(description, in);
	for (size_t i = 0; i < description->layout_count; i++) {
		struct block_layout *layout = &description->layouts[i];

		for (unsigned place = 0; place < layout->column_count; place++)
			if (layout->columns[place].kind == COLUMN_TEXT &&
			    !column_set_text(layout, place, 0))
				reader_fail(in);
	}
}

void block_description_free(struct block_description *description)
{
	free(description->names);
	free(description->layouts);
}
