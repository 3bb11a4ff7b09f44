#include "lib/archive/clock_track.h"

#include <math.h>
#include <sys/param.h>

#define MOST_SAMPLES 512

/* Keeps `wanted` if it fits, since a new shift moves a thread's blocks against each other. */
static void choose_shift(struct clock_sample *sample, int64_t wanted)
{
	const bool fits = wanted >= sample->low_ns && wanted <= sample->high_ns;

	sample->shift_ns = fits ? wanted : (sample->low_ns + sample->high_ns) / 2;
}

/* A slow round trip gives wide bounds. A neighbour's, plus the drift since, may be narrower. */
static void tighten(struct clock_sample *sample, const struct clock_sample *neighbour)
{
	const double apart = (double)llabs(sample->at_ns - neighbour->at_ns);
	const int64_t drift = (int64_t)ceil(apart * CLOCK_MOST_DRIFT);
	const int64_t low = MAX(sample->low_ns, neighbour->low_ns - drift);
	const int64_t high = MIN(sample->high_ns, neighbour->high_ns + drift);

	if (low > high)
		return;
	sample->low_ns = low;
	sample->high_ns = high;
}

void clock_track_add(struct clock_track *track, struct clock_sample sample)
{
	choose_shift(&sample, INT64_MIN);
	if (track->count) {
		struct clock_sample *last = &track->samples[track->count - 1];

		if (sample.at_ns <= last->at_ns)
			return;
		tighten(&sample, last);
		tighten(last, &sample);
		choose_shift(&sample, last->shift_ns);
		if (last->shift_ns < last->low_ns || last->shift_ns > last->high_ns)
			choose_shift(last, sample.shift_ns);
	}
	/* The older samples' events have most likely been fetched. */
	if (track->count >= MOST_SAMPLES)
		track->count = array_thin(track->samples, track->count, sizeof(sample));
	*ARRAY_PUSH(track->samples, track->count) = sample;
}

static int64_t part_way(int64_t from, int64_t to, double share)
{
	return from + llround((double)(to - from) * share);
}

static struct clock_sample interpolate(const struct clock_sample *before, int64_t at_ns)
{
	const struct clock_sample *after = before + 1;
	const double share =
		(double)(at_ns - before->at_ns) / (double)(after->at_ns - before->at_ns);

	return (struct clock_sample){at_ns, part_way(before->low_ns, after->low_ns, share),
				     part_way(before->high_ns, after->high_ns, share),
				     part_way(before->shift_ns, after->shift_ns, share)};
}

static double limit_drift(double drift)
{
	return fmin(fmax(drift, -1), 1);
}

/* Goes on from an end of the track, at any rate of drift that the whole track allows. */
static struct clock_sample extrapolate(const struct clock_track *track,
				       const struct clock_sample *end, int64_t at_ns)
{
	const struct clock_sample *first = track->samples, *last = first + track->count - 1;
	const double span = (double)(last->at_ns - first->at_ns);
	const double distance = (double)(at_ns - end->at_ns);
	double least = -CLOCK_MOST_DRIFT, most = CLOCK_MOST_DRIFT;

	if (span > 0) {
		const double low = limit_drift((double)(last->low_ns - first->high_ns) / span);
		const double high = limit_drift((double)(last->high_ns - first->low_ns) / span);
		const bool is_usual = low <= most && high >= least;

		least = is_usual ? fmax(low, least) : low;
		most = is_usual ? fmin(high, most) : high;
	}

	const double likely = least <= 0 && most >= 0 ? 0 : (least + most) / 2;

	return (struct clock_sample){
		at_ns, end->low_ns + (int64_t)floor(fmin(least * distance, most * distance)),
		end->high_ns + (int64_t)ceil(fmax(least * distance, most * distance)),
		end->shift_ns + llround(likely * distance)};
}

static struct clock_sample sample_at(const struct clock_track *track, int64_t at_ns)
{
	const struct clock_sample *sample = &track->samples[track->count - 1];

	if (at_ns >= sample->at_ns)
		return extrapolate(track, sample, at_ns);
	if (at_ns <= track->samples->at_ns)
		return extrapolate(track, track->samples, at_ns);
	while (sample->at_ns > at_ns)
		sample--;
	return interpolate(sample, at_ns);
}

struct clock_estimate clock_track_estimate(const struct clock_track *track, int64_t first_ns,
					   int64_t last_ns)
{
	/* Most of a block is near its end: only a long span starts much earlier. */
	const struct clock_sample first = sample_at(track, clock_clamp(first_ns));
	const struct clock_sample last = sample_at(track, clock_clamp(last_ns));
	const int64_t below = last.shift_ns - MIN(first.low_ns, last.low_ns);
	const int64_t above = MAX(first.high_ns, last.high_ns) - last.shift_ns;

	return (struct clock_estimate){clock_clamp(last.shift_ns), clock_clamp(MAX(below, above))};
}

void put_clock_sample(struct buffer *out, const struct clock_sample *sample)
{
	put_signed(out, sample->at_ns);
	put_signed(out, sample->low_ns);
	put_signed(out, sample->high_ns);
	put_signed(out, sample->shift_ns);
}

struct clock_sample get_clock_sample(struct reader *in)
{
	struct clock_sample sample;

	sample.at_ns = get_clock_time(in);
	sample.low_ns = get_clock_time(in);
	sample.high_ns = get_between(in, sample.low_ns, CLOCK_LIMIT);
	sample.shift_ns = get_clock_time(in);
	return sample;
}

void put_clock_track(struct buffer *out, const struct clock_track *track)
{
	put_number(out, track->count);
	for (size_t i = 0; i < track->count; i++)
		put_clock_sample(out, &track->samples[i]);
}

void get_clock_track(struct reader *in, struct clock_track *track)
{
	for (uint64_t left = get_below(in, MOST_SAMPLES + 1); left && !in->failed; left--) {
		const struct clock_sample sample = get_clock_sample(in);

		if (track->count && sample.at_ns <= track->samples[track->count - 1].at_ns)
			reader_fail(in);
		else
			*ARRAY_PUSH(track->samples, track->count) = sample;
	}
}
