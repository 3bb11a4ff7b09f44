#include "lib/timeline/envelopes.h"

#include "lib/base/memory.h"

#define SLOTS_MIN 1024

static bool is_idle(const struct envelope *envelope)
{
	return !envelope->first && !envelope->unseen && !envelope->surplus;
}

static struct envelope *slot_of(const struct envelopes *envelopes, uint64_t key)
{
	for (uint64_t at = key;; at++) {
		struct envelope *slot = &envelopes->slots[at & (envelopes->slot_count - 1)];

		if (!slot->key || slot->key == key)
			return slot;
	}
}

/* Programs that give each message a new tag would fill any table that never forgets. */
static bool forget_idle(struct envelopes *envelopes)
{
	struct envelope *const old = envelopes->slots;
	const size_t old_count = envelopes->slot_count;
	size_t busy = 0;

	for (size_t i = 0; i < old_count; i++)
		busy += !is_idle(&old[i]);
	if (busy > ENVELOPES_LIMIT)
		return false;
	envelopes->slot_count = SLOTS_MIN;
	while (envelopes->slot_count < 2 * busy)
		envelopes->slot_count *= 2;
	envelopes->slots = must_calloc(envelopes->slot_count, sizeof(*old));
	envelopes->used = busy;
	for (size_t i = 0; i < old_count; i++)
		if (!is_idle(&old[i]))
			*slot_of(envelopes, old[i].key) = old[i];
	free(old);
	return true;
}

struct envelope *envelopes_get(struct envelopes *envelopes, uint64_t key)
{
	if (4 * envelopes->used >= 3 * envelopes->slot_count && !forget_idle(envelopes))
		return NULL;

	struct envelope *envelope = slot_of(envelopes, key);

	envelopes->used += !envelope->key;
	envelope->key = key;
	return envelope;
}

static uint32_t new_flight(struct envelopes *envelopes)
{
	const uint32_t index = envelopes->free_flight;

	if (index) {
		envelopes->free_flight = envelopes->flights[index].next;
		return index;
	}
	if (envelopes->flight_count > ENVELOPES_LIMIT)
		return 0;
	do
		(void)ARRAY_PUSH(envelopes->flights, envelopes->flight_count);
	while (envelopes->flight_count == 1); /* Index 0 means none. */
	return (uint32_t)envelopes->flight_count - 1;
}

bool envelope_push(struct envelopes *envelopes, struct envelope *envelope, struct flight flight)
{
	const uint32_t index = new_flight(envelopes);

	if (!index)
		return false;
	flight.next = 0;
	envelopes->flights[index] = flight;
	*(envelope->first ? &envelopes->flights[envelope->last].next : &envelope->first) = index;
	envelope->last = index;
	return true;
}

struct flight envelope_pop(struct envelopes *envelopes, struct envelope *envelope)
{
	const uint32_t index = envelope->first;
	const struct flight flight = envelopes->flights[index];

	envelope->first = flight.next;
	envelopes->flights[index].next = envelopes->free_flight;
	envelopes->free_flight = index;
	return flight;
}

void envelopes_drop_flights(struct envelopes *envelopes)
{
	for (size_t i = 0; i < envelopes->slot_count; i++)
		envelopes->slots[i].first = 0;
	envelopes->flight_count = envelopes->free_flight = 0;
}

void envelopes_free(struct envelopes *envelopes)
{
	free(envelopes->slots);
	free(envelopes->flights);
}
