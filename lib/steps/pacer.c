#include "lib/steps/pacer.h"

#include <stdio.h>
#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/store/name_pool.h"

/* Every node sends its phases to the head, which mostly takes rank 0's. */
#define MOST_ENDS_OF_RANK_0 4096
#define MOST_ENDS 1024
#define MOST_PAST_ENDS 256
/* A period has proved itself after both of these. Less than the second may be start-up. */
#define STEPS_TO_SETTLE 64
#define TIME_TO_SETTLE_NS NS_PER_S
/* A marker that stays away for this many steps may have gone, with the program's phase. */
#define STEPS_OVERDUE 8
#define LEAST_OVERDUE_NS (20 * NS_PER_MS)
/* Once both of these have passed, only an optimizer changes what a step is. */
#define STEPS_TO_BE_FINAL 4096
#define TIME_TO_BE_FINAL_NS (10 * NS_PER_S)
#define MOST_STEPS_IN_A_TALK 64
#define FREE_FAILURES 32
#define QUICK_STEPS 256

static struct phase *last_phase(const struct pacer *pacer)
{
	return pacer->phase_count ? &pacer->phases[pacer->phase_count - 1] : NULL;
}

/* The present process's last phase that is not in doubt, or NULL. */
static struct phase *settled_phase(const struct pacer *pacer)
{
	const size_t count = pacer->phase_count - pacer->is_tentative;

	return count && pacer->phases[count - 1].process_key == pacer->process_key
		       ? &pacer->phases[count - 1]
		       : NULL;
}

static int64_t overdue_ns(const struct pacer *pacer)
{
	const struct phase *phase = last_phase(pacer);

	if (pacer->marker.kind < MARKER_RANGE || !phase)
		return INT64_MAX;

	const int64_t step_ns = MIN(phase_mean_ns(phase), EVENT_TIME_LIMIT / STEPS_OVERDUE);

	return pacer->is_open ? phase_end_ns(phase) + MAX(STEPS_OVERDUE * step_ns, LEAST_OVERDUE_NS)
			      : INT64_MIN;
}

static void set_alarms(struct pacer *pacer)
{
	const int64_t wake_ns = pacer->is_searching ? pacer->deaf_until_ns : overdue_ns(pacer);

	for (enum marker_kind kind = MARKER_TALK; kind < MARKER_KIND_COUNT; kind++)
		pacer->wake_ns[kind] =
			pacer->pattern || pacer->outer_kinds >> kind & 1 ||
					(kind == pacer->marker.kind && !pacer->marker_name)
				? INT64_MIN
				: wake_ns;
	pacer->quick_steps = pacer->marker.kind > MARKER_RANGE && pacer->marker_name &&
					     pacer->is_open && !pacer->is_searching &&
					     !(pacer->outer_kinds >> MARKER_TALK & 1)
				     ? QUICK_STEPS
				     : 0;
	if (pacer->quick_steps)
		pacer->patience_ns = wake_ns - phase_end_ns(last_phase(pacer));
	pacer->wake_ns[MARKER_RANGE] = INT64_MIN;
	pacer->wake_ns[MARKER_NONE] = pacer->pattern ? INT64_MIN : INT64_MAX;
}

static void drop_last_phase(struct pacer *pacer)
{
	free(pacer->phases[--pacer->phase_count].ends);
	pacer->is_tentative = pacer->is_open = false;
}

static void open_phase(struct pacer *pacer, int64_t start_ns, bool only_sends)
{
	struct phase *before = last_phase(pacer);
	const uint64_t first_step = before ? phase_end_step(before) : 0;

	if (before && !before->count)
		drop_last_phase(pacer);
	else if (before && pacer->phase_count > 1)
		phase_thin(before - 1, MOST_PAST_ENDS);
	if (before && pacer->phase_count == MOST_PHASES) {
		free(pacer->phases->ends);
		memmove(pacer->phases, pacer->phases + 1,
			--pacer->phase_count * sizeof(*pacer->phases));
	}
	*ARRAY_PUSH(pacer->phases, pacer->phase_count) =
		(struct phase){pacer->marker,	pacer->process_key, pacer->job, only_sends,
			       pacer->shift_ns, first_step,	    start_ns,	.spacing = 1};
	pacer->is_open = true;
}

static void end_step(struct pacer *pacer, int64_t end_ns)
{
	if (!pacer->is_open) {
		open_phase(pacer, end_ns, pacer->phase_count && last_phase(pacer)->only_sends);
		return;
	}
	phase_add(last_phase(pacer), end_ns, pacer->rank ? MOST_ENDS : MOST_ENDS_OF_RANK_0);
	last_phase(pacer)->shift_ns = pacer->shift_ns;
}

