#include "lib/store/block_decode.h"

#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"

/* A format 1 row's first byte is its type, or the change of process, and then its two flags. */
#define FORMAT_1_PROCESS 31
#define FORMAT_1_FLAG_SHIFT 5
#define FORMAT_1_FLAGS 2

static const struct name *get_name(const struct block_description *description, struct reader *in)
{
	const size_t first = description->first_name;

	return &description->names[first + get_below(in, description->name_count - first)];
}

static void read_processes(struct block_decoder *decoder, struct reader *in)
{
	decoder->process_count = get_list_count(in);
	decoder->processes = must_realloc(decoder->processes, decoder->process_count,
					  sizeof(struct process_info));
	for (size_t i = 0; i < decoder->process_count; i++) {
		struct process_info *process = &decoder->processes[i];

		process->key = get_number(in);
		process->job = get_number(in);
		process->rank = (int32_t)get_signed(in);
		process->pid = (int32_t)get_signed(in);
		process->host = get_name(&decoder->description, in);
		process->command = get_name(&decoder->description, in);
		if (process->rank < -1 || process->rank >= LIMIT_RANK)
			reader_fail(in);
	}
}

static void read_positions(struct block_decoder *decoder, struct reader *in)
{
	decoder->position_count = get_list_count(in);
	decoder->positions = must_realloc(decoder->positions, decoder->position_count,
					  sizeof(struct block_position));
	for (size_t i = 0; i < decoder->position_count; i++)
		decoder->positions[i] = block_position_read(in);
}

/* Gives no bytes where it cannot. */
static struct reader decompress(struct block_decoder *decoder, const struct block_header *header,
				const void *payload)
{
	if (block_is_newer(header))
		return reader_of(NULL, 0);
	if (!decoder->zstd)
		decoder->zstd = must_have(ZSTD_createDCtx());

	char *raw = buffer_reserve(&decoder->raw, header->raw_size);
	const size_t size = ZSTD_decompressDCtx(decoder->zstd, raw, header->raw_size, payload,
						header->payload_size);

	return reader_of(raw, size == header->raw_size ? size : 0);
}

int block_open(struct block_decoder *decoder, const struct block_header *header,
	       const void *payload)
{
	struct reader in = decompress(decoder, header, payload);

	block_description_read(&decoder->description, header->version, &in);
	read_processes(decoder, &in);
	read_positions(decoder, &in);
	decoder->rows = get_bytes(&in);
	decoder->times = get_bytes(&in);
	decoder->events_left = header->event_count;
	decoder->version = header->version;
	decoder->shift_ns = header->shift_ns;
	decoder->process = NULL;
	decoder->end_ns = decoder->span_ns = decoder->format_1_tid = decoder->passed_over = 0;
	if (in.failed)
		decoder->description.layout_count = decoder->process_count =
			decoder->position_count = 0;
	return decoder->error = !in.failed		 ? 0
				: block_is_newer(header) ? -EPROTONOSUPPORT
							 : -EBADMSG;
}

static inline void set_number(struct block_column *column, uint64_t number)
{
	column->number = number;
	if (column->target)
		column->target->integer = (int64_t)number;
}

static inline void set_text(struct block_layout *layout, unsigned place, uint64_t number,
			    struct reader *in)
{
	if (number != layout->columns[place].number && !column_set_text(layout, place, number))
		reader_fail(in);
}

static inline void toggle_flag(struct block_layout *layout, unsigned place)
{
	layout->columns[place].number ^= 1;
	layout->flags ^= layout->columns[place].flag;
}

static inline unsigned get_byte(struct reader *in)
{
	return in->at < in->end ? *in->at++ : (unsigned)reader_fail(in);
}

/* Returns the row's code, having followed any changes of process before it. */
static inline unsigned read_code(struct block_decoder *decoder, struct reader *in,
				 unsigned process_code)
{
	unsigned code;

	while ((code = get_byte(in)) == process_code) {
		const uint64_t index = get_below(in, decoder->process_count);

		decoder->process = in->failed ? NULL : &decoder->processes[index];
	}
	return code;
}

