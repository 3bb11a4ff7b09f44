#include "agent/nvtx/payload.h"

#include <stdlib.h>
#include <sys/param.h>

#include "agent/core/base/map.h"
#include "agent/markers/labels.h"

#define PAYLOAD_TYPE_EXTENDED ((int32_t)0xdfbd0009)
#define FIRST_DYNAMIC_SCHEMA (UINT64_C(1) << 32)

enum schema_field {
	HAS_NAME = 1 << 1,
	HAS_ENTRIES = 1 << 4,
	HAS_PACKING = 1 << 7,
	HAS_ID = 1 << 8,
};

enum entry_flag {
	IS_POINTER = 1 << 1,
	IS_OFFSET = 3 << 2,
	ARRAY_KIND = 7 << 4,
	FIXED_ARRAY = 1 << 4,
	TERMINATED_ARRAY = 2 << 4,
	ROLE = 3 << 10,
	IS_MESSAGE = 1 << 10,
};

enum entry_type {
	TYPE_STRING = 75,
	TYPE_UTF8 = 76,
	TYPE_REGISTERED = 80,
};

struct schema_entry {
	uint64_t flags, type;
	const char *name, *description;
	uint64_t length, offset; /* an offset of 0 is left to the rules of alignment */
	const void *semantics, *reserved;
};

struct nvtx_schema {
	uint64_t fields; /* enum schema_field: which of the rest are set */
	const char *name;
	uint64_t type, flags;
	const struct schema_entry *entries;
	size_t entry_count, size, packing;
	uint64_t id;
};

/* What is kept of a schema. It is never freed, as a lookup takes no lock. */
struct known_schema {
	uint32_t name;
	enum {
		NO_MESSAGE,
		MESSAGE_IN_PLACE,
		MESSAGE_POINTED_TO,
		MESSAGE_REGISTERED
	} form;
	size_t offset, room;
};

static struct agent_map schemas;

static uintptr_t key_of(uint16_t domain, uint64_t schema)
{
	return schema * NVTX_DOMAINS + domain;
}

static bool is_string(const struct schema_entry *entry)
{
	return entry->type == TYPE_STRING || entry->type == TYPE_UTF8;
}

static bool is_pointer(const struct schema_entry *entry)
{
	return entry->flags & IS_POINTER || entry->type == TYPE_REGISTERED ||
	       (is_string(entry) && !entry->length && !(entry->flags & ARRAY_KIND));
}

/* The size of one of the entry's items, which is also their alignment. 0 if it is not known. */
static size_t item_bytes(const struct schema_entry *entry)
{
	/* clang-format off */
	static const uint8_t by_type[] = {
		[1] = 1, 1, 2, 2, 4, 4, 8, 8, 8, 8,	/* char to unsigned long long */
		[11] = 1, 1, 2, 2, 4, 4, 8, 8,		/* int8_t to uint64_t */
		[19] = 4, 8, 16, 8, 8, 4, 1, 2, 4,	/* float to char32_t */
		[32] = 1, 16, 16, [42] = 2, 4, 8, 16,	/* bytes, 128 bits, sized floats */
		[68] = 4, 4, 8, 4, 8, 4, 8,		/* category, colour, scope, pids and tids */
		[TYPE_STRING] = 1, 1, 2, 4,
	};
	/* clang-format on */

	if (is_pointer(entry))
		return sizeof(void *);
	return entry->type < sizeof(by_type) && !(entry->flags & IS_OFFSET) ? by_type[entry->type]
									    : 0;
}

/* Where the entry after this one may begin; SIZE_MAX if that depends on the payload. */
static size_t end_of(const struct schema_entry *entry, size_t offset)
{
	const uint64_t array = entry->flags & ARRAY_KIND;

	if (offset == SIZE_MAX || !item_bytes(entry) || (!is_pointer(entry) && array > FIXED_ARRAY))
		return SIZE_MAX;
	return offset + item_bytes(entry) * (is_pointer(entry) ? 1 : MAX(entry->length, 1));
}

