#include "lib/analysis/find/overheads.h"

#include <sys/param.h>

#include "lib/analysis/find/transfers.h"
#include "lib/analysis/model/replay.h"
#include "lib/base/memory.h"

/*
 * Takes a kind's times away, as far as they are steady. With `is_whole`, a cell that is mostly
 * steady goes altogether: that it varies too is no reason to understate the gain.
 */
static struct cause try_overhead(struct search *search, enum kind kind, bool is_whole)
{
	const struct model *model = search->model;
	SCOPED int64_t *weights = must_calloc(model->cell_count, sizeof(*weights));
	struct cause cause = {CAUSE_EVERYWHERE, .kind = kind};

	replay_reset(model, search->own);
	FOR_EACH_CELL(model) {
		const struct standing *standing = standing_of(search, cell);

		if (kind_of(search, cell) != kind || is_trifling(model, cell))
			continue;

		/* What a rank spends beyond its peers is a cause of its own. */
		const double common = 1 - (double)MAX(standing->excess_ns, standing->serial_ns) /
						  (double)cell->total_ns;
		int64_t limit_ns = steady_limit(model, cell), steady_ns = 0;

		FOR_EACH_MEMBER(model, cell)
			steady_ns += MIN(model->own[*member], limit_ns);
		if (is_whole && steady_ns >= cell->total_ns / 3)
			limit_ns = INT64_MAX;
		FOR_EACH_MEMBER(model, cell)
			search->own[*member] -=
				MIN((int64_t)((is_whole && common > 0.7 ? 1 : common) *
					      (double)model->own[*member]),
				    limit_ns);
		weights[cell - model->cells] =
			(int64_t)(common * (double)cell->on_path_ns * (double)steady_ns /
				  (double)cell->total_ns);
	}
	cause.gain_ns = replay_gain(search);
	cause.cell = heaviest(model, weights, &cause.share);
	return cause;
}

/* The cause that all ranks' time of one kind is. Sets the part of its gain that is steady. */
static struct cause weigh_overhead(struct search *search, enum kind kind, int64_t *steady_ns)
{
	int64_t on_path_ns = 0;

	FOR_EACH_CELL(search->model)
		on_path_ns += kind_of(search, cell) == kind ? cell->on_path_ns : 0;

	const struct cause steady = on_path_ns < share_of_run(search, LISTED)
					    ? (struct cause){CAUSE_EVERYWHERE, .kind = kind}
					    : try_overhead(search, kind, false);

	*steady_ns = steady.gain_ns;
	return steady.gain_ns < 2 * share_of_run(search, WORTHWHILE)
		       ? steady
		       : try_overhead(search, kind, true);
}

/* A slow link takes the place of all communication, if it is most of that. */
static void find_slow_transfers(struct search *search)
{
	const struct model *model = search->model;
	int64_t steady_ns;
	struct cause cause = weigh_overhead(search, KIND_TRANSFER, &steady_ns);

	if (cause.gain_ns < share_of_run(search, LISTED))
		return;

	const struct slow_links links = slow_links_of(model);

	if (links.rank != NONE) {
		replay_reset(model, search->own);
		mend_links(model, &links, search->own);

		const int64_t gain_ns = replay_gain(search);

		if (3 * gain_ns > 2 * cause.gain_ns)
			cause = (struct cause){links.is_the_rank ? CAUSE_SLOW_SENDER
								 : CAUSE_SLOW_LINK,
					       KIND_TRANSFER,
					       gain_ns,
					       one_rank(links.rank),
					       1,
					       links.cell,
					       links.excess_ns,
					       .share = 1};
	}
	free(links.usual_ns);
	add_cause(search, cause, steady_ns, 0);
}

void measure_doubts(struct search *search)
{
	const struct model *model = search->model;
	struct causes *causes = search->causes;
	int64_t blind_ns = 0, worst_ns = 0;

	replay_reset(model, search->own);
	FOR_EACH_CELL(model) {
		if (is_work(kind_of(search, cell)) || activity_of(model, cell)->is_blind ||
		    is_trifling(model, cell))
			continue;

		const int64_t limit_ns = steady_limit(model, cell);

		FOR_EACH_MEMBER(model, cell)
			search->own[*member] = MIN(search->own[*member], limit_ns);
	}
	causes->noise_ns = replay_gain(search);
	FOR_EACH_CELL(model)
		if (activity_of(model, cell)->is_blind && cell->on_path_ns) {
			blind_ns += cell->on_path_ns;
			if (cell->on_path_ns > worst_ns)
				causes->blind_cell = (uint32_t)(cell - model->cells);
			worst_ns = MAX(worst_ns, cell->on_path_ns);
		}
	if (blind_ns < share_of_run(search, LISTED))
		return;
	replay_reset(model, search->own);
	FOR_EACH_CELL(model)
		if (activity_of(model, cell)->is_blind)
			FOR_EACH_MEMBER(model, cell)
				search->own[*member] = 0;
	causes->blind_ns = replay_gain(search);
}

void find_overheads(struct search *search)
{
	find_slow_transfers(search);
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (kind != KIND_COMPUTE && kind != KIND_KERNEL && kind != KIND_TRANSFER) {
			int64_t steady_ns;
			const struct cause cause = weigh_overhead(search, kind, &steady_ns);

			/* A loader's worker that hands over a batch needs a processor too. */
			add_cause(search, cause, steady_ns,
				  kind == KIND_INPUT ? NOISE_IN_A_RANK : 0);
		}
}