static inline struct block_layout *read_row(struct block_decoder *decoder, struct reader *in,
					    bool *is_same_span)
{
	unsigned code = read_code(decoder, in, CODE_PROCESS);

	*is_same_span = code == CODE_SAME_SPAN;
	if (*is_same_span)
		code = get_byte(in);

	struct block_layout *layout =
		code < CODE_SAME_SPAN ? decoder->description.by_code[code] : NULL;
	uint64_t changes = 0;

	if (!layout)
		return NULL;
	for (unsigned bit = 0; bit < layout->column_count; bit += 8)
		changes |= (uint64_t)get_byte(in) << bit;
	if (layout->column_count < BLOCK_MAX_COLUMNS && changes >> layout->column_count)
		return NULL;
	for (; changes; changes &= changes - 1) {
		const unsigned place = (unsigned)__builtin_ctzll(changes);
		struct block_column *column = &layout->columns[place];

		if (column->kind == COLUMN_FLAG)
			toggle_flag(layout, place);
		else if (column->kind == COLUMN_TEXT)
			set_text(layout, place, get_number(in), in);
		else
			set_number(column, column->number + unzigzag(get_number(in)));
	}
	return layout;
}

static struct block_layout *read_format_1_row(struct block_decoder *decoder, struct reader *in)
{
	const unsigned code = read_code(decoder, in, FORMAT_1_PROCESS);
	struct block_layout *layout = decoder->description.by_code[code & FORMAT_1_PROCESS];

	if (!layout)
		return NULL;

	const unsigned first_flag = layout->column_count - FORMAT_1_FLAGS;

	set_text(layout, COLUMN_API, get_number(in), in);
	set_text(layout, COLUMN_NAME, get_number(in), in);
	set_number(&layout->columns[COLUMN_TID], decoder->format_1_tid += unzigzag(get_number(in)));
	for (unsigned place = COLUMN_FIRST_FIELD; place < first_flag; place++) {
		struct block_column *column = &layout->columns[place];
		const uint64_t number = column->number + unzigzag(get_number(in));

		if (column->kind == COLUMN_TEXT)
			set_text(layout, place, number, in);
		else
			set_number(column, number);
	}
	for (unsigned bit = 0; bit < FORMAT_1_FLAGS; bit++)
		if ((code >> (FORMAT_1_FLAG_SHIFT + bit) & 1) !=
		    layout->columns[first_flag + bit].number)
			toggle_flag(layout, first_flag + bit);
	return layout;
}

static inline bool read_times(struct block_decoder *decoder, bool is_span, bool is_same_span)
{
	struct reader in = decoder->times;
	const uint64_t start =
		decoder->end_ns + (is_same_span ? 0 - decoder->span_ns : unzigzag(get_number(&in)));

	if (is_span && !is_same_span)
		decoder->span_ns = get_number(&in);

	const uint64_t dur = is_span ? decoder->span_ns : 0;

	decoder->times = in;
	decoder->end_ns = start + dur;
	decoder->ts = (int64_t)(start + (uint64_t)decoder->shift_ns);
	decoder->dur = (int64_t)dur;
	return !in.failed && dur < (uint64_t)EVENT_TIME_LIMIT && decoder->ts > -EVENT_TIME_LIMIT &&
	       decoder->ts < EVENT_TIME_LIMIT;
}

const struct block_layout *block_next_row(struct block_decoder *decoder)
{
	if (!decoder->events_left || decoder->error)
		return NULL;

	bool is_same_span = false;
	const struct block_layout *layout =
		decoder->version == 1 ? read_format_1_row(decoder, &decoder->rows)
				      : read_row(decoder, &decoder->rows, &is_same_span);

	if (!layout || decoder->rows.failed || !decoder->process ||
	    !read_times(decoder, layout->is_span, is_same_span)) {
		decoder->error = -EBADMSG;
		return NULL;
	}
	decoder->events_left--;
	return layout;
}

int block_next_event(struct block_decoder *decoder, struct event *event)
{
	const struct block_layout *layout;

	while ((layout = block_next_row(decoder)) &&
	       (layout->type == EVENT_TYPE_COUNT || layout->unknown_choices))
		decoder->passed_over++;
	if (!layout)
		return decoder->error;
	event->type = layout->type;
	event->api = (enum api)layout->values[COLUMN_API].integer;
	event->flags = layout->flags;
	event->tid = (int32_t)layout->values[COLUMN_TID].integer;
	event->ts = decoder->ts;
	event->dur = event_is_span(layout->type) ? decoder->dur : 0;
	event->name = layout->values[COLUMN_NAME].text;
	event->site = layout->site[SITE_COLUMN].text;
	event->function = layout->site[FUNCTION_COLUMN].text;
	event->process = decoder->process;
	memcpy(event->field, layout->values + COLUMN_FIRST_FIELD, sizeof(event->field));
	return 1;
}

void block_decoder_free(struct block_decoder *decoder)
{
	block_description_free(&decoder->description);
	free(decoder->processes);
	free(decoder->positions);
	buffer_free(&decoder->raw);
	ZSTD_freeDCtx(decoder->zstd);
	*decoder = (struct block_decoder){0};
}
