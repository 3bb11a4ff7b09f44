#include <endian.h>
#include <string.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/store/block.h"
#include "lib/store/compress.h"

/* Shapes repeat at length. Times do so only by chance, so their level hardly looks for matches. */
#define SHAPES_LEVEL (-1)
#define TIMES_LEVEL (-16384)
#define SHAPE_MAX_BYTES (2 + (2 + EVENT_MAX_FIELDS) * VARINT_MAX_BYTES)

static uint32_t define_name(struct block_encoder *encoder, const struct name *name)
{
	if (name->index >= encoder->block_index_count) {
		const size_t old = encoder->block_index_count, count = 2 * (size_t)name->index + 64;

		encoder->block_index = must_realloc(encoder->block_index, count, sizeof(uint32_t));
		memset(encoder->block_index + old, 0, (count - old) * sizeof(uint32_t));
		encoder->block_index_count = count;
	}
	put_bytes(&encoder->names, name->text, name->length + 1);
	*ARRAY_PUSH(encoder->used_names, encoder->name_count) = name->index;
	encoder->block_index[name->index] = encoder->name_count;
	return encoder->name_count - 1;
}

static inline uint32_t name_index(struct block_encoder *encoder, const struct name *name)
{
	if (name->index < encoder->block_index_count && encoder->block_index[name->index])
		return encoder->block_index[name->index] - 1;
	return define_name(encoder, name);
}

static void switch_process(struct block_encoder *encoder, const struct process_info *process)
{
	struct buffer *out = &encoder->processes;

	put_number(out, process->key);
	put_number(out, process->job);
	put_signed(out, process->rank);
	put_signed(out, process->pid);
	put_number(out, name_index(encoder, process->host));
	put_number(out, name_index(encoder, process->command));
	buffer_putc(&encoder->shapes, CODE_PROCESS);
	put_number(&encoder->shapes, encoder->process_count++);
	encoder->process_key = process->key;
	encoder->process_rank = process->rank;
}

static inline uint8_t *write_change(uint8_t *at, uint64_t *previous, uint64_t value)
{
	if (__builtin_expect(value == *previous, 1)) {
		*at = 0;
		return at + 1;
	}

	const uint64_t change = zigzag(value - *previous);

	*previous = value;
	return varint_write(at, change);
}

ALWAYS_INLINE uint8_t *write_shape(struct block_encoder *encoder, uint8_t *at, enum event_type type,
				   const struct event *event)
{
	const uint32_t name = name_index(encoder, event->name);
	const uint8_t code = (uint8_t)(type | event->flags << CODE_FLAG_SHIFT),
		      api = (uint8_t)event->api;

	*at++ = code;
	*at++ = api;
	at = varint_write(at, name);
	at = write_change(at, &encoder->state.tid, (uint32_t)event->tid);
#pragma GCC unroll 12
	for (unsigned i = 0; i < event_field_count(type); i++) {
		const bool is_text =
			event_has_text(type) && event_schemas[type].fields[i].kind == FIELD_TEXT;

		at = write_change(at, &encoder->state.field[type][i],
				  is_text ? name_index(encoder, event->field[i].text)
					  : (uint64_t)event->field[i].integer);
	}
	return at;
}

static uint8_t *begin_shapes(struct block_encoder *encoder, const struct process_info *process,
			     size_t count)
{
	if (!encoder->process_count || process->key != encoder->process_key ||
	    process->rank != encoder->process_rank)
		switch_process(encoder, process);
	return (uint8_t *)buffer_reserve(&encoder->shapes, count * SHAPE_MAX_BYTES);
}

