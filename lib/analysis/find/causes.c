#include "lib/analysis/find/causes.h"

#include <sys/param.h>

#include "lib/analysis/find/overheads.h"
#include "lib/analysis/model/replay.h"
#include "lib/base/memory.h"

/* Ranks are one cause if the least slow of them has this share of the slowest's excess. */
#define ALIKE 0.75
#define MOST_GROUPS 3
/* With this many times to go by, what happened only once is chance, unless it is this large. */
#define SEVERAL 4
#define GLARING 0.2
/* A backward pass takes at most about this many times as long as its forward pass. */
#define BACKWARD_TO_FORWARD 4

static bool is_glaring(const struct search *search, int64_t gain_ns)
{
	return gain_ns >= share_of_run(search, GLARING) + 2 * search->causes->noise_ns;
}

/* The ranks that are slower than their peers at one kind of work, the slowest first. */
struct suspects {
	enum kind kind;
	int64_t *excess_ns; /* by rank */
	uint32_t *position; /* by rank: in `ranks`, or NONE */
	uint32_t *ranks;
	size_t count;
};

static int slowest_first(const void *left, const void *right, void *excess)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return ORDER(((const int64_t *)excess)[b], ((const int64_t *)excess)[a]) ?: ORDER(a, b);
}

static bool is_among(const struct search *search, const struct suspects *suspects,
		     const struct cell *cell, size_t first, size_t end)
{
	const uint32_t position = suspects->position[cell->rank];

	return position >= first && position < end && kind_of(search, cell) == suspects->kind;
}

/* Whether the run did anything that matters several times. */
static bool loops(const struct model *model)
{
	int64_t repeated_ns = 0;

	FOR_EACH_CELL(model)
		repeated_ns += cell->count >= SEVERAL ? cell->on_path_ns : 0;
	return repeated_ns > model->length_ns / 2;
}

/* Whether the time is only that which a thread of the runtime's takes to wake up. */
static bool is_scheduled(const struct model *model, const struct cell *cell)
{
	return activity_of(model, cell)->kind == KIND_LAUNCH &&
	       activity_of(model, cell)->phase != PHASE_BETWEEN;
}

/* Noise only adds time, and not every time. It cannot make a cell's shorter times this long. */
static bool is_steadily_slow(const struct search *search, const struct cell *cell)
{
	const struct model *model = search->model;
	const struct standing *standing = standing_of(search, cell);

	if (cell->count < 2 * SEVERAL || is_scheduled(model, cell))
		return false;

	const int64_t usual_ns =
		standing->peer == NONE ? (cell->total_ns - standing->excess_ns) / cell->count
				       : cell_quantile(model, &model->cells[standing->peer], 0.15);

	return (cell_quantile(model, cell, 0.15) - usual_ns) * cell->count >=
		       standing->excess_ns / 2 &&
	       standing->excess_ns >= share_of_run(search, WORTHWHILE);
}

/* The nth longest of a cell's times, for an n of at most SEVERAL. */
static int64_t nth_longest(const struct model *model, const struct cell *cell, size_t n)
{
	int64_t longest[SEVERAL] = {0};

	FOR_EACH_MEMBER(model, cell) {
		int64_t ns = model->own[*member];

		for (size_t i = 0; i < n; i++) {
			const int64_t shorter = MIN(ns, longest[i]);

			longest[i] = MAX(ns, longest[i]);
			ns = shorter;
		}
	}
	return longest[n - 1];
}

/* Noise strikes all ranks alike. It does not give one of them three times far beyond its peer's. */
static bool pauses_often(const struct search *search, const struct cell *cell)
{
	const struct model *model = search->model;
	const struct standing *standing = standing_of(search, cell);

	if (standing->peer == NONE || activity_of(model, cell)->kind == KIND_LAUNCH)
		return false;

	const struct cell *peer = &model->cells[standing->peer];
	const int64_t usual_ns = cell_quantile(model, peer, 0.5);
	const int64_t pause_ns = nth_longest(model, cell, 3) - usual_ns;

	return pause_ns > usual_ns && pause_ns > 3 * (nth_longest(model, peer, 1) - usual_ns);
}

/* A backward pass has no lines of its own: it is slow for what the forward pass has done. */
static bool is_backward(const struct model *model, const struct cell *cell)
{
	const uint32_t scope = activity_of(model, cell)->scope;

	return scope &&
	       !strcmp(model->words.places[model->scopes[scope].place].name->text, "backward");
}

