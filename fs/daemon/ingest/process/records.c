#include "fs/daemon/ingest/process/records.h"

#include <string.h>
#include <sys/param.h>

#include "fs/daemon/ingest/process/names.h"

/* A batch ends at a name longer than this, so that no batch can overfill a block. */
#define SHORT_NAME_BYTES (4 * KIB)
#define PREFETCH_BYTES 2048

/* A run of records. It is a local, so that the compiler need not reload it after each store. */
struct record_reader {
	struct process *process;
	struct stretch stretch; /* of the timebase, giving `ts`: where most times lie */
	struct event *end;	/* of the batch */
};

static inline struct stretch latest_stretch(const struct process *process)
{
	struct stretch stretch = process->timebase->latest;

	stretch.from.ns -= process->epoch_ns;
	stretch.length = process->uses_counter ? stretch.length : 0;
	return stretch;
}

ALWAYS_INLINE int64_t ts_of(struct record_reader *reader, uint64_t time, bool is_in_ns)
{
	if (is_in_ns)
		return process_ts(reader->process, time, true);
	if (__builtin_expect(stretch_holds(&reader->stretch, time), 1))
		return stretch_ns(&reader->stretch, time);

	const int64_t ts = process_ts(reader->process, time, false);

	reader->stretch = latest_stretch(reader->process);
	return ts;
}

/* Checks a header that is not among the known ones, and fills `known`. False if it is none. */
static __attribute__((noinline)) bool learn_header(struct process *process, uint64_t header,
						   struct known_header *known)
{
	const enum event_type type = record_type(header);

	if (!is_agents_type(type) || record_api(header) >= API_COUNT || !record_tid(header))
		return false;

	const struct name *name = process_name(process, record_name(header), type == EVENT_KERNEL);
	const struct event event = {.type = type,
				    .api = (enum api)record_api(header),
				    .flags = record_flags(header) & EVENT_FLAG_MASK,
				    .tid = record_tid(header)};

	if (!name)
		return false;
	memcpy(known->head, &event, EVENT_HEAD_BYTES);
	known->name = name;
	/* One that ends its batch must come this way each time. */
	known->complement =
		type == EVENT_LOST || event_has_text(type) || name->length > SHORT_NAME_BYTES
			? 0
			: ~header;
	return true;
}

/* Makes a record's word the field's value. False if it cannot be one. */
ALWAYS_INLINE bool read_field(struct process *process, const struct field_schema *schema,
			      uint64_t word, union field *field)
{
	field->integer = (int64_t)word;
	if (schema->kind == FIELD_DURATION && word)
		field->integer = process_duration(process, word);
	if (schema->kind == FIELD_TEXT)
		return (field->text = process_name(process, (uint32_t)word, false)) != NULL;
	return schema->kind != FIELD_CHOICE || word < schema->choice_count;
}

ALWAYS_INLINE bool read_fields(struct process *process, enum event_type type, unsigned count,
			       const volatile uint64_t *words, union field *fields)
{
	bool is_valid = true;

#pragma GCC unroll 12
	for (unsigned i = 0; i < event_field_count(type); i++)
		is_valid &= read_field(process, &event_schemas[type].fields[i],
				       i < count ? words[i] : 0, &fields[i]);
	return is_valid;
}

/* Returns the record's words, or 0 if it is no record. `word` is past its header. */
ALWAYS_INLINE unsigned read_record(struct record_reader *reader, enum event_type type,
				   uint64_t header, const volatile uint64_t *word,
				   struct event *event)
{
	struct process *process = reader->process;
	struct known_header *known =
		&process->known_headers[header * UINT64_C(0x9e3779b97f4a7c15) >>
					(64 - KNOWN_HEADER_BITS)];

	if (type >= EVENT_TYPE_COUNT)
		return 0;
	if (__builtin_expect(known->complement != ~header, 0)) {
		if (!learn_header(process, header, known))
			return 0;
		reader->end = known->complement ? reader->end : event + 1;
	}
	memcpy(event, known->head, EVENT_HEAD_BYTES);
	event->name = known->name;
	event->process = &process->info;

	const bool is_in_ns = record_flags(header) & RECORD_IN_NS;
	const int64_t start = ts_of(reader, *word++, is_in_ns);
	const int64_t end = event_is_span(type) ? ts_of(reader, *word++, is_in_ns) : start;

	event->ts = start;
	event->dur = end > start ? end - start : 0;
	if (record_field_count(type) < event_field_count(type) && header & RECORD_LONG)
		return read_fields(process, type, event_field_count(type), word, event->field)
			       ? record_words(long_form(type))
			       : 0;
	return read_fields(process, type, record_field_count(type), word, event->field)
		       ? record_words(type)
		       : 0;
}

bool records_read(struct process *process, struct mapped_ring *ring, uint64_t head,
		  struct record_batch *batch)
{
	struct record_reader reader = {process, latest_stretch(process),
				       batch->events + RECORD_BATCH};
	const uint64_t capacity = ring->capacity / sizeof(uint64_t), written = head - ring->taken;
	const uint64_t offset = ring->taken & (capacity - 1);
	const volatile uint64_t *const first = &ring->shared->words[offset];
	/* A batch also ends with the ring, where the last record runs on into the slack. */
	const volatile uint64_t *const stop = first + MIN(written, capacity - offset);
	const volatile uint64_t *word = first;
	struct event *event = batch->events;
	unsigned length = 0;

	if (written > capacity)
		return false;
	for (; event < reader.end && word < stop; word += length, event++) {
		const uint64_t header = *word;

		/* Another core wrote the words. Asking for some past the ring's end does no harm.
		 */
		__builtin_prefetch((const void *)((uintptr_t)word + PREFETCH_BYTES));
#define READ(type) length = read_record(&reader, type, header, word + 1, event)
		SWITCH_ON_EVENT_TYPE(record_type(header), READ);
#undef READ
		if (!length)
			break;
	}
	if ((uint64_t)(word - first) > written) {
		word -= length;
		event--;
	}
	ring->taken += (uint64_t)(word - first);
	batch->count = (size_t)(event - batch->events);
	return batch->count != 0;
}
