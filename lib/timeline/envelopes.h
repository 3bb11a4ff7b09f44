/*
 * The messages in flight, in bounded memory, as a queue for each envelope: a sender, a receiver, a
 * communicator and a tag. A zeroed set is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The most messages in flight, and the most envelopes that are not idle. */
#define ENVELOPES_LIMIT (1U << 18)

struct flight {
	uint64_t arrow;
	int64_t bytes;
	uint32_t next;
};

/* One whose members but the key are all 0 is idle, and may be forgotten. */
struct envelope {
	uint64_t key;	      /* never 0 */
	uint32_t first, last; /* flights, by index; 0 is none */
	uint32_t unseen;      /* receives whose sends came before the recording */
	uint32_t surplus;     /* receives that have found no send in flight; see matcher.c */
};

struct envelopes {
	struct envelope *slots;
	size_t slot_count, used;
	struct flight *flights;
	size_t flight_count;
	uint32_t free_flight;
};

/* Finds or adds one, which holds until the next call. NULL past the limit. */
struct envelope *envelopes_get(struct envelopes *envelopes, uint64_t key);

/* False past the limit. */
bool envelope_push(struct envelopes *envelopes, struct envelope *envelope, struct flight flight);

/* Takes the oldest flight of an envelope that has one. */
struct flight envelope_pop(struct envelopes *envelopes, struct envelope *envelope);

/* Empties every queue, and keeps the counts. */
void envelopes_drop_flights(struct envelopes *envelopes);
void envelopes_free(struct envelopes *envelopes);
