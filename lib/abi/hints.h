/*
 * What the search for mistakes needs to know of a message or a collective, beyond its event. In a
 * ring the hints ride in the spare bits of the `comm` word, so they cost no room. They are not
 * stored.
 */
#pragma once

#include <stdint.h>

/* Predefined datatypes that hold the same kind of value count as one. */
enum datatype {
	DATATYPE_UNKNOWN, /* derived, untyped or rare; or there are no data */
	DATATYPE_CHAR,
	DATATYPE_INT16,
	DATATYPE_INT32,
	DATATYPE_INT64,
	DATATYPE_FLOAT32,
	DATATYPE_FLOAT64,
	DATATYPE_COUNT
};

enum hint {
	HINT_DATATYPE = 7,    /* the bits of an enum datatype */
	HINT_ANY_SOURCE = 8,  /* a receive that another sender could have matched */
	HINT_EQUAL_SIZE = 16, /* a collective whose members must all give the same `bytes` */
	HINT_TWO_GROUPS = 32, /* on an intercommunicator, whose groups give different arguments */
};
#define HINT_BITS 8
#define HINT_SHIFT 48
#define HINTED_COMM_MASK ((UINT64_C(1) << HINT_SHIFT) - 1)

/*
 * A collective that hangs or aborts never gives its event. So while a blocking one is recorded, the
 * place after its one wait_target holds the rest of that event: `peer` is the size, `tag` the hints
 * and above them the enum reduction, and `seq` the bytes. Its `comm` is this, so that it is never
 * taken for another collective's.
 */
static inline uint64_t arguments_stamp(uint64_t comm, uint64_t seq)
{
	return ~(comm + (seq << 16));
}

/* The most `request` events with `leak` that a process gives. */
#define LEAKS_MAX 1000
