/* `sites`: the calls, split by where they were made. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/table.h"
#include "lib/views/sums.h"

/* A site's index depends on the order of the events, so ties go by its text. */
static int compare_sites(const void *left, const void *right, void *names)
{
	const struct row *a = *(const struct row *const *)left;
	const struct row *b = *(const struct row *const *)right;

	return ORDER(b->total_ns, a->total_ns)
		       ?: strcmp(row_site(names, a)->text, row_site(names, b)->text)
		       ?: strcmp(a->key.name->text, b->key.name->text);
}

void render_sites(const struct view *view, struct buffer *out)
{
	const struct name_pool *names = &view->summary->names;
	struct sums sums = sums_collect(view, TABLE_SITES, BY_NAME | BY_DETAIL);
	struct table table;

	if (sums.count)
		qsort_r(sums.sorted, sums.count, sizeof(struct sum *), compare_sites,
			(void *)names);
	table_begin(&table, "TOTAL_NS PCT CALLS MEAN_NS MAX_NS BYTES RANKS SITE NAME");
	for (size_t i = 0; i < sums.count; i++) {
		const struct row *row = &sums.sorted[i]->row;

		table_count(&table, row->total_ns);
		table_figure(&table, "%.2f", percent_of(row->total_ns, sums.total_ns));
		table_count(&table, row->count);
		table_count(&table, row->count ? row->total_ns / row->count : 0);
		table_count(&table, row->max_ns);
		table_count(&table, row->bytes);
		table_count(&table, sums.sorted[i]->merged);
		table_text(&table, row_site(names, row)->text);
		table_text(&table, row->key.name->text);
	}
	table_finish(&table, out);
	sums_free(&sums);
}
