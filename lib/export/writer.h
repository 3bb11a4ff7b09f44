/* What a format must provide, and what all formats share. */
#pragma once

#include "lib/abi/hash.h"
#include "lib/timeline/timeline.h"

struct export_writer {
	/* Makes its file or folder at `path`. Returns 0 or -errno, perhaps with details in `why`.
	 */
	int (*write)(struct timeline *timeline, const char *path, struct failure *why);
	unsigned effort;     /* its time, where choosing the events takes 1 */
	bool pairs_messages; /* so it needs the timeline's history */
};

/* As event_corr, but unique in the export: from 2^62 and below 2^63, or 0. */
static inline uint64_t event_launch_id(const struct event *event,
				       const struct timeline_thread *thread)
{
	const int64_t key[] = {event_corr(event), event->api, thread->process->index};

	return key[0] ? hash_quickly(key, sizeof(key), 0) >> 2 | UINT64_C(1) << 62 : 0;
}

static inline bool event_shows_field(const struct event *event, unsigned field)
{
	const struct field_schema *schema = &event_schemas[event->type].fields[field];
	const union field value = event->field[field];

	return !schema->optional ||
	       (schema->kind == FIELD_TEXT ? value.text->length : value.integer);
}

/* Such a message only borrows the span of its call, which may hold hundreds of them. */
static inline bool event_is_nested_message(const struct event *event)
{
	return event->flags & EVENT_NESTED &&
	       (event->type == EVENT_SEND || event->type == EVENT_RECV);
}
