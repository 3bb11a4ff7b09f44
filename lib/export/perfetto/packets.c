#include "lib/export/perfetto/packets.h"

#include <endian.h>
#include <string.h>

#include "lib/base/varint.h"
#include "lib/export/writer.h"
#include "lib/text/escape.h"

/* Field numbers, by message. */
enum {
	TRACE_PACKET = 1,

	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_TRACK_DESCRIPTOR = 60,

	INTERNED_CATEGORIES = 1,
	INTERNED_EVENT_NAMES = 2,
	INTERNED_ARGUMENT_NAMES = 3,
	ENTRY_IID = 1,
	ENTRY_NAME = 2,

	DESCRIPTOR_UUID = 1,
	DESCRIPTOR_NAME = 2,
	DESCRIPTOR_PROCESS = 3,
	DESCRIPTOR_THREAD = 4,
	DESCRIPTOR_PARENT = 5,
	DESCRIPTOR_COUNTER = 8,
	DESCRIPTOR_SIBLING_ORDER_RANK = 12,
	DESCRIPTOR_PROCESS_ORDERING = 19,
	COUNTER_UNIT_NAME = 6,
	OWNER_PID = 1,
	OWNER_TID = 2,
	OWNER_THREAD_NAME = 5,
	OWNER_PROCESS_NAME = 6,

	SLICE_CATEGORY_IID = 3,
	SLICE_ARGUMENT = 4,
	SLICE_TYPE = 9,
	SLICE_NAME_IID = 10,
	SLICE_TRACK = 11,
	SLICE_COUNTER_VALUE = 44,
	SLICE_FLOW = 47,
	SLICE_TERMINATING_FLOW = 48,

	ARGUMENT_NAME_IID = 1,
	ARGUMENT_BOOL = 2,
	ARGUMENT_INTEGER = 4,
	ARGUMENT_REAL = 5,
	ARGUMENT_STRING = 6,
	ARGUMENT_POINTER = 7,
};

#define PROCESS_ORDERING_EXPLICIT 1

enum wire_type {
	WIRE_TYPE_VARINT,
	WIRE_TYPE_FIXED64,
	WIRE_TYPE_BYTES
};

enum sequence_flag {
	SEQUENCE_STARTS = 1,
	SEQUENCE_USES_INTERNED = 2
};

static const char *const argument_names[NAMED_FIELDS] = {
	[NAMED_API] = "api",	 [NAMED_NESTED] = "nested",	[NAMED_UNFINISHED] = "unfinished",
	[NAMED_SITE] = "site",	 [NAMED_FUNCTION] = "function", [NAMED_RANK] = "rank",
	[NAMED_RANKS] = "ranks", [NAMED_KIND] = "kind",		[NAMED_TEXT] = "text",
	[NAMED_STEP] = "step",	 [NAMED_WAIT] = "wait_ns",	[NAMED_SLOWEST] = "slowest",
};

/* Their iids follow the event types'. */
#define FINDING_CATEGORIES (EVENT_TYPE_COUNT + 1)
static const char *const finding_categories[] = {
	[FINDING_STEP] = "step", [FINDING_PATH] = "path", [FINDING_ALERT] = "alert"};

/* The most that a packet takes besides its texts, and that the preamble takes. */
#define PACKET_BYTES 512
#define PREAMBLE_BYTES ((EVENT_TYPE_COUNT + 1) * (EVENT_MAX_FIELDS + 1) * 64)

static inline uint8_t *put_tag(uint8_t *at, unsigned field, enum wire_type type)
{
	return varint_write(at, field << 3 | type);
}

static inline uint8_t *put_varint(uint8_t *at, unsigned field, uint64_t value)
{
	return varint_write(put_tag(at, field, WIRE_TYPE_VARINT), value);
}

static inline uint8_t *put_fixed(uint8_t *at, unsigned field, uint64_t value)
{
	value = htole64(value);
	return mempcpy(put_tag(at, field, WIRE_TYPE_FIXED64), &value, sizeof(value));
}

