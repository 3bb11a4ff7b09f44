#include <inttypes.h>
#include <sys/param.h>

#include "lib/export/html/charts.h"

#define MOST_BARS 400

/* Neighbouring steps. */
struct bar {
	uint64_t first, count;
	int64_t start_ns, total_ns, least_ns, most_ns;
	int64_t wait_ns; /* of those that are covered */
	uint64_t covered;
	int32_t slowest; /* -1 unless all agree */
};

struct chart {
	struct buffer *out;
	uint64_t steps_to_a_bar;
	struct bar bar;
};

static void end_bar(struct chart *chart)
{
	const struct bar *bar = &chart->bar;

	if (!bar->count)
		return;
	put_json_comma(chart->out);
	buffer_printf(chart->out,
		      "[%" PRIu64 ",%" PRIu64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
		      ",%" PRId64 ",%d]",
		      bar->first, bar->count, bar->start_ns, bar->total_ns / (int64_t)bar->count,
		      bar->least_ns, bar->most_ns,
		      2 * bar->covered > bar->count ? bar->wait_ns / (int64_t)bar->covered : -1,
		      bar->slowest);
	chart->bar.count = 0;
}

/* `count` steps that took the time of `steps` together. `waiting` may be NULL. */
static void add_steps(struct chart *chart, struct step steps, uint64_t count,
		      const struct step_waiting *waiting)
{
	const int64_t total_ns = steps.end_ns - steps.start_ns, each_ns = total_ns / (int64_t)count;
	const int32_t slowest = waiting ? waiting->slowest : -1;
	struct bar *bar = &chart->bar;

	if (!bar->count)
		*bar = (struct bar){steps.number, .start_ns = steps.start_ns, .least_ns = each_ns,
				    .slowest = slowest};
	bar->count += count;
	bar->total_ns += total_ns;
	bar->least_ns = MIN(bar->least_ns, each_ns);
	bar->most_ns = MAX(bar->most_ns, each_ns);
	bar->wait_ns += waiting ? waiting->wait_ns : 0;
	bar->covered += waiting != NULL;
	bar->slowest = bar->slowest == slowest ? slowest : -1;
	if (bar->count >= chart->steps_to_a_bar)
		end_bar(chart);
}

/* Of steps before the list, the totals still have some ends. Without a chart it only counts. */
static uint64_t add_earlier(const struct sheet *sheet, struct chart *chart)
{
	const struct step_list *list = &sheet->analysed->list;
	const struct window *window = &sheet->exporting->window;
	const struct pacer *pacer = pace_leader(&sheet->exporting->task->totals->pace);
	const uint64_t listed = list->count ? list->steps->number : UINT64_MAX;
	uint64_t count = 0;

	for (size_t i = 0; pacer && i < pacer->phase_count; i++) {
		const struct phase *phase = &pacer->phases[i];
		struct step steps = {phase->first_step,
				     .end_ns = phase->start_ns + phase->shift_ns};

		for (size_t j = 0; j < phase->count && steps.number < listed; j++) {
			const uint64_t end = MIN(phase->ends[j].step + 1, listed);

			steps.start_ns = steps.end_ns;
			steps.end_ns = end <= phase->ends[j].step
					       ? list->steps->start_ns
					       : phase->ends[j].ns + phase->shift_ns;
			if (end > steps.number && steps.start_ns >= window->from_ns &&
			    steps.end_ns <= window->to_ns) {
				count += end - steps.number;
				if (chart)
					add_steps(chart, steps, end - steps.number, NULL);
			}
			steps.number = end;
		}
	}
	return count;
}

bool put_steps(struct sheet *sheet)
{
	const struct analysed *analysed = sheet->analysed;
	const uint64_t count = add_earlier(sheet, NULL) + analysed->list.count;
	struct chart chart = {&sheet->data, .steps_to_a_bar = howmany(count, MOST_BARS)};

	buffer_puts(chart.out, ",\n\"steps\":[");
	add_earlier(sheet, &chart);
	for (size_t i = 0; i < analysed->list.count; i++)
		add_steps(&chart, analysed->list.steps[i], 1, analysed_waiting(analysed, i));
	end_bar(&chart);
	buffer_putc(chart.out, ']');
	return count;
}
