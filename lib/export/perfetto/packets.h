/* The few packets of Perfetto's protobuf format that a trace of track events needs. */
#pragma once

#include "lib/abi/event.h"
#include "lib/base/buffer.h"

enum track_kind {
	TRACK_PLAIN,
	TRACK_PROCESS,
	TRACK_THREAD,
	TRACK_COUNTER
};

struct track_description {
	enum track_kind kind;
	uint64_t uuid;
	uint64_t parent; /* of a plain or counter track */
	const char *name;
	int32_t pid, tid;
};

/* The values of TrackEvent.Type. */
enum track_event_type {
	TRACK_EVENT_BEGIN = 1,
	TRACK_EVENT_END,
	TRACK_EVENT_INSTANT,
	TRACK_EVENT_COUNTER
};

struct track_event {
	enum track_event_type type;
	int64_t ts;
	uint64_t track;
	const struct name *name;    /* already given to packet_name */
	const struct event *source; /* gives the category and the arguments; NULL for neither */
	uint64_t flow;		    /* or 0 */
	bool ends_flow;
};

/* The trace's first packet. It interns the categories and the arguments' names. */
void packet_preamble(struct buffer *out);
void packet_name(struct buffer *out, const struct name *name);
void packet_track(struct buffer *out, const struct track_description *track);

/* A begin or an instant. */
void packet_event(struct buffer *out, const struct track_event *event);
void packet_end(struct buffer *out, uint64_t track, int64_t ts);
void packet_counter(struct buffer *out, uint64_t track, int64_t ts, double value);
