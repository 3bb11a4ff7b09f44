#include "lib/totals/suspect.h"

#include <stddef.h>

static struct interval *interval_holding(struct suspect *suspect, int64_t ts)
{
	for (uint64_t number = suspect->interval_count;
	     number-- > suspect_first_interval(suspect);) {
		struct interval *interval = &suspect->intervals[number % SUSPECT_INTERVALS];

		if (ts > interval->since)
			return ts <= interval->until ? interval : NULL;
	}
	return NULL;
}

static int64_t latest_arrival(const struct suspect *suspect)
{
	if (!suspect->interval_count)
		return -EVENT_TIME_LIMIT;
	return suspect->intervals[(suspect->interval_count - 1) % SUSPECT_INTERVALS].until;
}

static bool is_longer(const struct kernel_run *a, const struct kernel_run *b)
{
	return a->name && (!b->name || a->dur > b->dur);
}

void suspect_ran(struct suspect *suspect, const struct name *name, int64_t ts, int64_t dur)
{
	const struct kernel_run run = {name, ts, dur};
	struct kernel_run *place = &suspect->loose[0];

	if (run.ts <= latest_arrival(suspect)) {
		struct interval *interval = interval_holding(suspect, run.ts);

		place = interval ? &interval->longest : NULL;
	} else if ((uint64_t)run.dur < suspect->loose_bar) {
		return;
	} else {
		for (size_t i = 1; i < SUSPECT_LOOSE_KERNELS && place->name; i++)
			if (is_longer(place, &suspect->loose[i]))
				place = &suspect->loose[i];
		suspect->loose_bar = place->name ? (uint64_t)place->dur + 1 : 0;
	}
	if (place && is_longer(&run, place))
		*place = run;
}

static bool weighs_more(const struct vote *a, const struct vote *b)
{
	if (!a->name || !b->name)
		return a->name;
	return a->caused != b->caused ? a->caused > b->caused : a->dur > b->dur;
}

/* A new name takes the place of the lightest. */
void suspect_vote(struct suspect *suspect, struct vote vote)
{
	struct vote *lightest = &suspect->votes[0];

	if (!vote.name)
		return;
	for (size_t i = 0; i < SUSPECT_VOTES; i++) {
		struct vote *kept = &suspect->votes[i];

		if (kept->name == vote.name) {
			kept->caused = add_capped(kept->caused, vote.caused);
			kept->dur = add_capped(kept->dur, vote.dur);
			return;
		}
		if (weighs_more(lightest, kept))
			lightest = kept;
	}
	*lightest = vote;
}

static void close_interval(struct suspect *suspect, struct interval *interval)
{
	suspect_vote(suspect, (struct vote){interval->longest.name, interval->caused,
					    (uint64_t)interval->longest.dur});
	interval->longest.name = NULL;
}

void suspect_add_interval(struct suspect *suspect, const struct interval *interval)
{
	struct interval *place = &suspect->intervals[suspect->interval_count++ % SUSPECT_INTERVALS];

	close_interval(suspect, place);
	*place = *interval;
}

void suspect_arrived(struct suspect *suspect, int64_t ts)
{
	struct interval interval = {.since = latest_arrival(suspect), .until = ts};

	/* Non-blocking collectives can end in another order than they began. */
	if (ts <= interval.since)
		return;
	for (size_t i = 0; i < SUSPECT_LOOSE_KERNELS; i++) {
		struct kernel_run *run = &suspect->loose[i];

		if (!run->name || run->ts > ts)
			continue;
		if (is_longer(run, &interval.longest))
			interval.longest = *run;
		run->name = NULL;
	}
	suspect->loose_bar = 0;
	suspect_add_interval(suspect, &interval);
}

void suspect_was_last(struct suspect *suspect, int64_t ts, uint64_t caused)
{
	struct interval *interval = interval_holding(suspect, ts);

	suspect->times_last = add_capped(suspect->times_last, 1);
	suspect->caused = add_capped(suspect->caused, caused);
	if (interval)
		interval->caused = add_capped(interval->caused, caused);
}

const struct name *suspect_close(struct suspect *suspect)
{
	const struct vote *best = &suspect->votes[0];

	for (uint64_t number = suspect_first_interval(suspect); number < suspect->interval_count;
	     number++)
		close_interval(suspect, &suspect->intervals[number % SUSPECT_INTERVALS]);
	for (size_t i = 1; i < SUSPECT_VOTES; i++)
		if (weighs_more(&suspect->votes[i], best))
			best = &suspect->votes[i];
	return best->name;
}