static void take_marker(struct pacer *pacer, const struct marker *marker, int64_t end_ns)
{
	pacer->marker = *marker;
	pacer->marker_name = NULL;
	pacer->count = (struct marker_count){.end_ns = end_ns};
}

static void end_search(struct pacer *pacer)
{
	hearing_free(&pacer->search);
	pacer->is_searching = pacer->is_tentative = false;
}

static void stop_listening_outside(struct pacer *pacer)
{
	hearing_free(&pacer->outer);
	pacer->outer_kinds = 0;
}

/* Makes a phase of the period's steps among the events that it was found in. */
static void adopt(struct pacer *pacer, const struct period *period, struct hearing *hearing)
{
	const struct heard_list *list = heard(hearing, period->marker.kind);

	take_marker(pacer, &period->marker, period->first_end_ns);
	open_phase(pacer, period->start_ns, period->only_sends);
	if (period->first_end_ns > period->start_ns)
		end_step(pacer, period->first_end_ns);
	for (const struct heard_event *event = list->events; event < list->events + list->count;
	     event++)
		if (event->sign == pacer->marker.sign && event->tid == pacer->marker.tid &&
		    marker_count(&pacer->marker, &pacer->count, event->ts, event->end_ns))
			end_step(pacer, event->end_ns);
}

/* Ranges can always lie around the steps, and so can the kinds before the marker's. */
static void settle(struct pacer *pacer)
{
	stop_listening_outside(pacer);
	pacer->outer_kinds = 1U << MARKER_RANGE;
	if (pacer->marker.kind == MARKER_WORK)
		pacer->outer_kinds |= 1U << MARKER_TALK;
	for (enum marker_kind kind = MARKER_RANGE; kind < pacer->marker.kind; kind++) {
		*heard(&pacer->outer, kind) = *heard(&pacer->search, kind);
		*heard(&pacer->search, kind) = (struct heard_list){0};
	}
	if (pacer->marker.kind == MARKER_RANGE) {
		const struct heard_list *ranges = heard(&pacer->search, MARKER_RANGE);

		for (const struct heard_event *range = ranges->events;
		     range < ranges->events + ranges->count; range++)
			if ((range->end_ns - range->ts) / 2 > phase_mean_ns(last_phase(pacer)) &&
			    range->sign != pacer->marker.sign)
				heard_add(heard(&pacer->outer, MARKER_RANGE), MARKER_RANGE, range);
	}
	end_search(pacer);
}

/* After settled steps, a few calls that repeat are more likely the program's end than a phase. */
static bool may_follow(struct pacer *pacer, const struct period *period, bool is_full)
{
	const struct phase *before = settled_phase(pacer);

	if (!before)
		return true;

	const bool was_startup =
		phase_length_ns(before) < TIME_TO_SETTLE_NS &&
		(before == pacer->phases || before[-1].process_key != before->process_key);
	const int64_t least_ns = was_startup ? 2 * phase_length_ns(before) : TIME_TO_SETTLE_NS;

	if ((is_full ? pacer->heard_ns - phase_end_ns(before) : period->covered_ns) < least_ns)
		return false;
	if (was_startup && pacer->is_tentative)
		drop_last_phase(pacer);
	if (was_startup)
		drop_last_phase(pacer);
	return true;
}

/* Goes back to the settled marker, if there is one. */
static void withdraw(struct pacer *pacer)
{
	drop_last_phase(pacer);

	const struct phase *settled = settled_phase(pacer);

	take_marker(pacer, settled ? &settled->marker : &(struct marker){0},
		    settled ? phase_end_ns(settled) : INT64_MIN);
	pacer->is_open = settled != NULL;
}

static void examine(struct pacer *pacer, struct heard_list *full)
{
	const struct period *period = hearing_examine(&pacer->search, pacer->has_start);

	if (period && may_follow(pacer, period, full != NULL)) {
		if (pacer->is_tentative)
			drop_last_phase(pacer);
		adopt(pacer, period, &pacer->search);
		pacer->is_tentative = true;
	} else if (!period && pacer->is_tentative) {
		withdraw(pacer);
	}
	if (pacer->is_tentative &&
	    (full || (phase_steps(last_phase(pacer)) >= STEPS_TO_SETTLE &&
		      phase_length_ns(last_phase(pacer)) >= TIME_TO_SETTLE_NS))) {
		settle(pacer);
	} else if (full && ++pacer->failures > FREE_FAILURES) {
		hearing_free(&pacer->search);
		pacer->deaf_until_ns = pacer->heard_ns + NS_PER_S;
	} else if (full) {
		heard_drop_older_half(full);
	}
}