/* Mends the suspects from `first` up to `end`. */
static struct cause try_suspects(struct search *search, const struct suspects *suspects,
				 size_t first, size_t end, int64_t *sure_ns)
{
	const struct model *model = search->model;
	struct cause cause = {CAUSE_SLOW_RANKS, suspects->kind, .rank_count = end - first};
	struct mending mending = {search->own, 0};
	int64_t worst_ns = -1;

	replay_reset(model, search->own);
	FOR_EACH_CELL(model) {
		const struct standing *standing = standing_of(search, cell);
		/* What lies on the critical path comes first, and what is hidden only after it. */
		const int64_t weight_ns =
			(MIN(standing->excess_ns, cell->on_path_ns) + standing->excess_ns / 16) /
			(is_backward(model, cell) ? BACKWARD_TO_FORWARD : 1);

		if (!is_among(search, suspects, cell, first, end))
			continue;
		mend_like_peers(model, cell, standing, &mending);
		if (weight_ns > worst_ns) {
			worst_ns = weight_ns;
			cause.cell = (uint32_t)(cell - model->cells);
		}
	}

	const struct cell *worst = &model->cells[cause.cell];

	cause.gain_ns = replay_gain(search);
	cause.excess_ns = suspects->excess_ns[worst->rank];
	cause.share = (double)standing_of(search, worst)->excess_ns / (double)cause.excess_ns;
	*sure_ns = cause.gain_ns;
	/* No noise makes a rank collect its garbage, or write a checkpoint. */
	if (suspects->kind == KIND_GC || suspects->kind == KIND_CHECKPOINT ||
	    is_steadily_slow(search, worst) || pauses_often(search, worst))
		*sure_ns = model->length_ns;
	else if (suspects->kind == KIND_LAUNCH)
		*sure_ns -= mending.largest_cut_ns + search->causes->noise_ns;
	else if (!is_glaring(search, cause.gain_ns) && loops(model))
		*sure_ns -= mending.largest_cut_ns;
	return cause;
}

static size_t end_of_group(const struct suspects *suspects, size_t first)
{
	const double least_ns = ALIKE * (double)suspects->excess_ns[suspects->ranks[first]];
	size_t end = first + 1;

	while (end < suspects->count &&
	       (double)suspects->excess_ns[suspects->ranks[end]] >= least_ns)
		end++;
	return end;
}

static void add_suspects(struct search *search, const struct suspects *suspects, size_t first,
			 struct cause cause, int64_t sure_ns)
{
	/* Most ranks can be slow only if each is in its turn. */
	if (2 * cause.rank_count > search->model->rank_count) {
		cause.type = CAUSE_UNEVEN;
		cause.rank_count = 0;
	} else {
		cause.ranks = must_calloc(cause.rank_count, sizeof(*cause.ranks));
		memcpy(cause.ranks, &suspects->ranks[first],
		       cause.rank_count * sizeof(*cause.ranks));
		ARRAY_SORT(cause.ranks, cause.rank_count, compare_indexes);
	}
	add_cause(search, cause, sure_ns, NOISE_IN_A_RANK);
}

/* The first cause has as many of the slowest as it takes to get a fair part of all the gain. */
static void weigh_suspects(struct search *search, const struct suspects *suspects)
{
	size_t end = end_of_group(suspects, 0);
	int64_t sure_ns, all_sure_ns = 0;
	struct cause cause = try_suspects(search, suspects, 0, end, &sure_ns);
	const struct cause all = end < suspects->count ? try_suspects(search, suspects, 0,
								      suspects->count, &all_sure_ns)
						       : cause;
	const int64_t worthwhile_ns = share_of_run(search, WORTHWHILE);

	for (int tries = 1; end < suspects->count && all.gain_ns >= worthwhile_ns &&
			    cause.gain_ns < MAX(all.gain_ns / 4, worthwhile_ns);
	     tries++) {
		end = tries < MOST_GROUPS ? end_of_group(suspects, end) : suspects->count;
		sure_ns = all_sure_ns;
		cause = end < suspects->count ? try_suspects(search, suspects, 0, end, &sure_ns)
					      : all;
	}
	cause.all_gain_ns = end < suspects->count ? all.gain_ns : 0;
	add_suspects(search, suspects, 0, cause, sure_ns);
	for (int groups = 1; groups < MOST_GROUPS && end < suspects->count &&
			     suspects->excess_ns[suspects->ranks[end]] >= worthwhile_ns;
	     groups++) {
		const size_t first = end;

		end = end_of_group(suspects, first);
		cause = try_suspects(search, suspects, first, end, &sure_ns);
		add_suspects(search, suspects, first, cause, sure_ns);
	}
}

static void find_slow_ranks(struct search *search, enum kind kind)
{
	const struct model *model = search->model;
	SCOPED int64_t *excess_ns = must_calloc(model->rank_count, sizeof(*excess_ns));
	SCOPED uint32_t *position = must_calloc(model->rank_count, sizeof(*position));
	SCOPED uint32_t *ranks = must_calloc(model->rank_count, sizeof(*ranks));
	struct suspects suspects = {kind, excess_ns, position, ranks, 0};
	int64_t least_ns = share_of_run(search, LISTED) + 1;

	FOR_EACH_CELL(model)
		if (kind_of(search, cell) == kind)
			excess_ns[cell->rank] += standing_of(search, cell)->excess_ns;
	for (uint32_t rank = 0; rank < model->rank_count; rank++)
		least_ns = MAX(least_ns, excess_ns[rank] / 5);
	for (uint32_t rank = 0; rank < model->rank_count; rank++) {
		position[rank] = NONE;
		if (excess_ns[rank] >= least_ns)
			ranks[suspects.count++] = rank;
	}
	qsort_r(ranks, suspects.count, sizeof(*ranks), slowest_first, excess_ns);
	for (uint32_t i = 0; i < suspects.count; i++)
		position[ranks[i]] = i;
	if (suspects.count)
		weigh_suspects(search, &suspects);
}

