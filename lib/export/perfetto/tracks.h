/* Perfetto's tracks. Each is described when it is first needed. */
#pragma once

#include "lib/base/readings.h"
#include "lib/export/perfetto/packets.h"
#include "lib/export/placing.h"
#include "lib/export/writer.h"

struct tracks {
	struct buffer *out;
	struct placing placing; /* it gives the uuids of the threads' and the spans' tracks */
	uint64_t last_uuid;
	struct process_track *processes; /* by index */
	uint64_t job;			 /* the uuid of the process that stands for all, or 0 */
	struct map named;		 /* the uuids that come from a name, once described */
	struct distinct_ids ids;
};

/* It must not be moved. */
void tracks_open(struct tracks *tracks, const struct timeline *timeline, struct buffer *out);

/* Ends the slices that are still open. */
void tracks_close(struct tracks *tracks);

/* Each returns a track's uuid. */
uint64_t tracks_named(struct tracks *tracks, const struct timeline_process *process,
		      const char *name);
uint64_t tracks_counter(struct tracks *tracks, const struct timeline_process *process,
			const struct reading *reading);
uint64_t tracks_of_job(struct tracks *tracks, const char *name); /* above all ranks */
