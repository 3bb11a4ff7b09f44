#include "lib/analysis/model/collectives.h"

#include "lib/analysis/model/messages.h"

/* Two members' numbers are compared on this many collectives, and this far to either side. */
#define TRIALS 64
#define REACH 3

static enum shape shape_of(const struct draft *draft, const struct link *link)
{
	return place_of_op(draft->model, link->posted)->shape;
}

static int64_t entry_time(const struct draft *draft, const struct link *link)
{
	return start_time(draft, link->posted);
}

static int64_t exit_time(const struct draft *draft, const struct link *link)
{
	return link->completed == NONE ? EVENT_TIME_LIMIT : end_time(draft, link->completed);
}

static bool is_root(const struct draft *draft, const struct link *link)
{
	return draft->model->ranks[link->rank].number == link->peer;
}

static bool must_await_all(const struct draft *draft, const struct link *link)
{
	const enum shape shape = shape_of(draft, link);

	return shape == SHAPE_ALL || (shape == SHAPE_TO_ROOT && is_root(draft, link));
}

static int by_entry(const void *left, const void *right, void *draft)
{
	return ORDER(entry_time(draft, *(const struct link *const *)left),
		     entry_time(draft, *(const struct link *const *)right));
}

/* One collective. */
struct gathering {
	const struct link **members;
	size_t count;
	bool lacks_some, crosses_nodes;
	const struct link *root, *last;
	uint32_t meeting; /* NONE until a member needs it */
};

/*
 * In a tree a member also waits for those that pass the data on. Which they are is the library's
 * choice, so it is taken to be whoever entered just before this one left.
 */
static void await_by_times(struct draft *draft, struct gathering *gathering,
			   const struct link *link, int64_t ready_ns)
{
	const int64_t end_ns = exit_time(draft, link);
	size_t low = 0, high = gathering->count;

	if (end_ns - ready_ns <= NODE_SLACK_NS || entry_time(draft, gathering->last) <= ready_ns)
		return;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (entry_time(draft, gathering->members[middle]) <= end_ns)
			low = middle + 1;
		else
			high = middle;
	}

	const struct link *other = low ? gathering->members[low - 1] : link;
	const int64_t waited_ns = entry_time(draft, other) - ready_ns;

	if (other != link && waited_ns > 0 &&
	    (link->size >= LARGE_SIZE || 3 * waited_ns > end_ns - ready_ns))
		add_edge(draft, START_OF(other->posted), END_OF(link->completed));
}

static uint32_t meeting_of(struct draft *draft, struct gathering *gathering)
{
	if (gathering->meeting != NONE)
		return gathering->meeting;
	gathering->meeting = add_op(draft, (struct op){NONE, 0, NONE, .partner = NONE}, 0,
				    entry_time(draft, gathering->last));
	for (size_t i = 0; i < gathering->count; i++)
		add_edge(draft, START_OF(gathering->members[i]->posted),
			 END_OF(gathering->meeting));
	return gathering->meeting;
}

static bool could_await(const struct draft *draft, const struct link *link,
			const struct link *other)
{
	return entry_time(draft, other) <=
	       exit_time(draft, link) + slack_between(draft, link, other);
}

/* Returns whether the times have to tell the rest. */
static bool link_by_shape(struct draft *draft, struct gathering *gathering, const struct link *link)
{
	const struct link *root = gathering->root;

	if (gathering->crosses_nodes)
		draft->model->ops[link->completed].flags |= OP_CROSSES_NODES;
	if (gathering->lacks_some && !link->is_early)
		link_lacks_partner(draft, link);
	if (must_await_all(draft, link) && could_await(draft, link, gathering->last)) {
		add_edge(draft, END_OF(meeting_of(draft, gathering)), END_OF(link->completed));
		return false;
	}
	if (shape_of(draft, link) == SHAPE_FROM_ROOT && root && root != link &&
	    could_await(draft, link, root))
		add_edge(draft, START_OF(root->posted), END_OF(link->completed));
	return true;
}

/* Most libraries move a non-blocking collective on only while a member is inside them. */
static void await_progress(struct draft *draft, const struct link **members, size_t count)
{
	SCOPED struct link *waits = must_calloc(count, sizeof(*waits));
	SCOPED const struct link **order = must_calloc(count, sizeof(*order));
	struct gathering gathering = {order, .count = 0};

	for (size_t i = 0; i < count; i++) {
		if (members[i]->completed == NONE)
			continue;
		waits[i] = *members[i];
		waits[i].posted = waits[i].completed;
		waits[i].size = 0;
		order[gathering.count++] = &waits[i];
	}
	qsort_r(order, gathering.count, sizeof(*order), by_entry, draft);
	for (size_t i = 0; i < gathering.count; i++) {
		gathering.last = order[gathering.count - 1];
		await_by_times(draft, &gathering, order[i], entry_time(draft, order[i]));
	}
}

