#include "fs/daemon/ingest/process/records.h"

#include <sys/param.h>

#include "fs/daemon/ingest/process/names.h"
#include "lib/mistakes/audit_event.h"
#include "lib/totals/summary_count.h"

/* These two keep a run from overfilling a block. */
#define RUN_WORDS 512
#define RUN_NAME_BYTES (4 * KIB)
#define RECORD_MIN_WORDS 2
#define PREFETCH_BYTES 2048

static bool read_header(struct process *process, uint64_t header, struct known_header *known,
			struct buffer *spelling)
{
	const enum event_type type = record_type(header);

	if (!is_agents_type(type) || record_api(header) >= API_COUNT || !record_tid(header))
		return false;
	*known = (struct known_header){.complement = ~header,
				       .head = {type, (enum api)record_api(header),
						record_flags(header) & EVENT_FLAG_MASK,
						record_tid(header)}};
	if (has_label(type))
		return process_label(process, record_name(header), &known->sited, spelling);
	return process_sited_name(process, record_name(header), type == EVENT_KERNEL,
				  &known->sited);
}

static __attribute__((noinline)) bool learn_header(struct process *process, uint64_t header,
						   struct known_header *known)
{
	struct known_header read;
	SCOPED_BUFFER spelling = {0};

	if (!read_header(process, header, &read, &spelling) || spelling.size ||
	    read.sited.name->length + read.sited.site->length + read.sited.function->length >
		    RUN_NAME_BYTES)
		return false;
	*known = read;
	return true;
}

/* The part of the timebase where most times lie, made to give `ts`. */
static inline struct stretch latest_stretch(const struct process *process)
{
	struct stretch stretch = process->timebase->latest;

	stretch.from.ns -= process->epoch_ns;
	stretch.length = process->uses_counter ? stretch.length : 0;
	return stretch;
}

