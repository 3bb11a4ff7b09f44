#include "lib/reports/locate.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/reports/step_list.h"
#include "lib/store/times/spans.h"
#include "lib/totals/summary.h"

static uint64_t last_step_of(const struct pacer *pacer, const struct window_name *name)
{
	return MIN((uint64_t)name->to, phase_end_step(pacer_last_phase(pacer)) - 1);
}

static int bracket_steps(const struct pace *pace, const struct window_name *name,
			 struct window *window, struct failure *why)
{
	const struct pacer *pacer = pace_leader(pace);

	if (!pacer && pace->pattern)
		return FAIL(
			why, ENOENT,
			"there are no steps, as nothing named '%.100s' has ended one: see `step` in `ctl`",
			pace->pattern);
	if (!pacer)
		return FAIL(
			why, ENOENT,
			"no steps have been found: `gputrace ctl step NAME` names the range or call that ends one");

	const uint64_t first = pacer->phases->first_step, last = last_step_of(pacer, name);

	if ((uint64_t)name->from > last || (uint64_t)name->from < first)
		return FAIL(why, ENOENT,
			    "there is no step %" PRId64 ": the steps are %" PRIu64 "-%" PRIu64,
			    name->from, first, phase_end_step(pacer_last_phase(pacer)) - 1);
	steps_bracket(pacer, (uint64_t)name->from, last, &window->from_ns, &window->to_ns);
	return 0;
}

int window_bracket(const struct summary *totals, const struct window_name *name,
		   struct window *window, struct failure *why)
{
	if (name->kind == WINDOW_STEP)
		return bracket_steps(&totals->pace, name, window, why);
	if (name->kind == WINDOW_LAST) {
		window->from_ns = totals->pace.active_ns - name->to;
	} else if (name->kind == WINDOW_TIME) {
		window->from_ns = name->from;
		window->to_ns = name->to;
	}
	return 0;
}

static int find_step(struct task *task, uint64_t number, struct step *step, struct failure *why)
{
	struct step_list list;
	int error = steps_by_number(task, number, number, &list);

	if (!error && list.count)
		*step = *list.steps;
	else if (!error)
		error = FAIL(why, ENOENT, "the events of step %" PRIu64 " are no longer kept",
			     number);
	free(list.steps);
	return error;
}

int window_locate(struct task *task, const struct window_name *name, struct window *window,
		  struct failure *why)
{
	struct step first = {0}, last = {0};

	if (name->kind != WINDOW_STEP)
		return 0;

	const int error =
		find_step(task, (uint64_t)name->from, &first, why)
			?: find_step(task, last_step_of(pace_leader(&task->totals->pace), name),
				     &last, why);

	window->from_ns = first.start_ns;
	window->to_ns = last.end_ns;
	return error;
}

int window_narrow(const struct task *task, struct window *window, uint64_t most_events)
{
	struct store_snapshot snapshot;

	if (task->is_cut)
		window->from_ns = MAX(window->from_ns, task->held_from_ns);
	store_snapshot(task->store, 0, SIZE_MAX, &snapshot);

	const int error = store_narrow(&snapshot, &window->from_ns, window->to_ns, most_events);

	store_snapshot_free(&snapshot);
	return error;
}