static void link_members(struct draft *draft, const struct link **members, size_t count,
			 size_t size)
{
	struct gathering gathering = {members, count, count < size, .last = *members,
				      .meeting = NONE};
	bool needs_times = false;

	for (size_t i = 0; i < count; i++) {
		gathering.root = is_root(draft, members[i]) ? members[i] : gathering.root;
		if (entry_time(draft, members[i]) > entry_time(draft, gathering.last))
			gathering.last = members[i];
		gathering.crosses_nodes |= are_apart(draft, members[i], *members);
	}
	for (size_t i = 0; i < count; i++)
		if (members[i]->completed != NONE)
			needs_times |= link_by_shape(draft, &gathering, members[i]);
	if (members[0]->posted != members[0]->completed)
		await_progress(draft, members, count);
	if (!needs_times)
		return;
	qsort_r(members, count, sizeof(*members), by_entry, draft);
	for (size_t i = 0; i < count; i++) {
		const struct link *link = members[i];

		if (link->completed == NONE ||
		    (must_await_all(draft, link) && could_await(draft, link, gathering.last)))
			continue;

		const bool has_root = shape_of(draft, link) == SHAPE_FROM_ROOT && gathering.root;
		const int64_t root_ns = has_root ? entry_time(draft, gathering.root) : 0;

		await_by_times(draft, &gathering, link,
			       MAX(start_time(draft, link->completed), root_ns));
	}
}

/* One member's collectives on one communicator, in order. */
struct series {
	const struct link **links;
	size_t count;
	size_t next;
	int64_t offset; /* added to its numbers, it gives those of the first member */
};

static int64_t number_at(const struct series *series, size_t index)
{
	/* Only a number's low bits are kept, so it counts from the series' first. */
	return (int64_t)series->links[0]->tag +
	       (series->links[index]->tag - series->links[0]->tag) + series->offset;
}

