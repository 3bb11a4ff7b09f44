/* What a format must provide, and what all formats share. */
#pragma once

#include "lib/abi/hash.h"
#include "lib/base/readings.h"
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

static inline bool exporting_shows_alert(const struct exporting *exporting,
					 const struct ledger_row *row)
{
	return !row->is_hidden && row->ts >= exporting->window.from_ns &&
	       row->ts <= exporting->window.to_ns;
}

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

/* These have their call's name, under which one call would look like several. */
static inline bool event_borrows_name(const struct event *event)
{
	return event_is_nested_message(event) || event->type == EVENT_REQUEST;
}

/* Of a site that is FILE:LINE, the line, with the length of FILE; of any other, 0. */
uint32_t site_line(const struct name *site, size_t *file_length);

/* Its name, after its device's if it has one. The caller frees it. */
char *reading_title(const struct reading *reading);

/* Readers take equal pids or tids for one process or thread, but hosts and containers repeat them.
 */
struct distinct_ids {
	struct map taken;
	int32_t last_spare;
};

/* The id itself, or if that is taken or none, a number above all real ones. */
int32_t distinct_id(struct distinct_ids *ids, int32_t id);
