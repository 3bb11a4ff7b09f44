#include "lib/reports/gist.h"

#include "lib/reports/analysed.h"
#include "lib/reports/locate.h"

#define GIST_EVENTS 300000

uint64_t gist_most_events(size_t node_count)
{
	(void)node_count;
	return GIST_EVENTS;
}

static struct rank_set culprits_of(const struct verdict *verdict)
{
	struct rank_set set = {0};

	for (size_t i = 0; verdict->kind == VERDICT_RANKS && i < verdict->culprit_count; i++) {
		const int32_t rank = verdict->culprits[i];

		if (!set.count || set.ranges[set.count - 1].last + 1 != rank) {
			if (set.count == RANK_SET_RANGES)
				break;
			set.ranges[set.count++].first = rank;
		}
		set.ranges[set.count - 1].last = rank;
	}
	return set;
}

static int describe(struct analysis *analysis, struct buffer *out)
{
	struct gist gist = {0};
	struct verdict verdict;
	const int error = analysis_verdict(analysis, &verdict)
				  ?: analysis_efficiency(analysis, &gist.efficiency);

	if (error)
		return error;
	gist.culprits = culprits_of(&verdict);
	buffer_append(out, &gist, sizeof(gist));
	return analysis_render_why(analysis, out);
}

int report_gist(struct task *task, const struct window *window, struct buffer *out,
		struct failure *why)
{
	struct window latest = *window;
	struct analysed analysed = {0};
	const int error = window_narrow(task, &latest, GIST_EVENTS)
				  ?: analysed_open(&analysed, task, &latest)
				  ?: describe(analysed.analysis, out);

	(void)why;
	buffer_putc(out, '\0');
	analysed_close(&analysed);
	return error;
}

void render_gist(const struct view *view, struct buffer *out)
{
	buffer_puts(out, view->gist ? (const char *)(view->gist + 1)
				    : "unknown: there is no quick answer now; `why` has one\n");
}
