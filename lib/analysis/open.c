#include "lib/analysis/model/build.h"
#include "lib/analysis/state.h"

int analysis_open(struct analysis **opened, struct task *task, const struct window *window,
		  const struct step_bounds *steps)
{
	struct analysis *analysis = *opened = must_calloc(1, sizeof(*analysis));

	analysis->steps = *steps;
	return model_build(&analysis->model, task, window->from_ns, window->to_ns, steps->bounds,
			   steps->count);
}

void analysis_close(struct analysis *analysis)
{
	for (size_t i = 0; analysis->functions && i < analysis->causes.count; i++)
		free(analysis->functions[i].name);
	free(analysis->functions);
	causes_free(&analysis->causes);
	hardware_free(&analysis->hardware);
	free(analysis->delays.items);
	buffer_free(&analysis->line);
	buffer_free(&analysis->cause);
	free(analysis->culprits);
	free(analysis->blame);
	free(analysis->waiting);
	free(analysis->own);
	model_free(&analysis->model);
	free(analysis);
}

uint64_t analysis_most_events(size_t node_count)
{
	return capture_most_events(node_count);
}

struct covered analysis_covered(const struct analysis *analysis)
{
	const struct model *model = &analysis->model;

	return (struct covered){model->extent.from_ns, model->extent.from_ns + model->length_ns,
				model->extent.is_cut};
}
