#include "lib/reports/costs.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/reports/locate.h"
#include "lib/reports/step_list.h"
#include "lib/reports/window_totals.h"
#include "lib/text/escape.h"
#include "lib/views/sums.h"

/* Of a longer run, the latest steps stand for all. */
#define MOST_EVENTS 50000000

static void put_cost(struct buffer *out, double ns, const char *kind, const char *name)
{
	buffer_printf(out, "cost %.0f %s ", ns, kind);
	escape_plain(out, *name ? name : "-");
	buffer_putc(out, '\n');
}

/* Returns their sum. */
static double put_rows(struct buffer *out, const struct view *view, enum summary_table table,
		       const char *kind, double divisor)
{
	struct sums sums = sums_collect(view, table, table == TABLE_COPIES ? BY_DETAIL : BY_NAME);
	double sum_ns = 0;

	for (size_t i = 0; i < sums.count; i++) {
		const struct row *row = &sums.sorted[i]->row;
		const double ns = (double)row->total_ns / divisor;

		if (table == TABLE_CALLS && call_opens_or_closes_world(row->key.name))
			continue;
		put_cost(out, ns, kind,
			 table == TABLE_COPIES ? copy_kind_names[row->key.detail]
					       : row->key.name->text);
		sum_ns += ns;
	}
	sums_free(&sums);
	return sum_ns;
}

/* `steps` may be empty. */
static void put_costs(struct buffer *out, const struct view *view, const struct step_list *steps)
{
	struct map ranks;
	double total_ns = 0, rank_count = 0;

	rank_sums_collect(view, &ranks);
	for (size_t i = 0; i < ranks.count; i++) {
		const struct rank_sum *sum = ranks.values[i];

		rank_count += sum->events > 0;
		if (sum->events && !steps->count)
			total_ns = MAX(total_ns, (double)working_ns(sum));
	}
	map_free(&ranks);
	for (size_t i = 0; i < steps->count; i++)
		total_ns += (double)(steps->steps[i].end_ns - steps->steps[i].start_ns) /
			    (double)steps->count;

	const double divisor = MAX(rank_count, 1) * (double)MAX(steps->count, 1);

	buffer_printf(out, "steps %zu\nlost %" PRIu64 "\n", steps->count, view->summary->lost);
	put_cost(out, total_ns, "total", steps->count ? "step" : "run");
	put_rows(out, view, TABLE_KERNELS, "kernel", divisor);
	put_rows(out, view, TABLE_COPIES, "copy", divisor);
	put_rows(out, view, TABLE_RANGES, "range", divisor);
	total_ns -= put_rows(out, view, TABLE_CALLS, "call", divisor);
	put_cost(out, MAX(total_ns, 0), "compute", "outside the traced calls");
}

static int find_steps(struct task *task, struct window *window, struct step_list *steps)
{
	struct window latest = *window;
	const int error = window_narrow(task, &latest, MOST_EVENTS)
				  ?: steps_within(task, latest.from_ns, latest.to_ns, steps);

	if (steps->count) {
		window->from_ns = steps->steps[0].start_ns;
		window->to_ns = steps->steps[steps->count - 1].end_ns;
	}
	return error;
}

int report_costs(struct task *task, const struct window *window, struct buffer *out,
		 struct failure *why)
{
	struct window counted = *window;
	struct step_list steps = {0};
	struct summary *summary = NULL;
	int error = task->argument && !strcmp(task->argument, COSTS_BY_STEP)
			    ? find_steps(task, &counted, &steps)
			    : 0;

	(void)why;
	if (!error && !windows_are_equal(&counted, &WHOLE_SESSION))
		error = window_totals(task, &counted, &summary);
	if (!error)
		put_costs(out,
			  &(struct view){task->session, summary ?: task->totals, ALL_RANKS,
					 .now_ns = task->totals->pace.active_ns},
			  &steps);
	if (summary)
		summary_free(summary);
	free(steps.steps);
	return error;
}