static void find_message(struct known_schema *known, const struct nvtx_schema *schema)
{
	const size_t packing =
		schema->fields & HAS_PACKING && schema->packing ? schema->packing : SIZE_MAX;
	size_t offset = 0;

	for (size_t i = 0;
	     schema->fields & HAS_ENTRIES && schema->entries && i < schema->entry_count; i++) {
		const struct schema_entry *entry = &schema->entries[i];

		if (entry->offset)
			offset = entry->offset;
		else if (offset != SIZE_MAX && item_bytes(entry))
			offset = roundup(offset, MIN(item_bytes(entry), packing));
		if ((entry->flags & ROLE) == IS_MESSAGE && offset != SIZE_MAX &&
		    !(entry->flags & IS_OFFSET) &&
		    (entry->flags & ARRAY_KIND) <= TERMINATED_ARRAY) {
			known->form = entry->type == TYPE_REGISTERED ? MESSAGE_REGISTERED
				      : !is_string(entry)	     ? NO_MESSAGE
				      : is_pointer(entry)	     ? MESSAGE_POINTED_TO
								     : MESSAGE_IN_PLACE;
			known->offset = offset;
			known->room = entry->length ? entry->length : SIZE_MAX;
			return;
		}
		offset = end_of(entry, offset);
	}
}

uint64_t nvtx_register_schema(nvtxDomainHandle_t handle, const struct nvtx_schema *schema)
{
	static _Atomic uint64_t last_dynamic = FIRST_DYNAMIC_SCHEMA;

	if (!schema)
		return 0;

	const int saved = errno;
	const uint16_t domain = nvtx_domain_of(handle);
	const uint64_t id = schema->fields & HAS_ID && schema->id ? schema->id : ++last_dynamic;
	struct known_schema *known = calloc(1, sizeof(*known));

	if (known) {
		known->name = schema->fields & HAS_NAME && schema->name
				      ? agent_make_lasting(nvtx_name(domain, schema->name))
				      : NAME_NONE;
		find_message(known, schema);
		if (agent_map_get(&schemas, key_of(domain, id)) ||
		    !agent_map_set(&schemas, key_of(domain, id), (uintptr_t)known))
			free(known);
	}
	errno = saved; /* NOLINT(clang-analyzer-unix.Malloc): the map has it */
	return id;
}

static const struct known_schema *schema_of(uint16_t domain, const struct nvtx_payload *payload)
{
	return (const struct known_schema *)agent_map_get(&schemas,
							  key_of(domain, payload->schema));
}

static uint32_t message_of(uint16_t domain, const struct nvtx_payload *payload)
{
	const struct known_schema *known = schema_of(domain, payload);
	const void *pointer;

	if (!known || known->form == NO_MESSAGE || !payload->data || known->offset >= payload->size)
		return NAME_NONE;

	const char *field = (const char *)payload->data + known->offset;
	const size_t room = payload->size - known->offset;

	if (known->form == MESSAGE_IN_PLACE)
		return *field ? nvtx_bounded_name(domain, field, MIN(room, known->room))
			      : NAME_NONE;
	if (room < sizeof(pointer))
		return NAME_NONE;
	memcpy(&pointer, field, sizeof(pointer));
	if (!pointer)
		return NAME_NONE;
	return known->form == MESSAGE_REGISTERED ? nvtx_registered_name(domain, pointer)
						 : nvtx_bounded_name(domain, pointer, known->room);
}

uint32_t nvtx_payload_message(uint16_t domain, const struct nvtx_payload *payloads, size_t count)
{
	uint32_t name = NAME_NONE;

	for (size_t i = 0; payloads && i < count && !name; i++)
		name = message_of(domain, &payloads[i]);
	return name;
}

uint32_t nvtx_payload_name(uint16_t domain, const struct nvtx_payload *payloads, size_t count)
{
	uint32_t name = nvtx_payload_message(domain, payloads, count);

	for (size_t i = 0; payloads && i < count && !name; i++) {
		const struct known_schema *known = schema_of(domain, &payloads[i]);

		name = known ? known->name : NAME_NONE;
	}
	return name ? name : nvtx_name(domain, NULL);
}

uint32_t nvtx_event_name(uint16_t domain, const nvtxEventAttributes_t *attributes)
{
	switch (attributes ? attributes->messageType : NVTX_MESSAGE_UNKNOWN) {
	case NVTX_MESSAGE_TYPE_ASCII:
		return nvtx_name(domain, attributes->message.ascii);
	case NVTX_MESSAGE_TYPE_UNICODE:
		return nvtx_wide_name(domain, attributes->message.unicode);
	case NVTX_MESSAGE_TYPE_REGISTERED:
		return nvtx_registered_name(domain, attributes->message.registered);
	default:
		if (!attributes || attributes->payloadType != PAYLOAD_TYPE_EXTENDED)
			return nvtx_name(domain, NULL);
		return nvtx_payload_name(domain,
					 (const void *)(uintptr_t)attributes->payload.ullValue,
					 (size_t)MAX(attributes->reserved0, 0));
	}
}
