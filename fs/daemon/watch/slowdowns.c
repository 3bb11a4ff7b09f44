#include "fs/daemon/watch/slowdowns.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "fs/daemon/cluster/excerpt/excerpt.h"
#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/settings.h"
#include "lib/reports/analysed.h"
#include "lib/steps/slowdown.h"
#include "lib/text/units.h"

/* A new daemon goes over the steps again. What lies this far back, the old one has told of. */
#define NEWS_NS (5 * NS_PER_S)

struct watching {
	struct slowdown *slowdown;
	struct phase phase; /* as at the last look, without its ends */
	int64_t first_end_ns;
	uint64_t next_step;
};

static int64_t on_timeline(const struct phase *phase, struct step_end end)
{
	return end.ns + phase->shift_ns;
}

static struct alert alert_for(const struct look *look, const struct phase *phase,
			      const struct pace_change *change)
{
	const int64_t shown_ns = on_timeline(phase, change->shown);
	struct alert alert = {change->is_recovery ? ALERT_RECOVERED : ALERT_SLOWDOWN,
			      .job = phase->job,
			      .age_ns = MAX(ts_now(&look->session->epoch) - shown_ns, 0)};

	for (size_t i = 0; i < look->job_count; i++)
		alert.is_local |=
			look->jobs[i].id == phase->job && !look->jobs[i].is_whole && !look->is_head;
	return alert;
}

static void raise_slowdown(const struct look *look, const struct phase *phase,
			   const struct pace_change *change, const struct verdict *verdict)
{
	const char *session = look->session->name;
	const uint64_t first = change->before.step + 1, count = change->latest.step - first + 1;
	const bool has_ranks = verdict->kind == VERDICT_RANKS;
	struct alert alert = alert_for(look, phase, change);
	SCOPED_BUFFER text = {0};

	buffer_printf(&text,
		      "From step %" PRIu64 " on a step takes %s, %.0f%% more than the %s before. ",
		      first, readable_duration(change->now_ns).text,
		      100 * (change->now_ns / change->usual_ns - 1),
		      readable_duration(change->usual_ns).text);
	if (verdict->kind > VERDICT_NONE && *verdict->cause)
		buffer_printf(&text, "First cause: %s. ", verdict->cause);
	buffer_printf(&text,
		      "`gputrace diff %s/step/%" PRIu64 "-%" PRIu64 " %s/step/%" PRIu64 "-%" PRIu64
		      "` shows what has changed.",
		      session, first - MIN(count, first - 1), first - 1, session, first,
		      change->latest.step);
	alert.key = alert_key("%" PRIu64 " %" PRIu64, phase->job, first);
	alert.ranks = has_ranks ? verdict->culprits : NULL;
	alert.rank_count = has_ranks ? verdict->culprit_count : 0;
	alert.site = verdict->kind > VERDICT_NONE ? verdict->site : NULL;
	alert.text = buffer_text(&text);
	alert.lasted_ns = change->shown.ns - change->before.ns;
	alerts_raise(look->session->alerts, &alert);
}

/* Without a cause it is still worth telling. */
static void explain_and_raise(const struct look *look, const struct phase *phase,
			      const struct pace_change *change)
{
	struct window window = {on_timeline(phase, change->before),
				.to_ns = on_timeline(phase, change->latest)};
	struct summary *totals = nodes_summary(look->session->nodes, TASK_PARTS);
	struct task task = *look->task;
	struct analysed analysed = {0};
	struct verdict verdict = {0};
	struct excerpt excerpt;
	struct failure why;

	task.totals = totals;

	const uint64_t most_events = analysis_most_events(nodes_facts(look->session->nodes).count);
	const int error = excerpt_open(&excerpt, look->session, &task, &window, most_events, &why)
				  ?: analysed_open(&analysed, &task, &window)
				  ?: analysis_verdict(analysed.analysis, &verdict);

	if (error != -ECANCELED)
		raise_slowdown(look, phase, change, error ? &(struct verdict){0} : &verdict);
	analysed_close(&analysed);
	excerpt_close(&excerpt);
	summary_free(totals);
}

