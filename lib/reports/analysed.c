#include "lib/reports/analysed.h"

#include <sys/param.h>

#include "lib/analysis/whatif.h"
#include "lib/base/memory.h"
#include "lib/reports/locate.h"
#include "lib/text/table.h"

/* Steps are sought in more events than the analysis will take. */
#define MOST_EVENTS 16000000
#define MOST_STEP_ROWS 100000
/* A run of steps this many times shorter than another is passed over, though it is later. */
#define MOST_LENGTH_RATIO 4

/* Where the unbroken run of steps that begins at `first` ends. */
static size_t end_of_run(const struct step_list *list, size_t first)
{
	size_t end = first + 1;

	while (end < list->count && list->steps[end].start_ns == list->steps[end - 1].end_ns)
		end++;
	return end;
}

static void choose_run(struct analysed *analysed)
{
	const struct step *steps = analysed->list.steps;
	int64_t longest_ns = 0;
	size_t count = 0;

	for (size_t first = 0, end; first < analysed->list.count; first = end) {
		end = end_of_run(&analysed->list, first);
		longest_ns = MAX(longest_ns, steps[end - 1].end_ns - steps[first].start_ns);
		if (steps[end - 1].end_ns - steps[first].start_ns >=
		    longest_ns / MOST_LENGTH_RATIO) {
			analysed->first_analysed = first;
			count = end - first;
		}
	}

	int64_t *bounds = must_calloc(count + 1, sizeof(*bounds));

	for (size_t i = 0; i < count; i++) {
		bounds[i] = steps[analysed->first_analysed + i].start_ns;
		bounds[i + 1] = steps[analysed->first_analysed + i].end_ns;
	}
	analysed->bounds = (struct step_bounds){bounds, count};
}

int analysed_open(struct analysed *analysed, struct task *task, const struct window *window)
{
	struct window latest = *window;

	*analysed = (struct analysed){0};

	const int error =
		window_narrow(task, &latest, MOST_EVENTS)
			?: steps_within(task, latest.from_ns, latest.to_ns, &analysed->list);

	choose_run(analysed);
	return error ?: analysis_open(&analysed->analysis, task, window, &analysed->bounds);
}

void analysed_close(struct analysed *analysed)
{
	if (analysed->analysis)
		analysis_close(analysed->analysis);
	free((void *)analysed->bounds.bounds);
	free(analysed->list.steps);
}

const struct step_waiting *analysed_waiting(const struct analysed *analysed, size_t index)
{
	const struct step_waiting *all = analysis_step_waiting(analysed->analysis);
	const size_t place = index - analysed->first_analysed;

	return place < analysed->bounds.count && all[place].is_covered ? &all[place] : NULL;
}

static int render(struct task *task, const struct window *window, struct buffer *out,
		  int (*file)(struct analysis *analysis, struct buffer *out))
{
	struct analysed analysed;
	const int error = analysed_open(&analysed, task, window) ?: file(analysed.analysis, out);

	analysed_close(&analysed);
	return error;
}

int report_why(struct task *task, const struct window *window, struct buffer *out,
	       struct failure *why)
{
	(void)why;
	return render(task, window, out, analysis_render_why);
}

int report_whatif(struct task *task, const struct window *window, struct buffer *out,
		  struct failure *why)
{
	struct analysed analysed;
	const int error =
		analysed_open(&analysed, task, window)
			?: whatif_render(analysed.analysis, task->argument ?: "", out, why);

	analysed_close(&analysed);
	return error;
}

int report_causes(struct task *task, const struct window *window, struct buffer *out,
		  struct failure *why)
{
	(void)why;
	return render(task, window, out, analysis_render_causes);
}

int report_path(struct task *task, const struct window *window, struct buffer *out,
		struct failure *why)
{
	(void)why;
	return render(task, window, out, analysis_render_path);
}

int report_efficiency(struct task *task, const struct window *window, struct buffer *out,
		      struct failure *why)
{
	(void)why;
	return render(task, window, out, analysis_render_efficiency);
}

static int worst_first(const void *left, const void *right)
{
	const struct rank_blame *a = left, *b = right;

	if (a->wait_caused_ns != b->wait_caused_ns)
		return ORDER(b->wait_caused_ns, a->wait_caused_ns);
	return a->times_last != b->times_last ? ORDER(b->times_last, a->times_last)
					      : ORDER(a->rank, b->rank);
}

static int render_stragglers(struct analysis *analysis, struct buffer *out)
{
	const struct rank_blame *by_rank;
	const size_t count = analysis_blame(analysis, &by_rank);
	SCOPED struct rank_blame *rows = must_calloc(count, sizeof(*rows));
	struct table table;

	for (size_t i = 0; i < count; i++)
		rows[i] = by_rank[i];
	ARRAY_SORT(rows, count, worst_first);
	table_begin(&table, "RANK TIMES_LAST WAIT_CAUSED_NS KERNEL");
	for (size_t i = 0; i < count; i++) {
		table_integer(&table, rows[i].rank);
		table_count(&table, rows[i].times_last);
		table_integer(&table, rows[i].wait_caused_ns);
		table_text(&table, rows[i].kernel ?: "");
	}
	table_finish(&table, out);
	return 0;
}

int report_stragglers(struct task *task, const struct window *window, struct buffer *out,
		      struct failure *why)
{
	struct analysis *analysis;
	/* With no steps, so that it also has the waits that lie outside them. */
	const struct step_bounds none = {0};
	const int error =
		analysis_open(&analysis, task, window, &none) ?: render_stragglers(analysis, out);

	(void)why;
	analysis_close(analysis);
	return error;
}

/* `waiting` may be NULL. */
static void add_step(struct table *table, const struct step *step,
		     const struct step_waiting *waiting)
{
	table_count(table, step->number);
	table_integer(table, step->start_ns);
	table_integer(table, step->end_ns - step->start_ns);
	if (waiting)
		table_integer(table, waiting->wait_ns);
	else
		table_figure(table, "-");
	if (waiting && waiting->slowest >= 0)
		table_integer(table, waiting->slowest);
	else
		table_figure(table, "-");
}

int report_steps(struct task *task, const struct window *window, struct buffer *out,
		 struct failure *why)
{
	struct analysed analysed;
	const int error = analysed_open(&analysed, task, window);
	const struct step_list *list = &analysed.list;
	struct table table;

	(void)why;
	table_begin(&table, "STEP START_NS DUR_NS WAIT_NS SLOWEST");
	for (size_t i = list->count - MIN(list->count, MOST_STEP_ROWS); i < list->count; i++)
		add_step(&table, &list->steps[i], error ? NULL : analysed_waiting(&analysed, i));
	table_finish(&table, out);
	analysed_close(&analysed);
	return error;
}
