/* Puts spans on tracks where they nest, for the formats in which no two may cross. */
#pragma once

#include "lib/timeline/timeline.h"

/* Perfetto drops slices that are nested much deeper. */
#define PLACING_DEPTH_MAX 200

enum track_use {
	USE_THREAD,
	USE_CROSSING, /* for a thread's spans that do not nest */
	USE_SAMPLES,
	USE_QUEUE,
};

struct new_track {
	enum track_use use;
	const struct timeline_thread *thread;
	const char *
		name; /* but for USE_THREAD. Tracks that only take each other's overflow share it */
	int64_t device; /* for USE_QUEUE */
};

struct placing_sink {
	uint64_t (*open)(void *context, const struct new_track *track); /* never 0 */
	void (*end)(void *context, uint64_t track, int64_t ts); /* of its innermost open span */
	void *context;
};

struct placing {
	struct placing_sink sink;
	struct thread_tracks *threads; /* by index */
	size_t thread_count;
	struct map queues;
};

void placing_open(struct placing *placing, const struct timeline *timeline,
		  struct placing_sink sink);

/* Ends the spans that are still open. */
void placing_close(struct placing *placing);

/* The thread's own track. */
uint64_t placing_thread(struct placing *placing, const struct timeline_thread *thread);

/*
 * Finds a track on which a span, the latest to begin, crosses no other. The caller writes its
 * beginning at once; the sink gets its end, before any later beginning on that track.
 */
uint64_t placing_span(struct placing *placing, const struct event *span,
		      const struct timeline_thread *thread);
