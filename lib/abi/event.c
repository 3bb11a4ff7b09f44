#include "lib/abi/event.h"

#include "lib/base/memory.h"

#define NAME_ROW(id, name, ...) name,
const char *const api_names[API_COUNT] = {APIS(NAME_ROW)};

const char *const copy_kind_names[COPY_KIND_COUNT] = {"h2d", "d2h", "d2d", "fill", "h2h"};
static const char *const timing_names[] = {"device", "host"};
static const char *const action_names[] = {"join", "leave", "died"};

/* clang-format off */
#define ALWAYS(name, of_kind) {.key = (name), .kind = (of_kind)}
#define NUMBER(name) ALWAYS(name, FIELD_INTEGER)
#define OPTIONAL(name, of_kind) {.key = (name), .kind = (of_kind), .optional = true}
#define TRIPLE(name) \
	ALWAYS(name, FIELD_TRIPLE), ALWAYS(name, FIELD_TRIPLE_REST), ALWAYS(name, FIELD_TRIPLE_REST)
#define CHOICE(name, names) \
	{.key = (name), .kind = FIELD_CHOICE, .choices = (names), .choice_count = COUNT_OF(names)}
#define MESSAGE_SCHEMA {NUMBER("peer"), NUMBER("tag"), NUMBER("bytes"), NUMBER("comm")}

/* The fields are in the order of their enums. */
const struct event_schema event_schemas[EVENT_TYPE_COUNT] = {
	[EVENT_KERNEL] = {"kernel", {NUMBER("device"), NUMBER("queue"), TRIPLE("grid"),
		TRIPLE("block"), NUMBER("corr"), CHOICE("timing", timing_names),
		OPTIONAL("graph", FIELD_INTEGER), OPTIONAL("function_type", FIELD_INTEGER)}},
	[EVENT_COPY] = {"copy", {CHOICE("kind", copy_kind_names), NUMBER("bytes"),
		NUMBER("device"), NUMBER("queue"), NUMBER("corr"), CHOICE("timing", timing_names)}},
	[EVENT_CALL] = {"call", {OPTIONAL("corr", FIELD_INTEGER), OPTIONAL("error", FIELD_INTEGER),
		OPTIONAL("bytes", FIELD_INTEGER), OPTIONAL("repeat", FIELD_INTEGER),
		OPTIONAL("busy", FIELD_DURATION)}},
	[EVENT_SEND] = {"send", MESSAGE_SCHEMA},
	[EVENT_RECV] = {"recv", MESSAGE_SCHEMA},
	[EVENT_COLL] = {"coll", {NUMBER("comm"), NUMBER("seq"), NUMBER("bytes"), NUMBER("root"),
		NUMBER("size")}},
	[EVENT_RANGE] = {.type = "range"},
	[EVENT_MARK] = {.type = "mark"},
	[EVENT_COUNTER] = {"counter", {ALWAYS("value", FIELD_REAL)}},
	[EVENT_PROCESS] = {"process", {CHOICE("action", action_names), ALWAYS("host", FIELD_TEXT),
		ALWAYS("command", FIELD_TEXT), OPTIONAL("call", FIELD_TEXT)}},
	[EVENT_CONTROL] = {.type = "control"},
	[EVENT_FAULT] = {"fault", {NUMBER("rule"), NUMBER("peer"), NUMBER("delay")}},
	[EVENT_LOST] = {"lost", {NUMBER("count")}},
	[EVENT_HANDLE] = {"handle", {ALWAYS("value", FIELD_HEX)}},
};
/* clang-format on */
