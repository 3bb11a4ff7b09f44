/*
 * A single-producer, single-consumer ring of 64-bit words in shared memory.
 *
 * A record is a header word, its start time, its end time if it is a span, and its fields.
 * Positions count words and never wrap. A record that passes the end of the ring runs on into
 * slack, so that both sides always see it in one piece.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "lib/abi/event.h"

#define RECORD_MAX_WORDS (3 + EVENT_MAX_FIELDS)
/* Beside the event flags: the times are CLOCK_MONOTONIC ns, not clock ticks. */
#define RECORD_IN_NS 8U

struct shared_ring {
	/* Released by the agent after a record's words: publishes them. */
	_Alignas(128) _Atomic uint64_t head;
	/* Released by the daemon once the records are in the store: hands their words back. */
	_Alignas(128) _Atomic uint64_t tail;
	/* Released by the agent after a grace period: head will not move again. */
	_Alignas(128) _Atomic uint32_t retired;
	_Alignas(128) uint64_t words[];
};

/* `capacity` is in bytes, and a power of two. */
static inline size_t ring_mapping_bytes(uint64_t capacity)
{
	return sizeof(struct shared_ring) + capacity + RECORD_MAX_WORDS * sizeof(uint64_t);
}

static inline unsigned record_words(enum event_type type)
{
	return 2 + event_is_span(type) + event_field_count(type);
}

/* A header is type:6 api:6 flags:4 name:24 tid:24, from the low bit up. */
static inline uint64_t record_header(enum event_type type, enum api api, unsigned flags,
				     uint32_t name, uint32_t tid)
{
	return (uint64_t)type | (uint64_t)api << 6 | (uint64_t)flags << 12 | (uint64_t)name << 16 |
	       (uint64_t)tid << 40;
}

static inline unsigned record_type(uint64_t header)
{
	return header & 63;
}

static inline unsigned record_api(uint64_t header)
{
	return header >> 6 & 63;
}

static inline unsigned record_flags(uint64_t header)
{
	return header >> 12 & 15;
}

static inline uint32_t record_name(uint64_t header)
{
	return header >> 16 & 0xffffff;
}

static inline int32_t record_tid(uint64_t header)
{
	return (int32_t)(header >> 40);
}