/* As process_ts. The stretch is a local, so the compiler need not reload it after each store. */
ALWAYS_INLINE int64_t ts_of(const struct process *process, struct stretch *stretch, uint64_t time,
			    bool is_in_ns)
{
	if (is_in_ns)
		return process_ts(process, time, true);
	if (__builtin_expect(stretch_holds(stretch, time), 1))
		return stretch_ns(stretch, time);

	const int64_t ts = process_ts(process, time, false);

	*stretch = latest_stretch(process);
	return ts;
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

/* Reads all that follows the header, of a record of that form. */
ALWAYS_INLINE bool read_body(struct process *process, struct stretch *stretch, unsigned form,
			     bool is_in_ns, const volatile uint64_t *word, struct event *event)
{
	const enum event_type type = form_type(form);
	const int64_t start = ts_of(process, stretch, *word++, is_in_ns);
	const int64_t end =
		event_is_span(type) ? ts_of(process, stretch, *word++, is_in_ns) : start;
	bool is_valid = true;

	event->ts = start;
	event->dur = end > start ? end - start : 0;
	event->process = &process->info;
#pragma GCC unroll 12
	for (unsigned i = 0; i < EVENT_MAX_FIELDS; i++)
		if (i < event_field_count(type))
			is_valid &= read_field(process, &event_schemas[type].fields[i],
					       i < record_field_count(form) ? word[i] : 0,
					       &event->field[i]);
	return is_valid;
}

/* Takes them out of the field that they ride in. */
ALWAYS_INLINE unsigned take_hints(enum event_type type, struct event *event)
{
	if (type != EVENT_SEND && type != EVENT_RECV && type != EVENT_COLL)
		return 0;

	int64_t *comm = &event->field[type == EVENT_COLL ? COLL_COMM : MESSAGE_COMM].integer;
	const uint64_t word = (uint64_t)*comm;

	*comm = (int64_t)(word & HINTED_COMM_MASK);
	return (uint8_t)(word >> HINT_SHIFT);
}

/* Returns how many words at ring->taken spell a label. */
static uint64_t read_spelling(const struct mapped_ring *ring, struct buffer *spelling)
{
	const uint64_t capacity = ring->capacity / sizeof(uint64_t);
	const volatile uint64_t *words = ring->shared->words;
	const uint64_t header = words[ring->taken % capacity];
	const uint32_t length = record_name(header);

	if (record_form(header) != RECORD_SPELLING || length >= SPELLING_BYTES)
		return 0;
	for (unsigned i = 1; i < spelling_words(length); i++)
		buffer_append(spelling, &(uint64_t){words[(ring->taken + i) % capacity]},
			      sizeof(*words));
	spelling->size = length;
	return spelling_words(length);
}

bool record_read(struct process *process, struct mapped_ring *ring, uint64_t head,
		 struct event *event, struct buffer *spelling)
{
	const uint64_t capacity = ring->capacity / sizeof(uint64_t), written = head - ring->taken;
	const uint64_t spelled = read_spelling(ring, spelling);
	const volatile uint64_t *word = &ring->shared->words[(ring->taken + spelled) % capacity];
	const uint64_t header = *word;
	struct stretch stretch = latest_stretch(process);
	struct known_header known;

	if (written > capacity || !read_header(process, header, &known, spelling) ||
	    spelled + record_words(record_form(header)) > written ||
	    (spelled && !has_label(record_type(header))) ||
	    !read_body(process, &stretch, record_form(header), record_flags(header) & RECORD_IN_NS,
		       word + 1, event))
		return false;
	event->head = known.head;
	event_set_name(event, &known.sited);
	take_hints(event->type, event); /* such a record is too rare for them to be missed */
	ring->taken += spelled + record_words(record_form(header));
	return true;
}

uint64_t stream_waiting_events(const struct stream *stream)
{
	uint64_t count = 0;

	for (const struct mapped_ring *ring = stream->rings; ring; ring = ring->newer) {
		const uint64_t head = ring->shared->head, words = ring->capacity / sizeof(uint64_t);

		for (uint64_t at = ring->taken; head - at - 1 < words;) {
			const uint64_t header = ring->shared->words[at % words];
			const unsigned form = record_form(header);

			if (form == RECORD_SPELLING) {
				at += spelling_words(record_name(header));
				continue;
			}
			if (!is_agents_type(form_type(form)))
				break;
			count += form != EVENT_LOST;
			at += record_words(form);
		}
	}
	return count;
}

struct run {
	struct process *process;
	struct stretch stretch;
	const volatile uint64_t *word, *end; /* the next record, and the end of what is written */
	struct block_pen pen;
	struct summary *summary;
	struct process_row *row;
	struct auditee *auditee;
};

ALWAYS_INLINE bool take_record(struct run *run, unsigned form, uint64_t header)
{
	struct known_header *known =
		&run->process->known_headers[header * UINT64_C(0x9e3779b97f4a7c15) >>
					     (64 - KNOWN_HEADER_BITS)];
	struct event event;

	if (__builtin_expect(known->complement != ~header, 0) &&
	    !learn_header(run->process, header, known))
		return false;
	if (run->end - run->word < record_words(form) ||
	    !read_body(run->process, &run->stretch, form, record_flags(header) & RECORD_IN_NS,
		       run->word + 1, &event))
		return false;
	event.head = known->head;
	event_set_name(&event, &known->sited);
	audit_event(run->auditee, form_type(form), &event, take_hints(form_type(form), &event));
	block_pen_write(&run->pen, form_type(form), &event);
	summary_count(run->summary, run->row, form_type(form), &event);
	run->word += record_words(form);
	return true;
}

/* Each case gets code of its own, in which the schema is constant. */
ALWAYS_INLINE bool take_frequent_record(struct run *run)
{
	const uint64_t header = *run->word;

	/* Another core wrote the words. Asking for some past the ring's end does no harm. */
	__builtin_prefetch((const void *)((uintptr_t)run->word + PREFETCH_BYTES));
	/* clang-format off */
#define TAKE(form) case form: return take_record(run, form, header)
	switch (record_form(header)) {
	TAKE(EVENT_KERNEL); TAKE(EVENT_COPY); TAKE(EVENT_RANGE); TAKE(EVENT_MARK);
	TAKE(EVENT_COUNTER); TAKE(EVENT_REQUEST);
	TAKE(EVENT_CALL); TAKE(EVENT_CALL | RECORD_LONG);
	TAKE(EVENT_SEND); TAKE(EVENT_SEND | RECORD_LONG);
	TAKE(EVENT_RECV); TAKE(EVENT_RECV | RECORD_LONG);
	TAKE(EVENT_COLL); TAKE(EVENT_COLL | RECORD_LONG);
	default: return false;
	}
#undef TAKE
	/* clang-format on */
}

bool records_take(struct process *process, struct mapped_ring *ring, uint64_t head,
		  struct block_encoder *encoder, struct summary *summary)
{
	const uint64_t capacity = ring->capacity / sizeof(uint64_t), written = head - ring->taken;
	const uint64_t offset = ring->taken & (capacity - 1);

	if (written > capacity)
		return false;

	/* A run also ends with the ring, whose last record may go on into the slack. */
	const uint64_t length = MIN(MIN(written, capacity - offset), RUN_WORDS);
	const volatile uint64_t *const first = &ring->shared->words[offset];
	struct run run = {
		.process = process,
		.stretch = latest_stretch(process),
		.word = first,
		.end = first + MIN(written, length + RECORD_MAX_WORDS),
		.pen = block_pen_begin(encoder, &process->info, RUN_WORDS / RECORD_MIN_WORDS),
		.summary = summary,
		.row = summary_begin_run(summary, &process->info),
		.auditee = process->auditee,
	};
	size_t count = 0;

	while (run.word < first + length && take_frequent_record(&run))
		count++;
	block_pen_end(&run.pen, count);
	summary_end_run(summary, count, run.pen.last_ns, true);
	ring->taken += (uint64_t)(run.word - first);
	return count != 0;
}