/* A step that is long may end only after what it repeats within has been taken for the steps. */
static void listen_outside(struct pacer *pacer, enum marker_kind kind,
			   const struct heard_event *event)
{
	const struct phase *phase = last_phase(pacer);
	struct heard_list *list = heard(&pacer->outer, kind);

	if (!phase || heard_is_full(list) ||
	    (phase_steps(phase) > STEPS_TO_BE_FINAL &&
	     phase_length_ns(phase) > TIME_TO_BE_FINAL_NS)) {
		stop_listening_outside(pacer);
		return;
	}
	if (pacer->marker.kind == MARKER_RANGE &&
	    (event->sign == pacer->marker.sign ||
	     (event->end_ns - event->ts) / 2 <= phase_mean_ns(phase)))
		return;
	if (!heard_add(list, kind, event))
		return;

	const struct period *period = hearing_examine(&pacer->outer, pacer->has_start);

	if (!period || period->is_sparse || period->covered_ns < phase_length_ns(phase) / 2 ||
	    (period->marker.kind == MARKER_TALK &&
	     phase_steps(phase) > MOST_STEPS_IN_A_TALK * heard(&pacer->outer, MARKER_TALK)->count))
		return;
	drop_last_phase(pacer);
	adopt(pacer, period, &pacer->outer);
	hearing_free(&pacer->search);
	pacer->search = pacer->outer;
	pacer->outer = (struct hearing){0};
	settle(pacer);
}

static const struct paced_name *know(struct pacer *pacer, const struct name *name)
{
	struct paced_name *known = &pacer->known[name->index % KNOWN_NAMES];

	if (known->name != name)
		*known = (struct paced_name){
			name,
			name_sign(name, false),
			name_sign(name, true),
			pacer->pattern && step_pattern_matches(pacer->pattern, name),
			!strcmp(name->text, OPTIMIZER_RANGE),
			call_has_role(name, CALL_OPENS_WORLD),
			call_has_role(name, CALL_IS_BARRIER),
		};
	return known;
}

/* For the markers that need no search. A range is in its step, and so are the ranges before it. */
static void begin_with(struct pacer *pacer, enum marker_kind kind, const struct pacer_event *event)
{
	struct marker marker = {kind, .stride = 1};
	const int64_t start_ns = event->type == EVENT_RANGE && !pacer->is_ready_by_range
					 ? event->ts
					 : MIN(pacer->ready_ns, event->ts);

	snprintf(marker.name, sizeof(marker.name), "%s", event->name->text);
	pacer_forget(pacer);
	end_search(pacer);
	take_marker(pacer, &marker, INT64_MIN);
	if (start_ns != INT64_MIN && start_ns < event->end_ns)
		open_phase(pacer, start_ns, event->type == EVENT_SEND);
}

static void note_readiness(struct pacer *pacer, const struct pacer_event *event,
			   const struct paced_name *known)
{
	pacer->has_start |= known->opens_world;
	if (known->opens_world || known->is_barrier) {
		pacer->ready_ns = event->end_ns;
		pacer->is_ready_by_range = false;
	} else if (event->type == EVENT_RANGE && !pacer->is_ready_by_range &&
		   strcmp(event->name->text, "gc") != 0) {
		pacer->ready_ns = event->ts;
		pacer->is_ready_by_range = true;
	} else if (pacer->ready_ns == INT64_MIN && !known->is_named) {
		pacer->ready_ns = event->ts;
	}
}

static bool is_event_of(const struct marker *marker, enum marker_kind kind,
			const struct paced_name *known, const struct heard_event *event)
{
	if (marker->kind == MARKER_NAMED)
		return known->is_named;
	if (marker->kind == MARKER_OPTIMIZER)
		return kind == MARKER_RANGE && known->is_optimizer;
	return marker->kind && marker->sign == event->sign && marker->tid == event->tid;
}

/* The settled marker was only away, as while the program wrote its results. */
static void return_to_settled(struct pacer *pacer)
{
	if (pacer->is_tentative)
		withdraw(pacer);
	end_search(pacer);
}

static void seek_period(struct pacer *pacer, enum marker_kind kind, const struct heard_event *event)
{
	if (pacer->outer_kinds >> kind & 1 && !pacer->is_tentative)
		listen_outside(pacer, kind, event);
	pacer->is_searching |= event->ts > overdue_ns(pacer);
	if (!pacer->is_searching || event->ts <= pacer->deaf_until_ns)
		return;

	struct heard_list *list = heard(&pacer->search, kind);

	if (heard_add(list, kind, event))
		examine(pacer, heard_is_full(list) ? list : NULL);
}