static const struct link *find_numbered(const struct series *series, int64_t number)
{
	size_t low = 0, high = series->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (number_at(series, middle) < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low < series->count && number_at(series, low) == number ? series->links[low] : NULL;
}

static bool must_await(const struct draft *draft, const struct link *link, const struct link *other)
{
	/* With no data for or from a root, a library may let a member go at once. */
	if (!link->size && shape_of(draft, link) != SHAPE_ALL)
		return false;
	return must_await_all(draft, link) ||
	       (shape_of(draft, link) == SHAPE_FROM_ROOT && is_root(draft, other));
}

/* How well an offset fits: few pairs that cannot be, and little time that waiting does not explain.
 */
struct fit {
	size_t pairs, conflicts;
	double unexplained_ns;
};

static void add_side(const struct draft *draft, struct fit *fit, const struct link *link,
		     const struct link *other)
{
	if (link->completed == NONE || !must_await(draft, link, other))
		return;
	fit->conflicts += !could_await(draft, link, other);

	const int64_t ready_ns = MAX(start_time(draft, link->completed), entry_time(draft, other));

	fit->unexplained_ns += (double)MAX(exit_time(draft, link) - ready_ns, 0);
}

static struct fit fit_of(const struct draft *draft, const struct series *first,
			 const struct series *series, int64_t offset)
{
	struct fit fit = {0};

	for (size_t i = 0; i < series->count; i += series->count / TRIALS + 1) {
		const struct link *link = series->links[i];
		const struct link *other = find_numbered(first, number_at(series, i) + offset);

		if (!other)
			continue;
		fit.pairs++;
		fit.conflicts += !calls_are_alike(place_of_op(draft->model, link->posted)->name,
						  place_of_op(draft->model, other->posted)->name);
		add_side(draft, &fit, link, other);
		add_side(draft, &fit, other, link);
	}
	return fit;
}

static bool fits_better(const struct fit *a, const struct fit *b, double margin)
{
	if (!a->pairs || !b->pairs)
		return a->pairs;

	const double a_wrong = (double)a->conflicts / (double)a->pairs;
	const double b_wrong = (double)b->conflicts / (double)b->pairs;

	if (2 * a->pairs < b->pairs || a_wrong > b_wrong)
		return false;
	return a_wrong < b_wrong - 0.05 ||
	       margin * a->unexplained_ns / (double)a->pairs < b->unexplained_ns / (double)b->pairs;
}

/* After an attach each member counts from its own first call. Order and overlap align them. */
static int64_t find_offset(const struct draft *draft, const struct series *first,
			   const struct series *series)
{
	const size_t middle = series->count / 2;
	const struct link *link = series->links[middle];
	const int64_t then_ns =
		link->completed == NONE ? entry_time(draft, link) : exit_time(draft, link);
	const struct fit as_numbered = fit_of(draft, first, series, 0);
	struct fit best = {0};
	int64_t best_offset = 0;
	size_t near = 0, high = first->count - 1;

	while (near < high) {
		const size_t at = near + (high - near + 1) / 2;

		if (entry_time(draft, first->links[at]) <= then_ns)
			near = at;
		else
			high = at - 1;
	}
	for (int64_t step = -REACH; step <= REACH; step++) {
		const int64_t offset = number_at(first, near) - number_at(series, middle) + step;
		const struct fit fit = fit_of(draft, first, series, offset);

		if (fits_better(&fit, &best, 1)) {
			best = fit;
			best_offset = offset;
		}
	}
	if (best.pairs < 3 && (as_numbered.pairs || best.conflicts))
		return 0;
	return fits_better(&best, &as_numbered, 4) ? best_offset : 0;
}

static void align(const struct draft *draft, struct series *all, size_t count)
{
	struct series *first = all;

	/* In a rooted collective, it is the root whose times say something of every member's. */
	for (struct series *series = all; series < all + count; series++)
		if (is_root(draft, series->links[series->count / 2]))
			first = series;
	for (struct series *series = all; series < all + count; series++)
		if (series != first)
			series->offset = find_offset(draft, first, series);
}

static void link_communicator(struct draft *draft, struct series *all, size_t count)
{
	const size_t size = draft->capture->comms[all->links[0]->comm].size;
	const bool is_in_background = draft->capture->comms[all->links[0]->comm].is_in_background;
	SCOPED const struct link **members = must_calloc(count, sizeof(*members));

	draft->model->world_size = MAX(draft->model->world_size, (int32_t)size);
	if (!draft->model->extent.has_start && !is_in_background)
		align(draft, all, count);
	for (;;) {
		int64_t number = INT64_MAX;
		size_t found = 0;

		for (struct series *series = all; series < all + count; series++)
			if (series->next < series->count)
				number = MIN(number, number_at(series, series->next));
		for (struct series *series = all; series < all + count; series++)
			if (series->next < series->count &&
			    number_at(series, series->next) == number)
				members[found++] = series->links[series->next++];
		if (!found)
			return;
		for (size_t i = 0; is_in_background && i < found; i++)
			draft->model->unawaited_excess += members[i]->completed == NONE ? 1 : -1;
		link_members(draft, members, found, size);
	}
}

/* With `by_rank`, a group is a member's of one communicator; else all with one name. */
static struct link_groups group(const struct draft *draft, const struct links *links, bool by_rank,
				size_t *count)
{
	SCOPED struct numbering *keys = must_calloc(1, sizeof(*keys));
	SCOPED uint32_t *group_of = must_calloc(links->count + 1, sizeof(*group_of));

	for (size_t i = 0; i < links->count; i++)
		group_of[i] =
			number_of(keys, links->items[i].comm, by_rank ? links->items[i].rank : 0);
	*count = keys->map.count;
	map_free(&keys->map);
	return link_groups_of(draft, links, group_of, *count);
}

static int by_communicator(const void *left, const void *right)
{
	const struct link *a = ((const struct series *)left)->links[0];
	const struct link *b = ((const struct series *)right)->links[0];

	return ORDER(a->comm, b->comm) ?: ORDER(a->rank, b->rank);
}

static void link_numbered(struct draft *draft)
{
	size_t count;
	struct link_groups groups = group(draft, &draft->collectives, true, &count);
	SCOPED struct series *all = must_calloc(count + 1, sizeof(*all));

	for (size_t i = 0; i < count; i++)
		all[i] = (struct series){&groups.links[groups.first[i]],
					 .count = groups.first[i + 1] - groups.first[i]};
	ARRAY_SORT(all, count, by_communicator);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && all[end].links[0]->comm == all[first].links[0]->comm)
			end++;
		link_communicator(draft, &all[first], end - first);
	}
	link_groups_free(&groups);
}

/* Calls of one name belong together if all had begun before any ended. */
static void link_unnumbered(struct draft *draft)
{
	size_t count;
	struct link_groups groups = group(draft, &draft->unnumbered, false, &count);

	for (size_t i = 0; i < count; i++) {
		const struct link **first = &groups.links[groups.first[i]];
		const struct link **end = &groups.links[groups.first[i + 1]];

		for (const struct link **next = first; first < end; first = next) {
			int64_t over_ns = exit_time(draft, *next++);

			for (; next < end && entry_time(draft, *next) < over_ns; next++)
				over_ns = MIN(over_ns, exit_time(draft, *next));
			if (next - first > 1)
				link_members(draft, first, (size_t)(next - first), 0);
			else if (draft->model->rank_count > 1 || (*first)->is_on_device)
				link_lacks_partner(draft, *first);
		}
	}
	link_groups_free(&groups);
}

void collectives_link(struct draft *draft)
{
	link_numbered(draft);
	link_unnumbered(draft);
}
