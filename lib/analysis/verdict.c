/* The first line of `why`: which cause is the one, or why none can be named. */
#include <inttypes.h>

#include "lib/analysis/phrases.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

#define MOST_RANK_RUNS 64
/* Past this share of noise, that nothing stands out from it says little. */
#define DEAFENING 0.6

static int find_causes(struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	struct causes *causes = &analysis->causes;

	if (analysis->has_causes || is_blank(model))
		return 0;

	const int error = causes_find(causes, model, room_for_replay(analysis));

	if (error) {
		causes_free(causes);
		*causes = (struct causes){0};
		return error;
	}
	analysis->has_causes = true;
	analysis->functions = must_calloc(causes->count + 1, sizeof(*analysis->functions));
	analysis->hardware = hardware_of(model);
	for (size_t i = 0; i < causes->count; i++) {
		analysis->functions[i] = function_of(model, &causes->items[i]);
		hardware_explain(&analysis->hardware, model, &causes->items[i]);
	}
	return 0;
}

static bool is_worthwhile(const struct model *model, int64_t gain_ns)
{
	return (double)gain_ns >= WORTHWHILE * (double)model->length_ns;
}

/* Whether each time that a cause struck, it cost less than two nodes' clocks may differ by. */
static bool is_below_clocks(const struct model *model, const struct cause *cause)
{
	const struct cell *cell = &model->cells[cause->cell];
	const int64_t error_ns = model->task->clock_error_ns;
	bool spans_nodes = false;

	for (size_t i = 1; i < model->rank_count; i++)
		spans_nodes |= model->ranks[i].node != model->ranks[0].node;
	if (!spans_nodes || !error_ns)
		return false;
	if (cause->kind == KIND_TRANSFER)
		return cell->flags & OP_CROSSES_NODES && cell->total_ns / cell->count < error_ns;
	return cause->type != CAUSE_EVERYWHERE && cause->gain_ns / cell->count < error_ns &&
	       cell_quantile(model, cell, 1) - cell_quantile(model, cell, 0.5) < error_ns;
}

static void put_blindness(struct buffer *out, const struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	struct rank_list untraced = untraced_ranks(model);

	buffer_printf(out, "%.0f%% of the time is spent in ",
		      100 * (double)analysis->causes.blind_ns / (double)model->length_ns);
	put_place(out, model,
		  activity_of(model, &model->cells[analysis->causes.blind_cell])->place);
	if (!untraced.count) {
		buffer_puts(out, " and its like, whose partners were not recorded");
		return;
	}
	buffer_puts(out, " and its like, and ");
	buffer_puts(out, rank_list_phrase(out, &untraced, false) == 1 ? " is not traced"
								      : " are not traced");
}

static bool has_operations(const struct model *model)
{
	return model->op_count > model->lane_count;
}

/* Appends why nothing can be said, if that is so. */
static void put_doubt(struct buffer *out, const struct analysis *analysis)
{
	const struct model *model = &analysis->model;
	const struct causes *causes = &analysis->causes;
	const struct cause *top = causes->count && is_worthwhile(model, causes->items->gain_ns)
					  ? causes->items
					  : NULL;
	const double length_ns = (double)model->length_ns;

	if (model->extent.is_spoilt)
		buffer_printf(out, "%" PRIu64 " events were lost", model->extent.lost);
	else if (!model->length_ns || !has_operations(model))
		buffer_puts(out, "too little was recorded");
	else if (model->unawaited_excess > 0 && model->rank_count > 1)
		buffer_puts(out, "no call is seen to wait for most collectives, as with "
				 "Future.wait(), so waiting looks like work");
	else if (is_worthwhile(model, causes->blind_ns) &&
		 (!top || causes->blind_ns > top->gain_ns))
		put_blindness(out, analysis);
	else if (top && is_below_clocks(model, top))
		buffer_printf(out, "what stands out is less than the clocks' error of %s",
			      readable_duration((double)model->task->clock_error_ns).text);
	else if (!top && model->lacks_device_times && !model->has_device_links)
		buffer_puts(out, "communication on the devices has only the times of its launches");
	else if (!top && (double)causes->noise_ns > DEAFENING * length_ns)
		buffer_printf(
			out,
			"irregular delays take %.0f%% of the time, as when ranks lack processors",
			100 * (double)causes->noise_ns / length_ns);
}

static enum verdict_kind verdict_for(const struct cause *cause)
{
	if (cause->type == CAUSE_UNEVEN)
		return VERDICT_UNEVEN;
	if (cause->type == CAUSE_SLOW_LINK)
		return VERDICT_COMMUNICATION;
	if (cause->type != CAUSE_EVERYWHERE)
		return VERDICT_RANKS;
	return cause->kind == KIND_TRANSFER || cause->kind == KIND_COPY ? VERDICT_COMMUNICATION
									: VERDICT_HOST;
}

static void name_top_cause(struct analysis *analysis)
{
	static const char *const names[] = {[VERDICT_RANKS] = "ranks ",
					    [VERDICT_UNEVEN] = "uneven work",
					    [VERDICT_COMMUNICATION] = "communication",
					    [VERDICT_HOST] = "host"};
	const struct model *model = &analysis->model;
	const struct cause *top = analysis->causes.items;
	struct verdict *verdict = &analysis->verdict;
	SCOPED_BUFFER sentence = {0};

	verdict->kind = verdict_for(top);
	verdict->site =
		site_of(model, activity_of(model, &model->cells[top->cell]), analysis->functions);
	put_cause(&sentence, analysis, 0);
	escape_plain(&analysis->cause, buffer_text(&sentence));
	buffer_printf(&analysis->line, "slowed by: %s", names[verdict->kind]);
	if (verdict->kind != VERDICT_RANKS)
		return;

	struct rank_list ranks = ranks_of(model, top);

	rank_list_plain(&analysis->line, &ranks, MOST_RANK_RUNS);
	verdict->culprits = analysis->culprits = ranks_of(model, top).ranks;
	verdict->culprit_count = top->rank_count;
}

static void judge(struct analysis *analysis)
{
	const struct causes *causes = &analysis->causes;
	SCOPED_BUFFER doubt = {0};

	analysis->verdict = (struct verdict){VERDICT_UNKNOWN, .site = ""};
	put_doubt(&doubt, analysis);
	if (doubt.size) {
		buffer_puts(&analysis->line, "unknown: ");
		escape_plain(&analysis->line, buffer_text(&doubt));
	} else if (causes->count && is_worthwhile(&analysis->model, causes->items->gain_ns)) {
		name_top_cause(analysis);
	} else {
		analysis->verdict.kind = VERDICT_NONE;
		buffer_puts(&analysis->line, "none");
	}
	analysis->verdict.line = buffer_text(&analysis->line);
	analysis->verdict.cause = buffer_text(&analysis->cause);
}

int analysis_verdict(struct analysis *analysis, struct verdict *verdict)
{
	const int error = find_causes(analysis);

	if (error)
		return error;
	if (!analysis->verdict.line)
		judge(analysis);
	*verdict = analysis->verdict;
	return 0;
}
