/* Bounds on differences are the edges of a graph, and the ranges are its shortest paths. */
#include "lib/archive/shift_bounds.h"

#include <sys/param.h>

#include "lib/archive/clock_track.h"
#include "lib/base/memory.h"

#define FIRST_SLACK_NS 250

/* shift[earlier] - shift[later] is at most `most_ns`. */
struct pair {
	size_t earlier, later;
	int64_t most_ns;
};

void shift_bounds_order(struct shift_bounds *bounds, size_t earlier, int64_t earlier_ns,
			size_t later, int64_t later_ns)
{
	if (earlier == later)
		return;

	const size_t key[] = {earlier, later}, before = bounds->pairs.count;
	struct pair *pair = map_get(&bounds->pairs, key, sizeof(key), sizeof(*pair));

	if (bounds->pairs.count > before || later_ns - earlier_ns < pair->most_ns)
		*pair = (struct pair){earlier, later, later_ns - earlier_ns};
}

/* Bellman and Ford's method, from timeline 0. False if the bounds contradict each other. */
static bool find_paths(const struct shift_bounds *bounds, int64_t slack_ns, bool is_reversed,
		       int64_t *lengths, size_t count)
{
	bool has_changed = true;

	for (size_t i = 0; i < count; i++)
		lengths[i] = i ? SHIFT_NO_HIGH : 0;
	for (size_t pass = 0; has_changed && pass <= count; pass++) {
		has_changed = false;
		for (size_t i = 0; i < bounds->pairs.count; i++) {
			const struct pair *pair = bounds->pairs.values[i];
			const size_t from = is_reversed ? pair->earlier : pair->later;
			const size_t to = is_reversed ? pair->later : pair->earlier;

			if (lengths[from] == SHIFT_NO_HIGH)
				continue;

			const int64_t length =
				MIN(lengths[from] + pair->most_ns + slack_ns, 4 * CLOCK_LIMIT);

			if (length < -4 * CLOCK_LIMIT)
				return false;
			has_changed |= length < lengths[to];
			lengths[to] = MIN(length, lengths[to]);
		}
		if (lengths[0] < 0)
			return false;
	}
	return !has_changed;
}

void shift_bounds_solve(const struct shift_bounds *bounds, struct shift_range *ranges, size_t count)
{
	int64_t *ahead = must_calloc(2 * count, sizeof(*ahead)), *behind = ahead + count;
	int64_t slack_ns = 0;

	/* It ends by twice CLOCK_LIMIT, when no edge is negative. */
	while (!find_paths(bounds, slack_ns, false, ahead, count) ||
	       !find_paths(bounds, slack_ns, true, behind, count))
		slack_ns = slack_ns ? 2 * slack_ns : FIRST_SLACK_NS;
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct shift_range){-behind[i], ahead[i], slack_ns};
	free(ahead);
}
