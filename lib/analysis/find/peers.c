#include "lib/analysis/find/peers.h"

#include <sys/param.h>

#include "lib/base/memory.h"

/* Counts that differ by less come from where the window's edges fall. */
static bool is_clearly_more(uint32_t count, uint32_t than)
{
	return count > than + than / 8 + 1;
}

static int64_t mean_of(const struct cell *cell)
{
	return cell->total_ns / cell->count;
}

static int by_total(const void *left, const void *right, void *cells)
{
	const struct cell *a = (const struct cell *)cells + *(const uint32_t *)left;
	const struct cell *b = (const struct cell *)cells + *(const uint32_t *)right;

	return ORDER(a->total_ns, b->total_ns) ?: ORDER(a, b);
}

static int by_count(const void *left, const void *right, void *cells)
{
	const struct cell *a = (const struct cell *)cells + *(const uint32_t *)left;
	const struct cell *b = (const struct cell *)cells + *(const uint32_t *)right;

	return ORDER(b->count, a->count) ?: by_total(left, right, cells);
}

/* A rank that does as much work as the usual one, in far fewer tasks, is a slow one of a pool. */
static void compare_in_pool(const struct model *model, uint32_t *alike, size_t count,
			    struct standing *standings)
{
	qsort_r(alike, count, sizeof(*alike), by_count, model->cells);

	const struct cell *usual = &model->cells[alike[(count - 1) / 2]];

	for (size_t i = 0; i < count && mean_of(usual); i++) {
		const struct cell *cell = &model->cells[alike[i]];

		if (!is_clearly_more(usual->count, cell->count) ||
		    llabs(cell->total_ns - usual->total_ns) > usual->total_ns / 4)
			continue;
		standings[alike[i]] = (struct standing){
			MAX(cell->total_ns - cell->count * mean_of(usual), 0), NONE,
			.tasks_missed =
				(double)cell->total_ns / (double)mean_of(usual) - cell->count};
	}
}

/* The peer is the median rank, or the quicker of two. */
static void compare_alike(const struct model *model, uint32_t *alike, size_t count,
			  struct standing *standings)
{
	qsort_r(alike, count, sizeof(*alike), by_total, model->cells);

	const uint32_t median = alike[(count - 1) / 2];
	const struct cell *peer = &model->cells[median];

	for (size_t i = (count + 1) / 2; i < count; i++) {
		const struct cell *cell = &model->cells[alike[i]];
		const int64_t due_ns = is_clearly_more(cell->count, peer->count)
					       ? peer->total_ns
					       : MAX(peer->total_ns, mean_of(peer) * cell->count);

		standings[alike[i]] =
			(struct standing){MAX(cell->total_ns - due_ns, 0), .peer = median};
	}
	compare_in_pool(model, alike, count, standings);
}

static bool is_rare(const struct model *model, const struct cell *cell)
{
	return activity_of(model, cell)->count < model->rank_count;
}

/* The median of the ranks' figures, or of two the lesser. */
static int64_t usual_of(const int64_t *by_rank, size_t count)
{
	SCOPED int64_t *sorted = must_calloc(count, sizeof(*sorted));

	memcpy(sorted, by_rank, count * sizeof(*sorted));
	return quantile_of(sorted, count, 0.5);
}

/*
 * A rank at the edge of a grid makes other calls than the rest, so its work lies in activities that
 * not all share. These get the blame for whatever else its whole work of that kind exceeds its
 * peers'.
 */
static void compare_rare(const struct model *model, enum kind kind, struct standing *standings)
{
	const size_t ranks = model->rank_count;
	SCOPED int64_t *total = must_calloc(3 * ranks, sizeof(*total));
	int64_t *explained = total + ranks, *rare = explained + ranks;

	FOR_EACH_CELL(model) {
		const int64_t excess_ns = standings[cell - model->cells].excess_ns;

		if (activity_of(model, cell)->kind != kind)
			continue;
		total[cell->rank] += cell->total_ns;
		explained[cell->rank] += excess_ns;
		rare[cell->rank] += is_rare(model, cell) ? cell->total_ns - excess_ns : 0;
	}

	const int64_t usual_ns = usual_of(total, ranks);

	FOR_EACH_CELL(model) {
		struct standing *standing = &standings[cell - model->cells];
		const int64_t left_ns = total[cell->rank] - usual_ns - explained[cell->rank];

		if (activity_of(model, cell)->kind != kind || !is_rare(model, cell) ||
		    left_ns <= 0 || !rare[cell->rank] || standing->tasks_missed > 0)
			continue;

		const double share = MIN((double)left_ns / (double)rare[cell->rank], 1);
		const int64_t more_ns =
			(int64_t)(share * (double)(cell->total_ns - standing->excess_ns));

		if (more_ns > standing->excess_ns / 8)
			*standing = (struct standing){standing->excess_ns + more_ns, .peer = NONE};
	}
}

/*
 * A master has no peers: it makes calls that no other rank does. Its work is serial as far as it
 * holds more of the critical path than the others do, which in a relay of equals it does not.
 */