/* It takes the place of a lesser cause that has the same cell. */
static void find_serial_work(struct search *search)
{
	const struct model *model = search->model;
	struct causes *causes = search->causes;
	struct mending mending = {search->own, 0};
	const struct cell *worst = NULL;

	FOR_EACH_CELL(model)
		if (standing_of(search, cell)->serial_ns &&
		    cell->on_path_ns > (worst ? worst->on_path_ns : share_of_run(search, LISTED)))
			worst = cell;
	if (!worst)
		return;
	replay_reset(model, search->own);
	mend_longest(model, worst, worst->total_ns, &mending);

	const int64_t gain_ns = replay_gain(search);
	const uint32_t cell = (uint32_t)(worst - model->cells);

	/* The stages of a pipeline have no peers either, but they work at the same time. */
	if (gain_ns < worst->total_ns * 3 / 4)
		return;
	for (struct cause *other = causes->items; other < causes->items + causes->count; other++)
		if (other->cell == cell && other->type == CAUSE_SLOW_RANKS) {
			if (other->gain_ns >= gain_ns - gain_ns / 8)
				return;
			free(other->ranks);
			*other = causes->items[--causes->count];
			break;
		}
	add_cause(search,
		  (struct cause){CAUSE_SERIAL, kind_of(search, worst), gain_ns,
				 one_rank(worst->rank), 1, cell, worst->total_ns, .share = 1},
		  !is_glaring(search, gain_ns) ? gain_ns - mending.largest_cut_ns : gain_ns,
		  NOISE_IN_A_RANK);
}

/*
 * If each rank took its mean time in every step, steps that are long for all would gain nothing,
 * and steps that are long for one would. That tells whether work is uneven. The gain is that of
 * cutting the long times to the usual ones, as far as evening them out bears that out.
 */
static void find_uneven_work(struct search *search)
{
	const struct model *model = search->model;
	const int64_t ranks = (int64_t)model->rank_count;
	SCOPED int64_t *above_ns = must_calloc(model->cell_count, sizeof(*above_ns));
	struct cause cause = {.type = CAUSE_UNEVEN};
	int64_t largest_ns = 0;

	replay_reset(model, search->own);
	FOR_EACH_CELL(model)
		if (is_work(kind_of(search, cell)) && !is_trifling(model, cell))
			FOR_EACH_MEMBER(model, cell)
				search->own[*member] = cell->total_ns / cell->count;

	const int64_t evened_ns = replay_gain(search);

	if (evened_ns < share_of_run(search, LISTED))
		return;
	replay_reset(model, search->own);
	FOR_EACH_CELL(model) {
		if (!is_work(kind_of(search, cell)) || is_trifling(model, cell))
			continue;

		const int64_t usual_ns = cell_quantile(model, cell, 0.4);

		FOR_EACH_MEMBER(model, cell) {
			const int64_t over_ns = MAX(model->own[*member] - usual_ns, 0);

			search->own[*member] -= over_ns;
			above_ns[cell - model->cells] += over_ns;
			largest_ns = MAX(largest_ns, over_ns);
		}
	}

	const int64_t cut_ns = replay_gain(search), spared_ns = evened_ns + evened_ns / (ranks - 1);

	cause.gain_ns = cut_ns > spared_ns + spared_ns / 4 ? spared_ns : MAX(cut_ns, evened_ns);
	cause.cell = heaviest(model, above_ns, &cause.share);
	cause.kind = kind_of(search, &model->cells[cause.cell]);
	add_cause(search, cause, evened_ns - largest_ns, NOISE_IN_ALL);
}

static int best_first(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	return ORDER(b->gain_ns, a->gain_ns) ?: ORDER(b->excess_ns, a->excess_ns) ?: ORDER(a->cell, b->cell);
}

int causes_find(struct causes *causes, const struct model *model, int64_t *own)
{
	SCOPED struct standing *standings = peers_compare(model);
	struct search search = {model, causes, standings, own, 0};

	*causes = (struct causes){0};
	measure_doubts(&search);
	if (model->rank_count > 1) {
		for (enum kind kind = 0; kind < KIND_COUNT; kind++)
			find_slow_ranks(&search, kind);
		find_serial_work(&search);
		find_uneven_work(&search);
	}
	find_overheads(&search);
	ARRAY_SORT(causes->items, causes->count, best_first);
	return search.error;
}

void causes_free(struct causes *causes)
{
	for (size_t i = 0; i < causes->count; i++)
		free(causes->items[i].ranks);
	free(causes->items);
}