static inline uint8_t *put_string(uint8_t *at, unsigned field, const char *text)
{
	const size_t length = strlen(text);

	return mempcpy(varint_write(put_tag(at, field, WIRE_TYPE_BYTES), length), text, length);
}

/* Returns where the message's content goes, leaving one byte for its size: most need no more. */
static inline uint8_t *open_message(uint8_t *at, unsigned field)
{
	return put_tag(at, field, WIRE_TYPE_BYTES) + 1;
}

static inline uint8_t *close_message(uint8_t *content, uint8_t *end)
{
	const size_t size = (size_t)(end - content);
	size_t extra = 0;

	if (__builtin_expect(size < 0x80, 1)) {
		content[-1] = (uint8_t)size;
		return end;
	}
	for (size_t rest = size >> 7; rest; rest >>= 7)
		extra++;
	memmove(content + extra, content, size);
	varint_write(content - 1, size);
	return end + extra;
}

static inline uint8_t *open_packet(struct buffer *out, size_t text_bytes)
{
	return open_message((uint8_t *)buffer_reserve(out, PACKET_BYTES + text_bytes),
			    TRACE_PACKET);
}

static inline void close_packet(struct buffer *out, uint8_t *packet, uint8_t *at, unsigned flags)
{
	at = put_varint(at, PACKET_SEQUENCE_ID, 1);
	if (flags)
		at = put_varint(at, PACKET_SEQUENCE_FLAGS, flags);
	out->size = (size_t)((char *)close_message(packet, at) - out->data);
}

static uint8_t *put_interned(uint8_t *at, unsigned table, uint64_t iid, const char *text)
{
	uint8_t *entry = open_message(at, table);

	return close_message(entry,
			     put_string(put_varint(entry, ENTRY_IID, iid), ENTRY_NAME, text));
}

static unsigned field_iid(enum event_type type, unsigned field)
{
	return NAMED_FIELDS + type * EVENT_MAX_FIELDS + field;
}

static uint8_t *put_field_names(uint8_t *at, enum event_type type)
{
	SCOPED_BUFFER name = {0};

	for (unsigned i = 0, axis = 0; i < event_field_count(type); i++) {
		const struct field_schema *field = &event_schemas[type].fields[i];

		axis = field->kind == FIELD_TRIPLE_REST ? axis + 1 : 0;
		name.size = 0;
		buffer_puts(&name, field->key);
		if (axis || field->kind == FIELD_TRIPLE)
			buffer_printf(&name, "_%c", 'x' + axis);
		at = put_interned(at, INTERNED_ARGUMENT_NAMES, field_iid(type, i),
				  buffer_text(&name));
	}
	return at;
}

void packet_preamble(struct buffer *out)
{
	uint8_t *packet = open_packet(out, PREAMBLE_BYTES);
	uint8_t *data = open_message(packet, PACKET_INTERNED_DATA);
	uint8_t *at = data;

	for (unsigned iid = NAMED_API; iid < NAMED_FIELDS; iid++)
		at = put_interned(at, INTERNED_ARGUMENT_NAMES, iid, argument_names[iid]);
	for (unsigned i = 0; i < COUNT_OF(finding_categories); i++)
		at = put_interned(at, INTERNED_CATEGORIES, FINDING_CATEGORIES + i,
				  finding_categories[i]);
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		at = put_interned(at, INTERNED_CATEGORIES, type + 1, event_schemas[type].type);
		at = put_field_names(at, type);
	}
	close_packet(out, packet, close_message(data, at), SEQUENCE_STARTS);
}

void packet_name(struct buffer *out, const struct name *name)
{
	uint8_t *packet = open_packet(out, name->length);
	uint8_t *data = open_message(packet, PACKET_INTERNED_DATA);
	uint8_t *at = put_interned(data, INTERNED_EVENT_NAMES, name->index + 1, name->text);

	close_packet(out, packet, close_message(data, at), SEQUENCE_USES_INTERNED);
}

