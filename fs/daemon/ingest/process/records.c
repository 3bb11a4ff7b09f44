#include "fs/daemon/ingest/process/records.h"

#include "fs/daemon/ingest/process/names.h"

/* A batch ends at a name longer than this, so that no batch can overfill a block. */
#define SHORT_NAME_BYTES (4 * KIB)

static inline const struct name *name_of(struct process *process, uint32_t id, bool is_kernel)
{
	if (__builtin_expect(id - NAME_FIRST < process->name_count, 1)) {
		const struct logged_name *logged = &process->names[id - NAME_FIRST];
		const struct name *name = is_kernel ? logged->demangled : logged->plain;

		if (__builtin_expect(name != NULL, 1))
			return name;
	}
	return process_name(process, id, is_kernel);
}

ALWAYS_INLINE bool finish_fields(const struct process *process, enum event_type type,
				 union field *field)
{
	if (type == EVENT_CALL && field[CALL_BUSY].integer)
		field[CALL_BUSY].integer =
			process_duration(process, (uint64_t)field[CALL_BUSY].integer);
	if (type == EVENT_KERNEL)
		return (uint64_t)field[KERNEL_TIMING].integer <= TIMING_HOST;
	return type != EVENT_COPY || ((uint64_t)field[COPY_TIMING].integer <= TIMING_HOST &&
				      (uint64_t)field[COPY_KIND].integer < COPY_KIND_COUNT);
}

/* Returns the record's words, or 0 if it is no record. `word` is past its header. */
ALWAYS_INLINE unsigned read_record(struct process *process, enum event_type type, uint64_t header,
				   const volatile uint64_t *word, struct event *event,
				   bool *ends_batch)
{
	if (!is_agents_type(type) || record_api(header) >= API_COUNT || !record_tid(header))
		return 0;

	const bool is_in_ns = record_flags(header) & RECORD_IN_NS;
	const int64_t start = process_ts(process, *word++, is_in_ns);
	const int64_t end = event_is_span(type) ? process_ts(process, *word++, is_in_ns) : start;
	const struct name *name = name_of(process, record_name(header), type == EVENT_KERNEL);

	if (!name)
		return 0;
	*ends_batch = type == EVENT_LOST || name->length > SHORT_NAME_BYTES;
	event->type = type;
	event->api = (enum api)record_api(header);
	event->flags = record_flags(header) & EVENT_FLAG_MASK;
	event->tid = record_tid(header);
	event->ts = start;
	event->dur = end > start ? end - start : 0;
	event->name = name;
	event->process = &process->info;
#pragma GCC unroll 12
	for (unsigned i = 0; i < event_field_count(type); i++)
		event->field[i].integer = (int64_t)word[i];
	return finish_fields(process, type, event->field) ? record_words(type) : 0;
}

bool records_read(struct process *process, struct mapped_ring *ring, uint64_t head,
		  struct record_batch *batch)
{
	const uint64_t mask = ring->capacity / sizeof(uint64_t) - 1;
	const volatile uint64_t *const words = ring->shared->words;
	uint64_t at = ring->taken;
	size_t count = 0;

	for (bool ends_batch = false;
	     !ends_batch && count < RECORD_BATCH && head - at - 1 <= mask;) {
		const volatile uint64_t *word = &words[at & mask];
		const uint64_t header = *word++;
		struct event *event = &batch->events[count];
		unsigned length = 0;

		record_prefetch(word);

#define READ(type) length = read_record(process, type, header, word, event, &ends_batch)
		SWITCH_ON_EVENT_TYPE(record_type(header), READ);
#undef READ
		if (!length || length > head - at)
			break;
		at += length;
		batch->headers[count++] = header;
	}
	ring->taken = at;
	batch->count = count;
	return count != 0;
}
