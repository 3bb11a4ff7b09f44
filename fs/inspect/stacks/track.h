/*
 * One thread's samples. Time is cut into equal ticks, and each of a thread's ticks ends up in
 * exactly one run, if only as missed.
 *
 * Waking for every tick is most of what sampling costs. So a thread that has long been blocked, or
 * has long run without a break, is looked at only once for a batch of ticks: the first has then
 * stayed where it was, and the kernel has kept shots of the second. One that did otherwise has its
 * ticks counted as missed, and must be steady for longer before it is trusted again.
 */
#pragma once

#include "fs/inspect/stacks/subjects.h"

struct ticks {
	int64_t start_ns, period_ns; /* CLOCK_MONOTONIC */
	int64_t now, last;  /* the one that is being sampled, and the last that is wanted */
	struct buffer runs; /* those that have ended, for the next report */
};

/* Takes the present tick if the thread is due or `is_urged`. Returns the next at which it is due.
 */
int64_t track_sample(struct ticks *ticks, struct subject *subject, struct subject_thread *thread,
		     bool is_urged);

/* Takes the shot that its last look asked for, if that has come. */
void track_collect(struct subject *subject, struct subject_thread *thread);

/* Whether that must be done at once, since a shot holds too little of its stack. */
bool track_is_urgent(const struct subject_thread *thread);

/* Ends its present run, so that the next report has it. */
void track_flush(const struct subject *subject, const struct subject_thread *thread);
void track_forget(struct subject *subject, struct subject_thread *thread);