static uint8_t *put_owner(uint8_t *at, const struct track_description *track)
{
	const bool is_thread = track->kind == TRACK_THREAD;
	uint8_t *owner = open_message(at, is_thread ? DESCRIPTOR_THREAD : DESCRIPTOR_PROCESS);

	at = put_varint(owner, OWNER_PID, (uint64_t)track->pid);
	if (is_thread)
		at = put_varint(at, OWNER_TID, (uint64_t)track->tid);
	at = put_string(at, is_thread ? OWNER_THREAD_NAME : OWNER_PROCESS_NAME, track->name);
	return close_message(owner, at);
}

void packet_track(struct buffer *out, const struct track_description *track)
{
	uint8_t *packet = open_packet(out, strlen(track->name));
	uint8_t *descriptor = open_message(packet, PACKET_TRACK_DESCRIPTOR);
	uint8_t *at = put_varint(descriptor, DESCRIPTOR_UUID, track->uuid);

	if (track->kind == TRACK_ROOT)
		at = put_varint(at, DESCRIPTOR_PROCESS_ORDERING, PROCESS_ORDERING_EXPLICIT);
	else if (track->kind == TRACK_PROCESS || track->kind == TRACK_THREAD)
		at = put_owner(at, track);
	else
		at = put_string(put_varint(at, DESCRIPTOR_PARENT, track->parent), DESCRIPTOR_NAME,
				track->name);
	if (track->kind == TRACK_PROCESS)
		at = put_varint(at, DESCRIPTOR_SIBLING_ORDER_RANK, track->place);
	if (track->kind == TRACK_COUNTER) {
		uint8_t *counter = open_message(at, DESCRIPTOR_COUNTER);

		at = close_message(
			counter, *track->unit ? put_string(counter, COUNTER_UNIT_NAME, track->unit)
					      : counter);
	}
	close_packet(out, packet, close_message(descriptor, at), 0);
}

ALWAYS_INLINE uint8_t *put_number_argument(uint8_t *at, unsigned iid, unsigned kind, int64_t value)
{
	uint8_t *argument = open_message(at, SLICE_ARGUMENT);

	at = put_varint(argument, ARGUMENT_NAME_IID, iid);
	at = kind == ARGUMENT_REAL ? put_fixed(at, kind, (uint64_t)value)
				   : put_varint(at, kind, (uint64_t)value);
	argument[-1] = (uint8_t)(at - argument); /* two numbers always fit */
	return at;
}

static uint8_t *put_text_argument(uint8_t *at, unsigned iid, const char *text)
{
	uint8_t *argument = open_message(at, SLICE_ARGUMENT);

	at = put_string(put_varint(argument, ARGUMENT_NAME_IID, iid), ARGUMENT_STRING, text);
	return close_message(argument, at);
}

static uint8_t *put_arguments(uint8_t *at, const struct event *event)
{
	const struct field_schema *schema = event_schemas[event->type].fields;
	const unsigned count = event_field_count(event->type);

	if (event->api)
		at = put_text_argument(at, NAMED_API, api_names[event->api]);
	if (event->site->length)
		at = put_text_argument(at, NAMED_SITE, event->site->text);
	if (event->function->length)
		at = put_text_argument(at, NAMED_FUNCTION, event->function->text);
	for (unsigned i = 0; i < count; i++) {
		const union field value = event->field[i];
		const enum field_kind kind = schema[i].kind;
		const unsigned iid = field_iid(event->type, i);

		if (!event_shows_field(event, i))
			continue;
		if (kind == FIELD_TEXT)
			at = put_text_argument(at, iid, value.text->text);
		else if (kind == FIELD_CHOICE)
			at = put_text_argument(at, iid, schema[i].choices[value.integer]);
		else if (kind == FIELD_HEX || kind == FIELD_REAL)
			at = put_number_argument(
				at, iid, kind == FIELD_HEX ? ARGUMENT_POINTER : ARGUMENT_REAL,
				value.integer);
		else
			at = put_number_argument(at, iid, ARGUMENT_INTEGER,
						 field_shown(&schema[i], value.integer));
	}
	if (event->flags & EVENT_NESTED)
		at = put_number_argument(at, NAMED_NESTED, ARGUMENT_BOOL, true);
	if (event->flags & EVENT_UNFINISHED)
		at = put_number_argument(at, NAMED_UNFINISHED, ARGUMENT_BOOL, true);
	return at;
}

