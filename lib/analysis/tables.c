/* The files `causes` and `path`. */
#include "lib/analysis/path.h"
#include "lib/analysis/phrases.h"
#include "lib/text/table.h"
#include "lib/text/units.h"

/* `ranks` are in order; none stands for all. */
static void add_row(struct table *table, const struct model *model, int64_t ns,
		    const struct rank_list *ranks, const char *kind,
		    const struct activity *activity, const struct function *function)
{
	SCOPED_BUFFER list = {0};
	SCOPED_BUFFER name = {0};

	if (!ranks->count || (ranks->count == model->rank_count && ranks->count > 1))
		buffer_puts(&list, "all");
	else
		format_rank_list(&list, ranks->ranks, ranks->count, SIZE_MAX);
	put_activity(&name, model, activity, function);
	table_integer(table, ns);
	table_figure(table, "%.1f", 100 * (double)ns / (double)model->length_ns);
	table_text(table, buffer_text(&list));
	table_text(table, kind);
	table_text(table, site_of(model, activity, function));
	table_text(table, buffer_text(&name));
}

int analysis_render_causes(struct analysis *analysis, struct buffer *out)
{
	const struct model *model = &analysis->model;
	struct verdict verdict;
	struct table table;
	const int error = analysis_verdict(analysis, &verdict);

	table_begin(&table, "GAIN_NS PCT RANKS KIND SITE NAME");
	for (size_t i = 0; !error && verdict.kind != VERDICT_UNKNOWN && i < analysis->causes.count;
	     i++) {
		const struct cause *cause = &analysis->causes.items[i];
		const struct rank_list ranks = ranks_of(model, cause);

		add_row(&table, model, cause->gain_ns, &ranks, kind_of_cause(model, cause),
			activity_of(model, &model->cells[cause->cell]), &analysis->functions[i]);
		free(ranks.ranks);
	}
	table_finish(&table, out);
	return error;
}

int analysis_render_path(struct analysis *analysis, struct buffer *out)
{
	const struct model *model = &analysis->model;
	struct path path = is_blank(model) ? (struct path){0} : path_of(model);
	struct table table;

	table_begin(&table, "TOTAL_NS PCT RANKS KIND SITE NAME");
	for (const struct stretch *at = path.items; at < path.items + path.count; at++)
		add_row(&table, model, at->total_ns, &at->ranks, kind_names[at->activity->kind],
			at->activity, NULL);
	table_finish(&table, out);
	path_free(&path);
	return 0;
}
