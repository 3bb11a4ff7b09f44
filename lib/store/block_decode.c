#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/store/block.h"

/* Writers stay far below this, and it bounds what a made-up block can make us allocate. */
#define LIST_MAX 1048576

static size_t get_list_count(struct reader *in)
{
	const size_t count = get_count(in);

	return count <= LIST_MAX ? count : reader_fail(in);
}

static void read_layout(struct block_decoder *decoder, struct reader *in)
{
	const size_t type_count = get_below(in, CODE_PROCESS + 1);

	memset(decoder->field_counts, 0, sizeof(decoder->field_counts));
	decoder->span_types = 0;
	for (size_t type = 0; type < type_count; type++) {
		const uint64_t layout = get_below(in, 2 * (EVENT_MAX_FIELDS + 1));

		decoder->field_counts[type] = (uint8_t)(layout >> 1);
		decoder->span_types |= (uint32_t)(layout & 1) << type;
	}
}

static void find_checked_fields(struct block_decoder *decoder)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		for (unsigned i = 0; i < event_field_count(type); i++) {
			const enum field_kind kind = event_schemas[type].fields[i].kind;

			if (kind == FIELD_CHOICE || kind == FIELD_TEXT)
				decoder->checked_fields[type] |= (uint16_t)(1U << i);
		}
	}
}

static void read_names(struct block_decoder *decoder, struct reader *in)
{
	decoder->name_count = get_list_count(in);
	decoder->names = must_realloc(decoder->names, decoder->name_count, sizeof(struct name));
	for (uint32_t i = 0; i < decoder->name_count && !in->failed; i++) {
		const struct reader text = get_bytes(in);
		const size_t size = reader_left(&text);

		if (!size || strnlen((const char *)text.at, size) != size - 1)
			reader_fail(in);
		decoder->names[i] = (struct name){(const char *)text.at, (uint32_t)size - 1, i};
	}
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
		process->host = &decoder->names[get_below(in, decoder->name_count)];
		process->command = &decoder->names[get_below(in, decoder->name_count)];
		if (process->rank < -1 || process->rank >= LIMIT_RANK)
			reader_fail(in);
	}
}

struct block_position block_position_read(struct reader *in)
{
	struct block_position entry;

	entry.process_key = get_number(in);
	entry.position.stream = (uint32_t)get_below(in, PROCESS_STREAM + 1);
	entry.position.generation = (uint32_t)get_number(in);
	entry.position.words = get_number(in);
	entry.position.lost = get_number(in);
	return entry;
}

static void read_positions(struct block_decoder *decoder, struct reader *in)
{
	decoder->position_count = get_list_count(in);
	decoder->positions = must_realloc(decoder->positions, decoder->position_count,
					  sizeof(struct block_position));
	for (size_t i = 0; i < decoder->position_count; i++)
		decoder->positions[i] = block_position_read(in);
}

int block_open(struct block_decoder *decoder, const struct block_header *header,
	       const void *payload)
{
	if (!decoder->zstd) {
		decoder->zstd = must_have(ZSTD_createDCtx());
		find_checked_fields(decoder);
	}

	char *raw = buffer_reserve(&decoder->raw, header->raw_size);
	const size_t size = ZSTD_decompressDCtx(decoder->zstd, raw, header->raw_size, payload,
						header->payload_size);
	struct reader in = reader_of(raw, size == header->raw_size ? size : 0);

	read_layout(decoder, &in);
	read_names(decoder, &in);
	read_processes(decoder, &in);
	read_positions(decoder, &in);
	decoder->shapes = get_bytes(&in);
	decoder->times = get_bytes(&in);
	decoder->events_left = header->event_count;
	decoder->shift_ns = header->shift_ns;
	decoder->process = NULL;
	decoder->state = (struct codec_state){0};
	if (!in.failed)
		return 0;
	decoder->name_count = decoder->process_count = decoder->position_count = 0;
	reader_fail(&decoder->shapes);
	return -EBADMSG;
}

static inline uint64_t read_change(struct reader *in, uint64_t *previous)
{
	return *previous += unzigzag(get_number(in));
}

static inline bool read_fields(struct block_decoder *decoder, struct reader *in,
			       struct event *event)
{
	const struct field_schema *schema = event_schemas[event->type].fields;
	const unsigned written = decoder->field_counts[event->type];
	uint64_t *previous = decoder->state.field[event->type];

	/* One that the writer did not know stays 0. */
	memcpy(event->field, previous, sizeof(event->field));
	for (unsigned i = 0; i < written; i++) {
		if (in->at < in->end && !*in->at)
			in->at++;
		else
			event->field[i].integer = (int64_t)read_change(in, &previous[i]);
	}
	for (unsigned left = decoder->checked_fields[event->type]; left; left &= left - 1) {
		const int i = __builtin_ctz(left);
		const bool is_text = schema[i].kind == FIELD_TEXT;

		if (previous[i] >= (is_text ? decoder->name_count : schema[i].choice_count))
			return false;
		if (is_text)
			event->field[i].text = &decoder->names[previous[i]];
	}
	return true;
}

static bool read_shape(struct block_decoder *decoder, struct event *event)
{
	struct reader in = decoder->shapes;
	uint64_t code = get_number(&in);

	if (code == CODE_PROCESS) {
		const uint64_t index = get_below(&in, decoder->process_count);

		decoder->process = in.failed ? NULL : &decoder->processes[index];
		code = get_number(&in);
	}
	if ((code & CODE_PROCESS) >= EVENT_TYPE_COUNT || !decoder->process)
		return false;
	event->type = (enum event_type)(code & CODE_PROCESS);
	event->flags = code >> CODE_FLAG_SHIFT & EVENT_FLAG_MASK;
	event->process = decoder->process;
	event->api = (enum api)get_below(&in, API_COUNT);
	event->name = &decoder->names[get_below(&in, decoder->name_count)];
	event->tid = (int32_t)read_change(&in, &decoder->state.tid);

	const bool is_whole = read_fields(decoder, &in, event) && !in.failed;

	decoder->shapes = in;
	return is_whole;
}

static bool read_times(struct block_decoder *decoder, struct event *event)
{
	const uint64_t limit = EVENT_TIME_LIMIT;
	struct reader in = decoder->times;
	const uint64_t start = decoder->state.end_ns + unzigzag(get_number(&in));
	const uint64_t dur = decoder->span_types >> event->type & 1 ? get_number(&in) : 0;

	decoder->times = in;
	decoder->state.end_ns = start + dur;
	event->ts = (int64_t)(start + (uint64_t)decoder->shift_ns);
	event->dur = event_is_span(event->type) ? (int64_t)dur : 0;
	return !in.failed && dur < limit && event->ts > -EVENT_TIME_LIMIT &&
	       event->ts < EVENT_TIME_LIMIT;
}

int block_next_event(struct block_decoder *decoder, struct event *event)
{
	if (!decoder->events_left)
		return 0;
	if (!read_shape(decoder, event) || !read_times(decoder, event)) {
		reader_fail(&decoder->shapes);
		return -EBADMSG;
	}
	decoder->events_left--;
	return 1;
}

void block_decoder_free(struct block_decoder *decoder)
{
	free(decoder->names);
	free(decoder->processes);
	free(decoder->positions);
	buffer_free(&decoder->raw);
	ZSTD_freeDCtx(decoder->zstd);
	*decoder = (struct block_decoder){0};
}
