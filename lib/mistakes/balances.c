#include "lib/mistakes/balances.h"

#include "lib/base/memory.h"

#define FIRST_SLOTS 256
/* A table of up to this many slots just grows. A larger one first forgets what cancels out. */
#define SMALL_SLOTS 8192

static struct balance *slot_for(const struct balances *balances, struct envelope_key key)
{
	size_t at = balances_home(balances, key);

	while (balances->slots[at].is_used && !balance_is_of(&balances->slots[at], key))
		at = (at + 1) & balances->mask;
	return &balances->slots[at];
}

static bool is_open(const struct balance *balance)
{
	return balance->counts[SIDE_SENDER] != balance->counts[SIDE_RECEIVER];
}

/* Leaves the table at most a quarter full. */
static bool make_room(struct balances *balances)
{
	const size_t old_count = balances->slots ? balances->mask + 1 : 0;
	const bool forgets = old_count >= SMALL_SLOTS;
	size_t kept = 0, count = old_count ? old_count : FIRST_SLOTS;

	for (size_t i = 0; i < old_count; i++)
		kept += forgets ? is_open(&balances->slots[i]) : balances->slots[i].is_used;
	if (kept >= BALANCES_LIMIT)
		return false;
	while (count < 4 * kept)
		count *= 2;

	SCOPED struct balance *old = balances->slots;

	balances->slots = must_calloc(count, sizeof(*old));
	balances->mask = count - 1;
	balances->origin += (uint64_t)(kept < balances->used) << BALANCE_COUNT_BITS;
	balances->used = kept;
	for (const struct balance *it = old; old && it < old + old_count; it++)
		if (forgets ? is_open(it) : it->is_used)
			*slot_for(balances, (struct envelope_key){it->comm,
								  {it->ranks[0], it->ranks[1]},
								  it->tag}) = *it;
	return true;
}

struct balance *balances_search(struct balances *balances, uint64_t comm, int32_t sender,
				int32_t receiver, int32_t tag)
{
	const struct envelope_key key = {comm, {sender, receiver}, tag};

	if ((!balances->slots || balances->used > balances->mask / 2) && !make_room(balances))
		return NULL;

	struct balance *balance = slot_for(balances, key);

	if (!balance->is_used) {
		*balance = (struct balance){.comm = comm,
					    .ranks = {sender, receiver},
					    .tag = tag,
					    .is_used = true,
					    .counts = {balances->origin, balances->origin}};
		balances->used++;
	}
	return balance;
}

void balances_free(struct balances *balances)
{
	free(balances->slots);
	*balances = (struct balances){0};
}