void pacer_hear(struct pacer *pacer, const struct pacer_event *event)
{
	const uint64_t site_sign = know(pacer, name_or_empty(event->site))->sign;
	const struct paced_name *known = know(pacer, event->name);
	const enum marker_kind kind =
		known->opens_world ? MARKER_TALK : marker_kind_of(event->type);
	const struct heard_event heard_event = {
		event_sign(event->type,
			   event->type == EVENT_RANGE ? known->sign_without_digits : known->sign,
			   site_sign),
		event->ts,
		event->end_ns,
		event->name,
		event->tid,
		(uint16_t)event->type,
		(uint16_t)((uint64_t)event->detail % 65521),
	};
	const struct phase *settled = pacer->is_searching ? settled_phase(pacer) : NULL;

	pacer->heard_count++;
	pacer->heard_ns = event->end_ns;
	if (known->is_named && !pacer->marker.kind)
		begin_with(pacer, MARKER_NAMED, event);
	else if (!pacer->pattern && event->type == EVENT_RANGE && known->is_optimizer &&
		 pacer->marker.kind != MARKER_OPTIMIZER)
		begin_with(pacer, MARKER_OPTIMIZER, event);
	else if (settled && is_event_of(&settled->marker, kind, known, &heard_event))
		return_to_settled(pacer);
	if (is_event_of(&pacer->marker, kind, known, &heard_event)) {
		pacer->marker_name = event->name;
		pacer->marker_site = event->site;
		pacer->marker_type = event->type;
		if (marker_count(&pacer->marker, &pacer->count, event->ts, event->end_ns))
			end_step(pacer, event->end_ns);
	}
	if (pacer->is_searching)
		note_readiness(pacer, event, known);
	if (kind && !pacer->pattern && pacer->marker.kind != MARKER_OPTIMIZER)
		seek_period(pacer, kind, &heard_event);
	set_alarms(pacer);
}

void pacer_count_quickly(struct pacer *pacer, int64_t ts, int64_t end_ns)
{
	if (!marker_count(&pacer->marker, &pacer->count, ts, end_ns))
		return;
	end_step(pacer, end_ns);
	pacer->wake_ns[MARKER_TALK] = pacer->wake_ns[MARKER_WORK] = end_ns + pacer->patience_ns;
	pacer->quick_steps--;
}

struct pacer *pacer_new(const char *pattern)
{
	struct pacer *pacer = must_calloc(1, sizeof(*pacer));

	pacer->pattern = pattern;
	return pacer;
}

void pacer_free(struct pacer *pacer)
{
	if (!pacer)
		return;
	while (pacer->phase_count)
		drop_last_phase(pacer);
	hearing_free(&pacer->search);
	hearing_free(&pacer->outer);
	free(pacer->phases);
	free(pacer);
}

void pacer_forget(struct pacer *pacer)
{
	while (pacer->phase_count && last_phase(pacer)->process_key == pacer->process_key)
		drop_last_phase(pacer);
	stop_listening_outside(pacer);
}

void pacer_break(struct pacer *pacer)
{
	if (pacer->is_searching && !pacer->pattern)
		examine(pacer, NULL);
	end_search(pacer);
	stop_listening_outside(pacer);
	pacer->is_searching = !pacer->marker.kind;
	pacer->is_open = pacer->is_ready_by_range = false;
	pacer->ready_ns = INT64_MIN;
	set_alarms(pacer);
}

void pacer_follow(struct pacer *pacer, uint64_t process_key, uint64_t job, int32_t rank)
{
	end_search(pacer);
	stop_listening_outside(pacer);
	*pacer = (struct pacer){
		.pattern = pacer->pattern,
		.process_key = process_key,
		.job = job,
		.rank = rank,
		.phases = pacer->phases,
		.phase_count = pacer->phase_count,
		.is_searching = true,
		.deaf_until_ns = INT64_MIN,
		.heard_ns = INT64_MIN,
		.ready_ns = INT64_MIN,
	};
	set_alarms(pacer);
}

void pacer_resume(struct pacer *pacer, bool is_open, uint32_t since_step)
{
	const struct phase *phase = settled_phase(pacer);

	if (!phase)
		return;
	take_marker(pacer, &phase->marker, phase_end_ns(phase));
	pacer->count.since_step = since_step;
	pacer->is_open = is_open;
	pacer->is_searching = false;
	set_alarms(pacer);
}

const struct phase *pacer_last_phase(const struct pacer *pacer)
{
	for (size_t i = pacer ? pacer->phase_count : 0; i--;)
		if (pacer->phases[i].count)
			return &pacer->phases[i];
	return NULL;
}

bool pacer_is_settled(const struct pacer *pacer)
{
	return settled_phase(pacer) != NULL;
}

int64_t pacer_length_ns(const struct pacer *pacer)
{
	int64_t length_ns = 0;

	for (size_t i = 0; pacer && i < pacer->phase_count; i++)
		length_ns =
			MIN(length_ns + MIN(phase_length_ns(&pacer->phases[i]), EVENT_TIME_LIMIT),
			    EVENT_TIME_LIMIT);
	return length_ns;
}
