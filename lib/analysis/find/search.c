#include "lib/analysis/find/search.h"

#include <sys/param.h>

#include "lib/analysis/model/replay.h"
#include "lib/base/memory.h"

int64_t replay_gain(struct search *search)
{
	search->error = search->error ?: task_advance(search->model->task, 1, 1);
	return search->error ? 0 : search->model->length_ns - replay(search->model, search->own, 0);
}

void add_cause(struct search *search, struct cause cause, int64_t sure_ns, double noise_share)
{
	struct causes *causes = search->causes;
	const int64_t worthwhile_ns = share_of_run(search, WORTHWHILE);
	const int64_t noise_ns = (int64_t)(noise_share * (double)causes->noise_ns);

	if (cause.gain_ns >= worthwhile_ns && sure_ns < worthwhile_ns * 3 / 4 + noise_ns) {
		causes->doubtful_ns = MAX(causes->doubtful_ns, cause.gain_ns);
		free(cause.ranks);
	} else if (cause.gain_ns >= share_of_run(search, LISTED) ||
		   (cause.type == CAUSE_SLOW_RANKS && cause.excess_ns >= worthwhile_ns)) {
		*ARRAY_PUSH(causes->items, causes->count) = cause;
	} else {
		free(cause.ranks);
	}
}

uint32_t *one_rank(uint32_t rank)
{
	uint32_t *ranks = must_calloc(1, sizeof(*ranks));

	*ranks = rank;
	return ranks;
}

uint32_t heaviest(const struct model *model, const int64_t *weights, double *share)
{
	int64_t most_ns = -1, all_ns = 0;
	uint32_t found = 0;

	for (size_t i = 0; i < model->activity_count; i++) {
		const uint32_t *alike = &model->alike[model->activities[i].first];
		uint32_t best = *alike;
		int64_t sum_ns = 0;

		for (size_t j = 0; j < model->activities[i].count; j++) {
			sum_ns += weights[alike[j]];
			best = weights[alike[j]] > weights[best] ? alike[j] : best;
		}
		all_ns += sum_ns;
		found = sum_ns > most_ns ? best : found;
		most_ns = MAX(most_ns, sum_ns);
	}
	*share = all_ns ? (double)most_ns / (double)all_ns : 0;
	return found;
}
