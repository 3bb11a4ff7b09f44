/*
 * Steps are watched at several scales, each with beats four times as long as the one before. The
 * finest sees every step grow slower at once, and coarser ones see through noise, and see a pause
 * that comes only now and then. A scale's beats are compared with its own median and spread. A run
 * of slow beats must also last far longer than any that has come and gone in this job.
 */
#include "lib/steps/slowdown.h"

#include <math.h>
#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define SCALES 8
#define BEATS_IN_A_COARSER 4
#define SHORTEST_BEAT_NS (10 * NS_PER_MS)
#define HISTORY 128
#define LEAST_HISTORY 8
#define BEATS_TO_SHOW 4
#define BEATS_TO_GET_USED 64 /* to a change that is too small to tell of */
#define MOST_CREDIT 6

/* A beat is slow above both of the first two. Most of a run must pass the third, short of 10%. */
#define SLOW_SHARE 0.045
#define SLOW_DEVIATIONS 2
#define CHANGE_SHARE 0.075
/* A job is noisy above this spread, or if one beat in so many is far off. */
#define QUIET_DEVIATION 0.035
#define BEATS_TO_AN_OUTLIER 8
#define CLEAR_SHARE_IN_NOISE 0.75

/* How long a run must last; see patience_ns. */
#define QUIET_STEPS 12
#define QUIET_NS NS_PER_S
#define NOISY_NS (20 * NS_PER_S)
#define NOISY_BUT_CLEAR_NS (8 * NS_PER_S)
#define COARSE_BEATS 6
#define BLIP_FACTOR 3
#define LONGEST_BLIP_NS (20 * NS_PER_S)
#define CUT_SHORT_NS (200 * NS_PER_MS)
/* After so many slowdowns have come and gone, they count as the job's habit. */
#define EPISODES_TO_TELL 2

/* Beats that are mostly unlike those before: slow, or during a slowdown, usual. */
struct run {
	int credit; /* up by one for such a beat, down by two for another; at 0 it is over */
	unsigned beats, large;
	struct step_end before, shown, latest;
};

struct scale {
	struct step_end beat_start;
	unsigned parts; /* finer beats in the present one */
	double history[HISTORY];
	size_t count;
	size_t measured; /* the count when the next three were */
	double usual_ns, deviation;
	bool has_outliers;
	struct run run;
};

struct slowdown {
	struct scale scales[SCALES];
	struct scale *slow_at; /* that found the slowdown that stands, or NULL */
	struct pace_change standing;
	int64_t longest_blip_ns;
	bool has_had_blip; /* at the finest scale, and unlike a slowdown, never told of */
	unsigned episodes;
};

static int compare_doubles(const void *left, const void *right)
{
	return ORDER(*(const double *)left, *(const double *)right);
}

static double median_of(double *values, size_t count)
{
	ARRAY_SORT(values, count, compare_doubles);
	return values[count / 2];
}

static void remember(struct scale *scale, double step_ns)
{
	double values[HISTORY];

	scale->history[scale->count++ % HISTORY] = step_ns;

	const size_t count = MIN(scale->count, HISTORY);

	if (count < LEAST_HISTORY || scale->count < scale->measured + count / 4)
		return;
	scale->measured = scale->count;
	memcpy(values, scale->history, count * sizeof(*values));
	scale->usual_ns = MAX(median_of(values, count), 1);
	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] / scale->usual_ns - 1);
	scale->deviation = 1.4826 * median_of(values, count); /* as of a normal distribution */
	scale->has_outliers = values[count - 1 - count / BEATS_TO_AN_OUTLIER] >
			      MAX(CHANGE_SHARE, 3 * scale->deviation);
}

static double slow_share(const struct scale *scale)
{
	return MAX(SLOW_SHARE, SLOW_DEVIATIONS * scale->deviation);
}

static double mean_step_ns(struct step_end from, struct step_end to)
{
	return (double)(to.ns - from.ns) / (double)(to.step - from.step);
}

static int64_t length_ns(const struct run *run)
{
	return run->latest.ns - run->before.ns;
}

static bool is_noisy(const struct slowdown *slowdown)
{
	return slowdown->scales->deviation > QUIET_DEVIATION || slowdown->scales->has_outliers ||
	       slowdown->has_had_blip;
}

/* A scheduler's hiccup can slow any job for a moment, and one that is noisy for much longer. */
static int64_t patience_ns(const struct slowdown *slowdown, double excess)
{
	const struct scale *finest = slowdown->scales;

	if (is_noisy(slowdown))
		return excess > CLEAR_SHARE_IN_NOISE ? NOISY_BUT_CLEAR_NS : NOISY_NS;
	return finest->usual_ns < SHORTEST_BEAT_NS
		       ? QUIET_NS
		       : (int64_t)MIN(QUIET_STEPS * finest->usual_ns, QUIET_NS);
}

static bool is_change(const struct run *run)
{
	return run->beats >= BEATS_TO_SHOW && 2 * run->large > run->beats;
}

static void extend(struct run *run, struct step_end start, struct step_end end, bool is_large)
{
	if (!run->credit)
		*run = (struct run){.before = start};
	run->credit = MIN(run->credit + 1, MOST_CREDIT);
	run->large += is_large;
	run->latest = end;
	if (++run->beats <= BEATS_TO_SHOW)
		run->shown = end;
}

