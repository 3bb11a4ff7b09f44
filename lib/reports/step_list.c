#include "lib/reports/step_list.h"

#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/archive/clock_track.h"
#include "lib/base/memory.h"
#include "lib/timeline/scan.h"
#include "lib/totals/summary.h"

#define UNKNOWN_NS INT64_MIN

/* The ends of a phase's steps from `first - 1` to `last`, while they are found. */
struct finding {
	const struct phase *phase;
	const char *pattern;
	uint64_t first, last;
	int64_t *ends_ns;
	const struct step_end *next, *final; /* of the kept ends that lie around them */
	bool is_in_step;		     /* with the drain's count, as of the last kept end */
	struct marker_count count;
	uint64_t step;
};

/* The first kept end of that step or a later one; or else the last. */
static const struct step_end *kept_from(const struct phase *phase, uint64_t step)
{
	const struct step_end *end = phase->ends;

	while (end->step < step && end + 1 < phase->ends + phase->count)
		end++;
	return end;
}

/* The last kept end before that step; or else the first. */
static const struct step_end *kept_before(const struct phase *phase, uint64_t step)
{
	const struct step_end *end = kept_from(phase, step);

	return end - (end > phase->ends && end->step >= step);
}

/* The totals have a node's latest shift, and each of its blocks the one that held then. */
static int64_t drift_since(const struct phase *phase, int64_t ns)
{
	return phase->shift_ns ? NS_PER_MS + (int64_t)((double)(phase_end_ns(phase) - ns) *
						       CLOCK_MOST_DRIFT)
			       : 0;
}

