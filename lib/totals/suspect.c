#include "lib/totals/suspect.h"

#include <stddef.h>

static struct step *step_holding(struct suspect *suspect, int64_t ts)
{
	for (uint64_t number = suspect->step_count; number-- > suspect_first_step(suspect);) {
		struct step *step = &suspect->steps[number % SUSPECT_STEPS];

		if (ts > step->since)
			return ts <= step->until ? step : NULL;
	}
	return NULL;
}

static int64_t latest_arrival(const struct suspect *suspect)
{
	if (!suspect->step_count)
		return -EVENT_TIME_LIMIT;
	return suspect->steps[(suspect->step_count - 1) % SUSPECT_STEPS].until;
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
		struct step *step = step_holding(suspect, run.ts);

		place = step ? &step->longest : NULL;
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

static void close_step(struct suspect *suspect, struct step *step)
{
	suspect_vote(suspect,
		     (struct vote){step->longest.name, step->caused, (uint64_t)step->longest.dur});
	step->longest.name = NULL;
}

void suspect_add_step(struct suspect *suspect, const struct step *step)
{
	struct step *place = &suspect->steps[suspect->step_count++ % SUSPECT_STEPS];

	close_step(suspect, place);
	*place = *step;
}

void suspect_arrived(struct suspect *suspect, int64_t ts)
{
	struct step step = {.since = latest_arrival(suspect), .until = ts};

	/* Non-blocking collectives can end in another order than they began. */
	if (ts <= step.since)
		return;
	for (size_t i = 0; i < SUSPECT_LOOSE_KERNELS; i++) {
		struct kernel_run *run = &suspect->loose[i];

		if (!run->name || run->ts > ts)
			continue;
		if (is_longer(run, &step.longest))
			step.longest = *run;
		run->name = NULL;
	}
	suspect->loose_bar = 0;
	suspect_add_step(suspect, &step);
}

void suspect_was_last(struct suspect *suspect, int64_t ts, uint64_t caused)
{
	struct step *step = step_holding(suspect, ts);

	suspect->times_last = add_capped(suspect->times_last, 1);
	suspect->caused = add_capped(suspect->caused, caused);
	if (step)
		step->caused = add_capped(step->caused, caused);
}

const struct name *suspect_close(struct suspect *suspect)
{
	const struct vote *best = &suspect->votes[0];

	for (uint64_t number = suspect_first_step(suspect); number < suspect->step_count; number++)
		close_step(suspect, &suspect->steps[number % SUSPECT_STEPS]);
	for (size_t i = 1; i < SUSPECT_VOTES; i++)
		if (weighs_more(&suspect->votes[i], best))
			best = &suspect->votes[i];
	return best->name;
}