static void find_serial_work(const struct model *model, struct standing *standings)
{
	const size_t ranks = model->rank_count;
	SCOPED uint32_t *user = must_calloc(model->words.place_count, sizeof(*user)); /* 1 + rank */
	SCOPED int64_t *on_path = must_calloc(ranks, sizeof(*on_path));

	FOR_EACH_CELL(model) {
		uint32_t *only = &user[activity_of(model, cell)->place];

		*only = !*only || *only == cell->rank + 1 ? cell->rank + 1 : NONE;
		if (activity_of(model, cell)->kind != KIND_TRANSFER)
			on_path[cell->rank] += cell->on_path_ns;
	}

	const int64_t usual_ns = usual_of(on_path, ranks);

	FOR_EACH_CELL(model) {
		const struct activity *activity = activity_of(model, cell);

		if (activity->kind != KIND_TRANSFER && activity->count == 1 &&
		    (user[activity->place] != NONE ||
		     (activity->before != NONE && user[activity->before] != NONE)))
			standings[cell - model->cells].serial_ns =
				ranks > 2 && on_path[cell->rank] > 2 * usual_ns ? cell->total_ns
										: 0;
	}
}

struct standing *peers_compare(const struct model *model)
{
	struct standing *standings = must_calloc(model->cell_count + 1, sizeof(*standings));
	SCOPED uint32_t *alike = must_calloc(model->rank_count + 1, sizeof(*alike));

	if (model->rank_count < 2)
		return standings;
	for (size_t i = 0; i < model->activity_count; i++) {
		const struct activity *activity = &model->activities[i];

		if (activity->kind == KIND_TRANSFER || activity->count < 2 ||
		    activity->count > model->rank_count)
			continue;
		memcpy(alike, &model->alike[activity->first], activity->count * sizeof(*alike));
		compare_alike(model, alike, activity->count, standings);
	}
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (kind != KIND_TRANSFER)
			compare_rare(model, kind, standings);
	find_serial_work(model, standings);
	return standings;
}

static void shorten(struct mending *mending, uint32_t point, int64_t to_ns)
{
	const int64_t cut_ns = MAX(mending->own[point] - to_ns, 0);

	mending->own[point] -= cut_ns;
	mending->largest_cut_ns = MAX(mending->largest_cut_ns, cut_ns);
}

/* A cell's times, cut into this many equal shares from the shortest to the longest. */
#define MOST_KNOTS 1024

/* Returns how many. The last is the longest time of all, so that a rare pause is not missed. */
static size_t find_knots(const struct model *model, const struct cell *cell, int64_t *knots)
{
	const size_t count = cell_sample(model, cell, knots, MOST_KNOTS);
	int64_t longest_ns = 0;

	FOR_EACH_MEMBER(model, cell)
		longest_ns = MAX(longest_ns, model->own[*member]);
	quantile_of(knots, count, 1);
	knots[count - 1] = longest_ns;
	return count;
}

static size_t knot_of(const int64_t *knots, size_t count, int64_t ns)
{
	size_t low = 0, high = count - 1;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (knots[middle] < ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The nth shortest time becomes the peer's nth shortest: long steps that all have stay long. */
static void copy_peer(const struct model *model, const struct cell *cell, const struct cell *peer,
		      struct mending *mending)
{
	int64_t own[MOST_KNOTS], theirs[MOST_KNOTS];
	const size_t own_count = find_knots(model, cell, own);
	const size_t their_count = find_knots(model, peer, theirs);
	const double scale =
		is_clearly_more(cell->count, peer->count) ? (double)peer->count / cell->count : 1;

	FOR_EACH_MEMBER(model, cell) {
		const size_t knot = knot_of(own, own_count, model->own[*member]);
		const int64_t their_ns = theirs[(2 * knot + 1) * their_count / (2 * own_count)];

		shorten(mending, *member, (int64_t)(scale * (double)their_ns));
	}
}

void mend_longest(const struct model *model, const struct cell *cell, int64_t cut_ns,
		  struct mending *mending)
{
	int64_t low = 0, high = cell->total_ns;

	/* The highest ceiling that takes that much off, to a thousandth. */
	while (cut_ns < cell->total_ns && high - low > 1 + high / 1000) {
		const int64_t middle = low + (high - low) / 2;
		int64_t above_ns = 0;

		FOR_EACH_MEMBER(model, cell)
			above_ns += MAX(model->own[*member] - middle, 0);
		*(above_ns >= cut_ns ? &low : &high) = middle;
	}
	FOR_EACH_MEMBER(model, cell)
		shorten(mending, *member, low);
}

/* The tasks would be shared out anew, so each member of the pool has that much less to do. */
static void speed_pool_up(const struct model *model, const struct cell *slow, double tasks_missed,
			  struct mending *mending)
{
	const struct activity *activity = activity_of(model, slow);
	const uint32_t *alike = &model->alike[activity->first];
	double tasks = 0;

	for (size_t i = 0; i < activity->count; i++)
		tasks += model->cells[alike[i]].count;
	for (size_t i = 0; i < activity->count; i++)
		FOR_EACH_MEMBER(model, &model->cells[alike[i]])
			shorten(mending, *member,
				(int64_t)((double)mending->own[*member] * tasks /
					  (tasks + tasks_missed)));
}

void mend_like_peers(const struct model *model, const struct cell *cell,
		     const struct standing *standing, struct mending *mending)
{
	if (standing->excess_ns <= model->length_ns / 20000)
		return;
	if (standing->tasks_missed > 0)
		speed_pool_up(model, cell, standing->tasks_missed, mending);
	else if (standing->peer != NONE)
		copy_peer(model, cell, &model->cells[standing->peer], mending);
	else
		mend_longest(model, cell, standing->excess_ns, mending);
}
