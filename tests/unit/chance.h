/* Seeded made-up values and events, for the property tests and the fuzzers' first inputs. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/store/block_encode.h"
#include "lib/store/name_pool.h"

#define MADE_PROCESSES 5

/* Prints the seed. TEST_SEED gives another run, or repeats one that failed. */
static inline void seed_chance(void)
{
	const char *given = getenv("TEST_SEED");
	const long seed = given ? strtol(given, NULL, 10) : 1;

	fprintf(stderr, "TEST_SEED=%ld\n", seed);
	srand48(seed);
}

static inline uint64_t any_bits(void)
{
	const uint64_t high = (uint32_t)mrand48();

	return high << 32 | (uint32_t)mrand48();
}

static inline uint64_t below(uint64_t limit)
{
	return any_bits() % limit;
}

/* Each length of up to `bits` is as likely as another. */
static inline uint64_t any_magnitude(unsigned bits)
{
	const uint64_t value = any_bits();

	return value >> (63 - below(bits));
}

static inline int64_t any_integer(void)
{
	static const int64_t edges[] = {0, 1, -1, INT64_MAX, INT64_MIN, 9999, 10000, 100000000};
	const uint64_t size = any_magnitude(64);

	return below(4) ? (int64_t)(below(2) ? size : 0 - size) : edges[below(COUNT_OF(edges))];
}

#define ONE_OF(...)                                              \
	__extension__({                                          \
		static const char *const list[] = {__VA_ARGS__}; \
		list[below(COUNT_OF(list))];                     \
	})

/* Valid UTF-8 that is awkward for some format. */
static inline const char *any_character(void)
{
	return ONE_OF("a", "Z", " ", "\"", "\\", "'", "&", "%s", "\n", "\r", "\t", "\033[2J",
		      "\177", "\302\233", "\303\251", "\342\200\250", "\357\277\277",
		      "\360\237\232\200");
}

static inline const struct name *any_name(struct name_pool *names)
{
	char text[64] = "", *end = text;

	for (uint64_t left = below(3); left; left--)
		end = stpcpy(end, any_character());
	return name_pool_text(names, text);
}

static inline void make_processes(struct process_info *processes, struct name_pool *names)
{
	for (int32_t i = 0; i < MADE_PROCESSES; i++)
		processes[i] = (struct process_info){.key = any_bits() | 1,
						     .job = 7,
						     .rank = i - 1,
						     .pid = 100 + i,
						     .host = any_name(names),
						     .command = any_name(names)};
}

static inline union field any_field(const struct field_schema *schema, struct name_pool *names)
{
	if (schema->kind == FIELD_TEXT)
		return (union field){.text = any_name(names)};
	if (schema->kind == FIELD_CHOICE)
		return (union field){.integer = (int64_t)below(schema->choice_count)};
	return (union field){.integer = below(4) ? (int64_t)below(MADE_PROCESSES) : any_integer()};
}

/* From one of MADE_PROCESSES. */
static inline struct event any_event(const struct process_info *processes, struct name_pool *names)
{
	struct event event = {.type = (enum event_type)below(EVENT_TYPE_COUNT)};

	event.api = (enum api)below(API_COUNT);
	event.flags = below(4) ? 0 : (unsigned)below(EVENT_FLAG_MASK + 1);
	event.tid = (int32_t)below(3) + 1;
	event.ts = (int64_t)any_magnitude(59) - 1000;
	event.dur = event_is_span(event.type) ? (int64_t)any_magnitude(40) : 0;
	event.name = any_name(names);
	event.site = below(2) ? any_name(names) : &name_empty;
	event.function = below(2) ? any_name(names) : &name_empty;
	event.process = &processes[below(MADE_PROCESSES)];
	for (unsigned i = 0; i < event_field_count(event.type); i++)
		event.field[i] = any_field(&event_schemas[event.type].fields[i], names);
	return event;
}