static void tell(const struct look *look, const struct phase *phase,
		 const struct pace_change *change)
{
	const uint64_t standing =
		alerts_standing(look->session->alerts, ALERT_SLOWDOWN, phase->job);

	if (!change->is_recovery && !standing)
		explain_and_raise(look, phase, change);
	if (!change->is_recovery || !standing)
		return;

	struct alert alert = alert_for(look, phase, change);
	SCOPED char *text =
		must_format("From step %" PRIu64 " on a step takes %s again.",
			    change->before.step + 1, readable_duration(change->now_ns).text);

	alert.key = standing;
	alert.text = text;
	alerts_raise(look->session->alerts, &alert);
}

static bool has_same_steps(const struct phase *a, const struct phase *b)
{
	return a->process_key == b->process_key && a->marker.kind == b->marker.kind &&
	       a->marker.sign == b->marker.sign && a->marker.stride == b->marker.stride &&
	       !strcmp(a->marker.name, b->marker.name);
}

/* A phase's first step is left out: it warms up, or began before the recording. Returns if anew. */
static bool turn_to(struct watching *watching, const struct phase *phase)
{
	const bool is_alike = watching->slowdown && has_same_steps(&watching->phase, phase);
	const bool is_same = is_alike && phase->first_step == watching->phase.first_step &&
			     phase->ends->ns == watching->first_end_ns;
	const bool follows = is_alike && phase->first_step >= watching->next_step;

	if (follows) {
		slowdown_skip_to(watching->slowdown, *phase->ends);
	} else if (!is_same) {
		slowdown_free(watching->slowdown);
		watching->slowdown = slowdown_new(*phase->ends);
	}
	if (!is_same)
		watching->next_step = phase->first_step + 1;
	watching->phase = *phase;
	watching->phase.ends = NULL;
	watching->first_end_ns = phase->ends->ns;
	return !is_same && !follows;
}

static bool is_over(const struct look *look, const struct phase *phase)
{
	bool has_ended = settings_values(look->session->settings)->state != SESSION_RECORDING;

	for (size_t i = 0; i < look->job_count; i++)
		has_ended |= look->jobs[i].id == phase->job && look->jobs[i].has_ended;
	return has_ended;
}

static void follow(struct watching *watching, const struct look *look, const struct phase *phase)
{
	const bool is_anew = turn_to(watching, phase);
	SCOPED struct pace_change *changes = NULL;
	struct pace_change change;
	size_t count = 0;

	for (const struct step_end *end = phase->ends; end < phase->ends + phase->count; end++)
		if (end->step >= watching->next_step &&
		    slowdown_add(watching->slowdown, *end, &change))
			*ARRAY_PUSH(changes, count) = change;
	watching->next_step = phase_end_step(phase);
	if (is_over(look, phase) && slowdown_conclude(watching->slowdown, &change))
		*ARRAY_PUSH(changes, count) = change;
	for (size_t i = 0; i < count; i++)
		if (!is_anew || i + 1 == count ||
		    changes[i].latest.ns > phase_end_ns(phase) - NEWS_NS)
			tell(look, phase, &changes[i]);
}

/* A head that has the leading rank itself need not ask the others. */
static struct summary *steps_now(const struct look *look)
{
	struct summary *own = summary_new();

	collector_merge_totals(look->session->collector, PART_STEPS, own);

	const struct pacer *pacer = pace_leader(&own->pace);

	if (!look->is_head || (pacer && !pacer->rank && !pacer->phases->only_sends))
		return own;
	summary_free(own);
	return nodes_summary(look->session->nodes, PART_STEPS);
}

static int look_at_steps(void **state, const struct look *look)
{
	if (look->is_member)
		return 0;

	struct summary *totals = steps_now(look);
	const struct phase *phase = pacer_last_phase(pace_leader(&totals->pace));
	bool is_watched = false;

	for (size_t i = 0; phase && i < look->job_count; i++)
		is_watched |= look->jobs[i].id == phase->job;
	if (is_watched) {
		*state = *state ?: must_calloc(1, sizeof(struct watching));
		follow(*state, look, phase);
	}
	summary_free(totals);
	return 0;
}

static void free_watching(void *state)
{
	slowdown_free(((struct watching *)state)->slowdown);
	free(state);
}

const struct check slowdowns_check = {"slowdowns", .look = look_at_steps, free_watching};
