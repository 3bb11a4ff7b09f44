/* The few packets of Perfetto's protobuf format that a trace of track events needs. */
#pragma once

#include "lib/abi/event.h"
#include "lib/base/buffer.h"

enum track_kind {
	TRACK_PLAIN,
	TRACK_PROCESS,
	TRACK_THREAD,
	TRACK_COUNTER,
	TRACK_ROOT, /* it says that processes go by their `place` */
};

struct track_description {
	enum track_kind kind;
	uint64_t uuid;
	uint64_t parent; /* of a plain or counter track */
	const char *name;
	const char *unit; /* a counter's, or "" */
	int32_t pid, tid;
	uint32_t place; /* a process's, from the top */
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

/* Arguments' names by iid; the schema's fields follow. */
enum argument {
	NAMED_NOTHING,
	NAMED_API,
	NAMED_NESTED,
	NAMED_UNFINISHED,
	NAMED_SITE,
	NAMED_FUNCTION,
	NAMED_RANK,
	NAMED_RANKS,
	NAMED_KIND,
	NAMED_TEXT,
	NAMED_STEP,
	NAMED_WAIT,
	NAMED_SLOWEST,
	NAMED_FIELDS
};

enum finding_kind {
	FINDING_STEP,
	FINDING_PATH,
	FINDING_ALERT,
};

/* An argument. With `text`, it is left out if that is empty. */
struct detail {
	enum argument name;
	const char *text;
	int64_t number;
};

/* A begin or an instant that is no event's. */
struct finding {
	enum track_event_type type;
	enum finding_kind kind;
	uint32_t name; /* the index of one already given to packet_name */
	int64_t ts;
	uint64_t track;
	struct detail details[3];
};

/* The trace's first packet. It interns the categories and the arguments' names. */
void packet_preamble(struct buffer *out);
void packet_name(struct buffer *out, const struct name *name);
void packet_track(struct buffer *out, const struct track_description *track);

/* A begin or an instant. */
void packet_event(struct buffer *out, const struct track_event *event);
void packet_finding(struct buffer *out, const struct finding *finding);
void packet_end(struct buffer *out, uint64_t track, int64_t ts);
void packet_counter(struct buffer *out, uint64_t track, int64_t ts, double value);
