#include "lib/reports/difference.h"

#include <math.h>
#include <string.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"
#include "lib/text/table.h"

#define COST_KEY "cost "
#define TOTAL_KIND "total "

/* Its key is the kind and the name. */
struct change {
	double ns[2];
};

static void read_costs(struct map *changes, const char *costs, int side)
{
	SCOPED char *text = must_strdup(costs);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (strncmp(line, COST_KEY, strlen(COST_KEY)) != 0)
			continue;

		const double ns = strtod(line + strlen(COST_KEY), &line);

		line += strspn(line, " ");
		if (strchr(line, ' '))
			((struct change *)map_get(changes, line, strlen(line),
						  sizeof(struct change)))
				->ns[side] += ns;
	}
}

static bool is_total(const struct change *change)
{
	return !strncmp(map_key(change), TOTAL_KIND, strlen(TOTAL_KIND));
}

static int largest_first(const void *left, const void *right)
{
	const struct change *a = *(void *const *)left, *b = *(void *const *)right;

	if (is_total(a) != is_total(b))
		return is_total(a) ? -1 : 1;
	return ORDER(fabs(b->ns[1] - b->ns[0]), fabs(a->ns[1] - a->ns[0]))
		       ?: strcmp(map_key(a), map_key(b));
}

static void add_row(struct table *table, const struct change *change)
{
	const char *key = map_key(change), *name = strchr(key, ' ') + 1;
	SCOPED char *kind = must_format("%.*s", (int)(name - 1 - key), key);

	table_figure(table, "%.0f", change->ns[1] - change->ns[0]);
	if (change->ns[0] > 0)
		table_figure(table, "%.2f", 100 * (change->ns[1] / change->ns[0] - 1));
	else
		table_figure(table, "-");
	table_figure(table, "%.0f", change->ns[0]);
	table_figure(table, "%.0f", change->ns[1]);
	table_text(table, kind);
	table_escaped(table, name);
}

void render_difference(const char *a, const char *b, double totals_ns[2], struct buffer *out)
{
	struct map changes = {0};
	struct table table;

	totals_ns[0] = totals_ns[1] = 0;
	read_costs(&changes, a, 0);
	read_costs(&changes, b, 1);
	ARRAY_SORT(changes.values, changes.count, largest_first);
	table_begin(&table, "CHANGE_NS PCT A_NS B_NS KIND NAME");
	for (size_t i = 0; i < changes.count; i++) {
		const struct change *change = changes.values[i];

		if (is_total(change))
			memcpy(totals_ns, change->ns, sizeof(change->ns));
		if (change->ns[0] > 0 || change->ns[1] > 0)
			add_row(&table, change);
	}
	table_finish(&table, out);
	map_free(&changes);
}
