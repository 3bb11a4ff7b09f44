/* What a format must provide, and what all formats share. */
#pragma once

#include "lib/abi/hash.h"
#include "lib/export/briefing.h"
#include "lib/reports/analysed.h"
#include "lib/timeline/timeline.h"

/* One export, which its formats share. Only the timeline's times may be shifted from `ts`. */
struct exporting {
	struct task *task;    /* it has totals, which without a briefing are empty */
	struct window window; /* by its times, and without `last_ns` */
	struct timeline *timeline;
	const struct briefing *briefing;

	bool is_analysed;
	int analysis_error;
	struct analysed analysed;
	struct task analysing; /* a copy, so that the memory that it counts goes with it */
};

/* The window's steps and analysis, over all ranks, made when first asked. Returns 0 or -errno. */
int exporting_analysed(struct exporting *exporting, const struct analysed **analysed);
void exporting_drop_analysed(struct exporting *exporting);

struct export_writer {
	/* Makes its file or folder at `path`. Returns 0 or -errno, perhaps with details in `why`.
	 */
	int (*write)(struct exporting *exporting, const char *path, struct failure *why);
	unsigned effort;     /* its time, where choosing the events takes 1 */
	bool pairs_messages; /* so it needs the timeline's history */
	bool needs_no_timeline;
	bool is_briefed;	  /* it tells of steps, alerts or the analysis */
	const char *const *files; /* that its briefing must have, and then NULL; or NULL */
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
