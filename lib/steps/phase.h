/*
 * An unbroken run of steps that one marker ends, in bounded memory: it keeps the ends of the latest
 * steps, and of evenly spaced ones before. Those between are found again in the store.
 */
#pragma once

#include "lib/steps/marker.h"

struct step_end {
	uint64_t step;
	int64_t ns;
};

/* Its times are those of the node that recorded it. */
struct phase {
	struct marker marker;
	uint64_t process_key, job;
	bool only_sends;
	int64_t shift_ns; /* onto the session's timeline */
	uint64_t first_step;
	int64_t start_ns;
	struct step_end *ends; /* in order; those of its first and last step are among them */
	size_t count;
	uint64_t spacing; /* a power of two */
};

/* The number after its last step's. */
static inline uint64_t phase_end_step(const struct phase *phase)
{
	return phase->count ? phase->ends[phase->count - 1].step + 1 : phase->first_step;
}

static inline int64_t phase_end_ns(const struct phase *phase)
{
	return phase->count ? phase->ends[phase->count - 1].ns : phase->start_ns;
}

static inline uint64_t phase_steps(const struct phase *phase)
{
	return phase_end_step(phase) - phase->first_step;
}

static inline int64_t phase_length_ns(const struct phase *phase)
{
	return phase_end_ns(phase) - phase->start_ns;
}

/* 0 if it has no steps. */
static inline int64_t phase_mean_ns(const struct phase *phase)
{
	return phase->count ? phase_length_ns(phase) / (int64_t)phase_steps(phase) : 0;
}

/* Adds a step, which ends after the one before. It then holds at most `most` ends, from 16. */
void phase_add(struct phase *phase, int64_t end_ns, size_t most);

/* Leaves at most three quarters of `most` ends. */
void phase_thin(struct phase *phase, size_t most);

/* The mean of about the latest `steps`, or 0. */
int64_t phase_recent_ns(const struct phase *phase, size_t steps);

void phase_put(struct buffer *out, const struct phase *phase);

/* Bad bytes set in->failed. The caller frees `ends` either way. */
struct phase phase_get(struct reader *in);