static int64_t on_timeline(const struct phase *phase, int64_t ns)
{
	return clamp(ns + phase->shift_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
}

static int64_t earliest_ns(const struct phase *phase, uint64_t step)
{
	const int64_t ns =
		step > phase->first_step ? kept_before(phase, step)->ns : phase->start_ns;

	return on_timeline(phase, ns) - drift_since(phase, ns);
}

static int64_t latest_ns(const struct phase *phase, uint64_t step)
{
	const int64_t ns = kept_from(phase, step)->ns;

	return on_timeline(phase, ns) + drift_since(phase, ns);
}

static bool has_any(const struct phase *phase, uint64_t first, uint64_t last)
{
	return phase->count && phase->first_step <= last && phase_end_step(phase) > first;
}

void steps_bracket(const struct pacer *pacer, uint64_t first, uint64_t last, int64_t *from_ns,
		   int64_t *to_ns)
{
	*from_ns = EVENT_TIME_LIMIT;
	*to_ns = -EVENT_TIME_LIMIT;
	for (const struct phase *phase = pacer->phases; phase < pacer->phases + pacer->phase_count;
	     phase++) {
		if (!has_any(phase, first, last))
			continue;
		*from_ns = MIN(*from_ns, earliest_ns(phase, first));
		*to_ns = MAX(*to_ns, latest_ns(phase, last));
	}
}

static void note_end(struct finding *finding, uint64_t step, int64_t ns)
{
	if (step + 1 >= finding->first && step <= finding->last)
		finding->ends_ns[step + 1 - finding->first] = ns;
}

static void take_event(struct finding *finding, const struct event *event, int64_t shift_ns)
{
	const int64_t ts = (int64_t)((uint64_t)event->ts - (uint64_t)shift_ns);
	const int64_t end_ns = clamp(ts, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT) + event->dur;

	if (end_ns != ts + (__int128)event->dur)
		return;
	for (; finding->next <= finding->final && finding->next->ns < end_ns; finding->next++)
		finding->is_in_step = false;
	if (finding->next > finding->final)
		return;
	if (finding->next->ns == end_ns) {
		finding->is_in_step = true;
		finding->count = (struct marker_count){.end_ns = end_ns};
		finding->step = finding->next++->step;
		note_end(finding, finding->step, event->ts + event->dur);
	} else if (finding->is_in_step && finding->step + 1 < finding->next->step &&
		   marker_count(&finding->phase->marker, &finding->count, ts, end_ns)) {
		note_end(finding, ++finding->step, event->ts + event->dur);
	}
}

static bool has_process(const struct block_decoder *decoder, uint64_t key)
{
	for (size_t i = 0; i < decoder->process_count; i++)
		if (decoder->processes[i].key == key)
			return true;
	return false;
}

static int find_in_store(struct task *task, struct finding *finding)
{
	const struct phase *phase = finding->phase;
	struct event event;
	struct scan scan;
	int item = scan_open(&scan, task, earliest_ns(phase, finding->first),
			     latest_ns(phase, finding->last));

	while (item >= 0 && finding->next <= finding->final && (item = scan_next(&scan)) > 0) {
		finding->is_in_step &= item == STORE_BLOCK;
		if (!has_process(&scan.decoder, phase->process_key))
			continue;
		while (block_next_event(&scan.decoder, &event) > 0)
			if (event.process->key == phase->process_key &&
			    marker_matches(&phase->marker, finding->pattern, &event))
				take_event(finding, &event, scan.decoder.shift_ns);
	}
	scan_close(&scan);
	return MIN(item, 0);
}

static int list_phase(struct task *task, const struct phase *phase, uint64_t first, uint64_t last,
		      struct step_list *list)
{
	SCOPED int64_t *ends_ns = must_calloc(last - first + 2, sizeof(*ends_ns));
	struct finding finding = {phase,
				  task->totals->pace.pattern,
				  first,
				  last,
				  ends_ns,
				  .next = kept_before(phase, first),
				  kept_from(phase, last)};
	const bool are_all_kept = finding.final->step - finding.next->step ==
				  (uint64_t)(finding.final - finding.next);

	for (uint64_t i = 0; i < last - first + 2; i++)
		ends_ns[i] = UNKNOWN_NS;
	if (first == phase->first_step)
		ends_ns[0] = on_timeline(phase, phase->start_ns);
	for (const struct step_end *end = finding.next; end <= finding.final; end++)
		note_end(&finding, end->step, on_timeline(phase, end->ns));

	const int error = are_all_kept && !phase->shift_ns ? 0 : find_in_store(task, &finding);

	for (uint64_t i = 0; i <= last - first; i++)
		if (ends_ns[i] != UNKNOWN_NS && ends_ns[i] < ends_ns[i + 1] &&
		    (!list->count || list->steps[list->count - 1].end_ns <= ends_ns[i]))
			*ARRAY_PUSH(list->steps, list->count) =
				(struct step){first + i, ends_ns[i], ends_ns[i + 1]};
	return error;
}

int steps_by_number(struct task *task, uint64_t first, uint64_t last, struct step_list *list)
{
	const struct pacer *pacer = pace_leader(&task->totals->pace);
	int error = 0;

	*list = (struct step_list){0};
	if (!pacer)
		return 0;
	last = MIN(last, phase_end_step(pacer_last_phase(pacer)) - 1);
	if (last >= MOST_LISTED_STEPS)
		first = MAX(first, last - MOST_LISTED_STEPS + 1);
	for (const struct phase *phase = pacer->phases;
	     phase < pacer->phases + pacer->phase_count && first <= last && !error; phase++)
		if (has_any(phase, first, last))
			error = list_phase(task, phase, MAX(first, phase->first_step),
					   MIN(last, phase_end_step(phase) - 1), list);
	return error;
}

/* Takes in the numbers of the phase's steps that may lie between the times. */
static void widen_numbers(const struct phase *phase, int64_t from_ns, int64_t to_ns,
			  uint64_t *first, uint64_t *last)
{
	struct step_end before = {phase->first_step, phase->start_ns};

	for (const struct step_end *end = phase->ends; end < phase->ends + phase->count; end++) {
		const int64_t drift_ns = drift_since(phase, before.ns);

		if (on_timeline(phase, end->ns) + drift_ns > from_ns &&
		    on_timeline(phase, before.ns) - drift_ns < to_ns) {
			*first = MIN(*first, before.step);
			*last = MAX(*last, end->step);
		}
		before = (struct step_end){end->step + 1, end->ns};
	}
}

int steps_within(struct task *task, int64_t from_ns, int64_t to_ns, struct step_list *list)
{
	const struct pacer *pacer = pace_leader(&task->totals->pace);
	uint64_t first = UINT64_MAX, last = 0;
	size_t kept = 0;

	for (size_t i = 0; pacer && i < pacer->phase_count; i++)
		widen_numbers(&pacer->phases[i], from_ns, to_ns, &first, &last);

	const int error = steps_by_number(task, first, last, list);

	for (size_t i = 0; i < list->count; i++)
		if (list->steps[i].start_ns >= from_ns && list->steps[i].end_ns <= to_ns)
			list->steps[kept++] = list->steps[i];
	list->count = kept;
	return error;
}