/* Returns whether that has ended it. */
static bool weaken(struct run *run)
{
	const bool was_under_way = run->credit;

	run->credit = MAX(run->credit - 2, 0);
	return was_under_way && !run->credit;
}

static void note_blip(struct slowdown *slowdown, const struct scale *scale)
{
	slowdown->longest_blip_ns = MAX(slowdown->longest_blip_ns, length_ns(&scale->run));
	slowdown->has_had_blip |= scale == slowdown->scales;
}

static void declare(struct slowdown *slowdown, struct scale *scale, struct pace_change *change)
{
	const struct run *run = &scale->run;

	*change = (struct pace_change){slowdown->slow_at != NULL,
				       run->before,
				       run->shown,
				       run->latest,
				       scale->usual_ns,
				       mean_step_ns(run->before, run->latest)};
	if (change->is_recovery && ++slowdown->episodes >= EPISODES_TO_TELL)
		slowdown->longest_blip_ns = MAX(slowdown->longest_blip_ns,
						run->before.ns - slowdown->standing.before.ns);
	slowdown->standing = *change;
	slowdown->slow_at = change->is_recovery ? NULL : scale;
	slowdown_skip_to(slowdown, run->latest);
}

/* These two return whether the scale's run is now proved. */
static bool watch_for_slowdown(struct slowdown *slowdown, struct scale *scale, struct step_end end)
{
	const double step_ns = mean_step_ns(scale->beat_start, end);
	const double excess = scale->count < LEAST_HISTORY ? 0 : step_ns / scale->usual_ns - 1;
	const bool is_slow = excess > slow_share(scale);
	struct run *run = &scale->run;

	if (is_slow)
		extend(run, scale->beat_start, end, excess > CHANGE_SHARE);
	else if (weaken(run) && is_change(run))
		note_blip(slowdown, scale);
	if (run->credit && run->beats >= BEATS_TO_GET_USED && !is_change(run))
		scale->count = scale->measured = (size_t)(run->credit = 0);
	if (!run->credit || run->beats < BEATS_TO_SHOW / 2)
		remember(scale, step_ns);
	if (!is_slow || !run->credit || !is_change(run) ||
	    (scale > slowdown->scales && run->beats < COARSE_BEATS))
		return false;
	return length_ns(run) >=
	       MAX(patience_ns(slowdown, mean_step_ns(run->before, end) / scale->usual_ns - 1),
		   BLIP_FACTOR * MIN(slowdown->longest_blip_ns, LONGEST_BLIP_NS));
}

static bool watch_for_recovery(const struct slowdown *slowdown, struct scale *scale,
			       struct step_end end)
{
	const double excess = mean_step_ns(scale->beat_start, end) / scale->usual_ns - 1;
	const double slow_excess = slowdown->standing.now_ns / scale->usual_ns - 1;
	struct run *run = &scale->run;

	if (excess >= MIN(MAX(slow_share(scale), slow_excess / 10), slow_excess / 2)) {
		weaken(run);
		return false;
	}
	extend(run, scale->beat_start, end, true);
	return is_change(run) && length_ns(run) >= patience_ns(slowdown, slow_excess);
}

bool slowdown_add(struct slowdown *slowdown, struct step_end end, struct pace_change *change)
{
	struct scale *scale = slowdown->scales;

	if (end.ns - scale->beat_start.ns < SHORTEST_BEAT_NS || end.step <= scale->beat_start.step)
		return false;
	do {
		if (slowdown->slow_at
			    ? scale == slowdown->slow_at && watch_for_recovery(slowdown, scale, end)
			    : watch_for_slowdown(slowdown, scale, end)) {
			declare(slowdown, scale, change);
			return true;
		}
		scale->beat_start = end;
		scale->parts = 0;
	} while (++scale < slowdown->scales + SCALES && ++scale->parts == BEATS_IN_A_COARSER);
	return false;
}

bool slowdown_conclude(struct slowdown *slowdown, struct pace_change *change)
{
	struct scale *scale = slowdown->slow_at ?: slowdown->scales;
	const struct run *run = &scale->run;
	/* Its end cannot be waited for, but a change far beyond the noise needs less time. */
	const double clear_share =
		MAX(is_noisy(slowdown) ? CLEAR_SHARE_IN_NOISE : CHANGE_SHARE, slow_share(scale));
	const bool is_clear =
		slowdown->slow_at || (run->beats && mean_step_ns(run->before, run->latest) >
							    scale->usual_ns * (1 + clear_share));

	if (run->credit < BEATS_TO_SHOW || !is_change(run) || !is_clear ||
	    run->beats < 2 * BEATS_TO_SHOW ||
	    length_ns(run) < MAX(CUT_SHORT_NS, MIN(slowdown->longest_blip_ns, LONGEST_BLIP_NS)))
		return false;
	declare(slowdown, scale, change);
	return true;
}

void slowdown_skip_to(struct slowdown *slowdown, struct step_end end)
{
	for (struct scale *scale = slowdown->scales; scale < slowdown->scales + SCALES; scale++) {
		scale->beat_start = end;
		scale->parts = 0;
		scale->run = (struct run){0};
	}
}

struct slowdown *slowdown_new(struct step_end start)
{
	struct slowdown *slowdown = must_calloc(1, sizeof(*slowdown));

	slowdown_skip_to(slowdown, start);
	return slowdown;
}

void slowdown_free(struct slowdown *slowdown)
{
	free(slowdown);
}
