#include "lib/timeline/envelopes.h"

#include "lib/base/memory.h"

#define SLOTS_MIN 1024

static bool is_idle(const struct channel *channel)
{
	return !channel->first && !channel->unseen && !channel->surplus;
}

static struct channel *slot_of(const struct channels *channels, uint64_t key)
{
	for (uint64_t at = key;; at++) {
		struct channel *slot = &channels->slots[at & (channels->slot_count - 1)];

		if (!slot->key || slot->key == key)
			return slot;
	}
}

/* Programs that give each message a new tag would fill any table that never forgets. */
static bool forget_idle(struct channels *channels)
{
	struct channel *const old = channels->slots;
	const size_t old_count = channels->slot_count;
	size_t busy = 0;

	for (size_t i = 0; i < old_count; i++)
		busy += !is_idle(&old[i]);
	if (busy > CHANNELS_LIMIT)
		return false;
	channels->slot_count = SLOTS_MIN;
	while (channels->slot_count < 2 * busy)
		channels->slot_count *= 2;
	channels->slots = must_calloc(channels->slot_count, sizeof(*old));
	channels->used = busy;
	for (size_t i = 0; i < old_count; i++)
		if (!is_idle(&old[i]))
			*slot_of(channels, old[i].key) = old[i];
	free(old);
	return true;
}

struct channel *channels_get(struct channels *channels, uint64_t key)
{
	if (4 * channels->used >= 3 * channels->slot_count && !forget_idle(channels))
		return NULL;

	struct channel *channel = slot_of(channels, key);

	channels->used += !channel->key;
	channel->key = key;
	return channel;
}

static uint32_t new_flight(struct channels *channels)
{
	const uint32_t index = channels->free_flight;

	if (index) {
		channels->free_flight = channels->flights[index].next;
		return index;
	}
	if (channels->flight_count > CHANNELS_LIMIT)
		return 0;
	do
		(void)ARRAY_PUSH(channels->flights, channels->flight_count);
	while (channels->flight_count == 1); /* Index 0 means none. */
	return (uint32_t)channels->flight_count - 1;
}

bool channel_push(struct channels *channels, struct channel *channel, struct flight flight)
{
	const uint32_t index = new_flight(channels);

	if (!index)
		return false;
	flight.next = 0;
	channels->flights[index] = flight;
	*(channel->first ? &channels->flights[channel->last].next : &channel->first) = index;
	channel->last = index;
	return true;
}

struct flight channel_pop(struct channels *channels, struct channel *channel)
{
	const uint32_t index = channel->first;
	const struct flight flight = channels->flights[index];

	channel->first = flight.next;
	channels->flights[index].next = channels->free_flight;
	channels->free_flight = index;
	return flight;
}

void channels_drop_flights(struct channels *channels)
{
	for (size_t i = 0; i < channels->slot_count; i++)
		channels->slots[i].first = 0;
	channels->flight_count = channels->free_flight = 0;
}

void channels_free(struct channels *channels)
{
	free(channels->slots);
	free(channels->flights);
}