static size_t text_bytes_of(const struct event *event)
{
	size_t bytes = (size_t)event->site->length + event->function->length;

	for (unsigned i = 0; event_has_text(event->type) && i < event_field_count(event->type); i++)
		if (event_schemas[event->type].fields[i].kind == FIELD_TEXT)
			bytes += event->field[i].text->length;
	return bytes;
}

static inline uint8_t *open_event(uint8_t *packet, int64_t ts)
{
	return open_message(put_varint(packet, PACKET_TIMESTAMP, (uint64_t)ts), PACKET_TRACK_EVENT);
}

static inline uint8_t *put_place(uint8_t *at, enum track_event_type type, uint64_t track)
{
	return put_varint(put_varint(at, SLICE_TYPE, type), SLICE_TRACK, track);
}

void packet_event(struct buffer *out, const struct track_event *event)
{
	const struct event *source = event->source;
	uint8_t *packet = open_packet(out, source ? text_bytes_of(source) : 0);
	uint8_t *slice = open_event(packet, event->ts);
	uint8_t *at = put_place(slice, event->type, event->track);

	at = put_varint(at, SLICE_NAME_IID, event->name->index + 1);
	if (source)
		at = put_arguments(put_varint(at, SLICE_CATEGORY_IID, source->type + 1), source);
	if (event->flow)
		at = put_fixed(at, event->ends_flow ? SLICE_TERMINATING_FLOW : SLICE_FLOW,
			       event->flow);
	close_packet(out, packet, close_message(slice, at), SEQUENCE_USES_INTERNED);
}

void packet_finding(struct buffer *out, const struct finding *finding)
{
	struct buffer texts[COUNT_OF(finding->details)] = {0};
	size_t text_bytes = 0;

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		escape_utf8(&texts[i], finding->details[i].text ?: "");
		text_bytes += texts[i].size;
	}

	uint8_t *packet = open_packet(out, text_bytes);
	uint8_t *slice = open_event(packet, finding->ts);
	uint8_t *at = put_place(slice, finding->type, finding->track);

	at = put_varint(at, SLICE_NAME_IID, finding->name + 1);
	at = put_varint(at, SLICE_CATEGORY_IID, FINDING_CATEGORIES + finding->kind);
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		const struct detail *detail = &finding->details[i];

		if (texts[i].size)
			at = put_text_argument(at, detail->name, buffer_text(&texts[i]));
		else if (detail->name && !detail->text)
			at = put_number_argument(at, detail->name, ARGUMENT_INTEGER,
						 detail->number);
		buffer_free(&texts[i]);
	}
	close_packet(out, packet, close_message(slice, at), SEQUENCE_USES_INTERNED);
}

void packet_end(struct buffer *out, uint64_t track, int64_t ts)
{
	uint8_t *packet = open_packet(out, 0);
	uint8_t *slice = open_event(packet, ts);

	close_packet(out, packet, close_message(slice, put_place(slice, TRACK_EVENT_END, track)),
		     0);
}

void packet_counter(struct buffer *out, uint64_t track, int64_t ts, double value)
{
	uint8_t *packet = open_packet(out, 0);
	uint8_t *slice = open_event(packet, ts);
	uint8_t *at = put_fixed(put_place(slice, TRACK_EVENT_COUNTER, track), SLICE_COUNTER_VALUE,
				(uint64_t)(union field){.real = value}.integer);

	close_packet(out, packet, close_message(slice, at), 0);
}
