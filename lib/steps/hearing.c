#include "lib/steps/hearing.h"

#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define MOST_HEARD 8192
#define ALWAYS_EXAMINED 32
/* A list that has news is examined after a second, and a second more for each so many events. */
#define HEARD_PER_SECOND 2048

bool heard_add(struct heard_list *list, enum marker_kind kind, const struct heard_event *event)
{
	const struct heard_event *last = list->count ? &list->events[list->count - 1] : NULL;

	if (last && last->sign == event->sign && last->tid == event->tid &&
	    is_same_occasion(kind, last->end_ns, event->ts, event->end_ns))
		return false;
	*ARRAY_PUSH(list->events, list->count) = *event;
	return list->count <= ALWAYS_EXAMINED || heard_is_full(list) ||
	       list->count >= list->examined + list->examined / 2 ||
	       event->end_ns - list->examined_ns >=
		       (int64_t)(1 + list->count / HEARD_PER_SECOND) * NS_PER_S;
}

bool heard_is_full(const struct heard_list *list)
{
	return list->count >= MOST_HEARD;
}

void heard_drop_older_half(struct heard_list *list)
{
	const size_t dropped = list->count / 2;

	list->examined = list->count -= dropped;
	list->period = (struct period){0};
	memmove(list->events, list->events + dropped, list->count * sizeof(*list->events));
}

static void heard_free(struct heard_list *list)
{
	free(list->events);
	*list = (struct heard_list){0};
}

const struct period *hearing_examine(struct hearing *hearing, bool has_start)
{
	const struct period *sparse = NULL;
	int64_t covered_ns = 0;

	for (enum marker_kind kind = MARKER_RANGE; kind < MARKER_KIND_COUNT; kind++) {
		struct heard_list *list = heard(hearing, kind);

		if (list->examined != list->count) {
			list->period = period_find(kind, list->events, list->count, has_start);
			list->examined = list->count;
			list->examined_ns = list->events[list->count - 1].end_ns;
		}
		covered_ns = MAX(covered_ns, list->period.covered_ns);
	}
	for (const struct heard_list *list = hearing->lists; list < hearing->lists + HEARD_KINDS;
	     list++) {
		if (!list->period.marker.kind || list->period.covered_ns < covered_ns / 2)
			continue;
		if (!list->period.is_sparse)
			return &list->period;
		sparse = &list->period;
	}
	return sparse;
}

void hearing_free(struct hearing *hearing)
{
	for (size_t i = 0; i < HEARD_KINDS; i++)
		heard_free(&hearing->lists[i]);
}
