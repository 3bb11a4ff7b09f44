/* Which track each event goes on. A track is described when it is first needed. */
#pragma once

#include "lib/export/perfetto/packets.h"
#include "lib/timeline/timeline.h"

struct tracks {
	struct buffer *out;
	const struct timeline *timeline;
	uint64_t last_uuid;
	struct process_tracks *processes; /* by index */
	struct thread_tracks *threads;	  /* by index */
	struct map queues;
	struct map named;   /* the tracks of tracks_named, once described */
	struct map ids;	    /* the pids and tids given out */
	int32_t last_spare; /* of those that stand in for a repeated one */
};

void tracks_open(struct tracks *tracks, const struct timeline *timeline, struct buffer *out);

/* Ends the slices that are still open. */
void tracks_close(struct tracks *tracks);

/* Each returns a track's uuid. */
uint64_t tracks_thread(struct tracks *tracks, const struct timeline_thread *thread);
uint64_t tracks_named(struct tracks *tracks, enum track_kind kind,
		      const struct timeline_process *process, const struct name *name);

/*
 * Finds a track on which a span, the latest to begin, crosses no other. The caller writes its
 * begin at once; its end is written here, in time.
 */
uint64_t tracks_place_span(struct tracks *tracks, const struct event *span,
			   const struct timeline_thread *thread);
