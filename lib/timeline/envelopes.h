/* The messages in flight, as a queue for each channel, in bounded memory. A zeroed set is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The most messages in flight, and the most channels that are not idle. */
#define CHANNELS_LIMIT (1U << 18)

struct flight {
	uint64_t arrow;
	int64_t bytes;
	uint32_t next;
};

/* One whose members but the key are all 0 is idle, and may be forgotten. */
struct channel {
	uint64_t key;	      /* never 0 */
	uint32_t first, last; /* flights, by index; 0 is none */
	uint32_t unseen;      /* receives whose sends came before the recording */
	uint32_t surplus;     /* receives that found no send, since the last send */
};

struct channels {
	struct channel *slots;
	size_t slot_count, used;
	struct flight *flights;
	size_t flight_count;
	uint32_t free_flight;
};

/* Finds or adds one, which holds until the next call. NULL past the limit. */
struct channel *channels_get(struct channels *channels, uint64_t key);

/* False past the limit. */
bool channel_push(struct channels *channels, struct channel *channel, struct flight flight);

/* Takes the oldest flight of a channel that has one. */
struct flight channel_pop(struct channels *channels, struct channel *channel);

/* Empties every queue, and keeps the counts. */
void channels_drop_flights(struct channels *channels);
void channels_free(struct channels *channels);
