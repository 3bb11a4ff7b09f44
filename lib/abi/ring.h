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
#include "lib/abi/limits.h"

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

/*
 * A record's form is its type, and perhaps RECORD_LONG. Without that, a call, a message, a
 * collective or a counter leaves out its seldom used last fields, which are then 0. That keeps the
 * usual events small, and is all that an agent of WIRE_VERSION 2 writes.
 */
#define RECORD_LONG 32U

/*
 * The form of a label's text, which is published together with the record that follows it. The
 * header's name is its length. Its words wrap at the ring's end, and never use the slack.
 */
#define RECORD_SPELLING 63U

static inline unsigned spelling_words(uint32_t length)
{
	return 1 + (length + 7) / 8;
}

/* Stands in for the type where an event is emitted with all of its fields. */
static inline enum event_type long_form(enum event_type type)
{
	return (enum event_type)(type | RECORD_LONG);
}

static inline enum event_type form_type(unsigned form)
{
	return (enum event_type)(form & ~RECORD_LONG);
}

static inline unsigned record_field_count(unsigned form)
{
	if (form == EVENT_CALL)
		return CALL_REQUEST;
	if (form == EVENT_COUNTER)
		return COUNTER_DEVICE;
	if (form == EVENT_SEND || form == EVENT_RECV)
		return MESSAGE_COMM_PEER;
	return form == EVENT_COLL ? COLL_OP : event_field_count(form_type(form));
}

static inline unsigned record_words(unsigned form)
{
	return 2 + event_is_span(form_type(form)) + record_field_count(form);
}

_Static_assert(EVENT_TYPE_COUNT < RECORD_LONG && API_COUNT <= 64 &&
		       EVENT_FLAG_MASK < RECORD_IN_NS && LIMIT_NAMES <= 1 << 24,
	       "each part of a record's header must fit its bits");
_Static_assert(RECORD_MAX_WORDS == 15, "older agents' rings have this much slack");

/* A header is form:6 api:6 flags:4 name:24 tid:24, from the low bit up. */
static inline uint64_t record_header(enum event_type type, enum api api, unsigned flags,
				     uint32_t name, uint32_t tid)
{
	return (uint64_t)type | (uint64_t)api << 6 | (uint64_t)flags << 12 | (uint64_t)name << 16 |
	       (uint64_t)tid << 40;
}

static inline unsigned record_form(uint64_t header)
{
	return header & 63;
}

static inline enum event_type record_type(uint64_t header)
{
	return form_type(record_form(header));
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