/* Returns how many bytes they took. */
static size_t end_shapes(struct block_encoder *encoder, const uint8_t *end)
{
	const size_t start = encoder->shapes.size;

	encoder->shapes.size = (size_t)((const char *)end - encoder->shapes.data);
	return encoder->shapes.size - start;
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
		.end_ns = (int64_t)encoder->state.end_ns,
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

ALWAYS_INLINE void write_time(struct time_pen *pen, struct event_time time, bool is_span)
{
	const int64_t end_ns = time.ts + time.dur;

	pen->at = write_ns(pen->at, zigzag((uint64_t)time.ts - (uint64_t)pen->end_ns));
	if (is_span)
		pen->at = write_ns(pen->at, (uint64_t)time.dur);
	pen->end_ns = end_ns;
	pen->first_ns = time.ts < pen->first_ns ? time.ts : pen->first_ns;
	pen->last_ns = end_ns > pen->last_ns ? end_ns : pen->last_ns;
}

ALWAYS_INLINE void end_times(struct block_encoder *encoder, const struct time_pen *pen,
			     size_t count)
{
	encoder->times.size = (size_t)((char *)pen->at - encoder->times.data);
	encoder->state.end_ns = (uint64_t)pen->end_ns;
	encoder->first_ns = pen->first_ns;
	encoder->last_ns = pen->last_ns;
	encoder->event_count += (uint32_t)count;
}

void block_add_events(struct block_encoder *encoder, const struct event *events, size_t count)
{
	if (!count)
		return;

	uint8_t *at = begin_shapes(encoder, events->process, count);
	struct time_pen pen = begin_times(encoder, count);

	for (const struct event *event = events; event < events + count; event++) {
#define WRITE(type)                                                                         \
	(write_time(&pen, (struct event_time){event->ts, event->dur}, event_is_span(type)), \
	 at = write_shape(encoder, at, type, event))
		SWITCH_ON_EVENT_TYPE(event->type, WRITE);
#undef WRITE
	}
	end_shapes(encoder, at);
	end_times(encoder, &pen, count);
}

static size_t add_round_of_shapes(struct block_encoder *encoder, const struct event_loop *loop)
{
	uint8_t *at = begin_shapes(encoder, loop->events->process, loop->length);

	for (const struct event *event = loop->events; event < loop->events + loop->length; event++)
		at = write_shape(encoder, at, event->type, event);
	return end_shapes(encoder, at);
}

/* Makes the buffer's last `size` bytes stand there `times` times in all. */
static void repeat_ending(struct buffer *buffer, size_t size, size_t times)
{
	const size_t total = size * times;
	char *start = buffer_reserve(buffer, total - size) - size;

	for (size_t done = size; done < total; done *= 2)
		memcpy(start + done, start, done < total - done ? done : total - done);
	buffer->size += total - size;
}

void block_add_loop(struct block_encoder *encoder, const struct event_loop *loop)
{
	const size_t length = loop->length, count = length * loop->rounds;
	bool is_span[LOOP_MAX_EVENTS];

	/* From the second on, each round is coded against an equal one, and gives equal bytes. */
	add_round_of_shapes(encoder, loop);
	if (loop->rounds > 1)
		repeat_ending(&encoder->shapes, add_round_of_shapes(encoder, loop),
			      loop->rounds - 1);
	for (size_t i = 0; i < length; i++)
		is_span[i] = event_is_span(loop->events[i].type);

	struct time_pen pen = begin_times(encoder, count);

	for (const struct event_time *time = loop->times, *end = time + count; time < end;)
		for (size_t i = 0; i < length; i++)
			write_time(&pen, *time++, is_span[i]);
	end_times(encoder, &pen, count);
}

void block_add_event(struct block_encoder *encoder, const struct event *event)
{
	block_add_events(encoder, event, 1);
}

void block_position_write(struct buffer *out, uint64_t process_key,
			  const struct stream_position *position)
{
	put_number(out, process_key);
	put_number(out, position->stream);
	put_number(out, position->generation);
	put_number(out, position->words);
	put_number(out, position->lost);
}

void block_add_position(struct block_encoder *encoder, uint64_t process_key,
			const struct stream_position *position)
{
	block_position_write(&encoder->positions, process_key, position);
	encoder->position_count++;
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
	struct buffer *raw = &encoder->raw;

	for (uint32_t i = 0; i < encoder->name_count; i++)
		encoder->block_index[encoder->used_names[i]] = 0;
	raw->size = 0;
	put_number(raw, EVENT_TYPE_COUNT);
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
		put_number(raw, event_field_count(type) << 1 | event_is_span(type));
	move_list(raw, &encoder->name_count, &encoder->names);
	move_list(raw, &encoder->process_count, &encoder->processes);
	move_list(raw, &encoder->position_count, &encoder->positions);
	put_bytes(raw, encoder->shapes.data, encoder->shapes.size);
	put_number(raw, encoder->times.size);
	encoder->shapes.size = 0;
	encoder->event_count = 0;
	encoder->state = (struct codec_state){0};
}

void block_finish(struct block_encoder *encoder, uint64_t origin, uint64_t sequence,
		  struct buffer *out)
{
	struct block_header header = {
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
	compress_frame(&encoder->zstd, &encoder->raw, SHAPES_LEVEL, out);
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
	buffer_free(&encoder->shapes);
	buffer_free(&encoder->times);
	buffer_free(&encoder->names);
	buffer_free(&encoder->processes);
	buffer_free(&encoder->positions);
	buffer_free(&encoder->raw);
	free(encoder->block_index);
	free(encoder->used_names);
	ZSTD_freeCCtx(encoder->zstd);
	*encoder = (struct block_encoder){0};
}
