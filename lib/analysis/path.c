#include "lib/analysis/path.h"

#include "lib/analysis/model/cells.h"
#include "lib/base/memory.h"

/* A cell on the path. Those that differ only in their partners or sizes are added up. */
struct part {
	const struct activity *activity;
	int32_t rank;
	int64_t ns;
};

static int compare_activities(const struct activity *a, const struct activity *b)
{
	return ORDER(a->place, b->place)
		       ?: ORDER(a->phase, b->phase)
				  ?: ORDER(a->before, b->before)
					     ?: a->phase == PHASE_BETWEEN ? ORDER(a->scope, b->scope) : 0;
}

static int by_activity(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return compare_activities(a->activity, b->activity) ?: ORDER(a->rank, b->rank);
}

static int longest_first(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;

	return ORDER(b->total_ns, a->total_ns)
		       ?: compare_activities(a->activity, b->activity)
				  ?: ORDER(*a->ranks.ranks, *b->ranks.ranks);
}

/* A rank that has most of an activity's time gets a row of its own. */
static void add_activity(struct path *path, const struct part *parts, size_t count)
{
	struct stretch most = {.activity = parts->activity}, rest = most;
	const struct part *longest = parts;
	int64_t total_ns = 0;

	for (const struct part *part = parts; part < parts + count; part++) {
		total_ns += part->ns;
		longest = part->ns > longest->ns ? part : longest;
	}
	for (const struct part *part = parts; part < parts + count; part++) {
		struct stretch *into = part == longest && part->ns > total_ns / 2 ? &most : &rest;

		into->total_ns += part->ns;
		rank_list_add(&into->ranks, part->rank);
	}
	if (most.total_ns)
		*ARRAY_PUSH(path->items, path->count) = most;
	if (rest.total_ns)
		*ARRAY_PUSH(path->items, path->count) = rest;
}

struct path path_of(const struct model *model)
{
	SCOPED struct part *parts = must_calloc(model->cell_count + 1, sizeof(*parts));
	struct path path = {0};
	size_t count = 0, kept = 0;

	FOR_EACH_CELL(model)
		if (cell->on_path_ns)
			parts[count++] =
				(struct part){activity_of(model, cell),
					      model->ranks[cell->rank].number, cell->on_path_ns};
	ARRAY_SORT(parts, count, by_activity);
	for (size_t i = 0; i < count; i++)
		if (kept && !by_activity(&parts[kept - 1], &parts[i]))
			parts[kept - 1].ns += parts[i].ns;
		else
			parts[kept++] = parts[i];
	for (size_t first = 0, end = 0; first < kept; first = end) {
		while (end < kept &&
		       !compare_activities(parts[first].activity, parts[end].activity))
			end++;
		add_activity(&path, &parts[first], end - first);
	}
	ARRAY_SORT(path.items, path.count, longest_first);
	return path;
}

void path_free(struct path *path)
{
	for (size_t i = 0; i < path->count; i++)
		free(path->items[i].ranks.ranks);
	free(path->items);
}
