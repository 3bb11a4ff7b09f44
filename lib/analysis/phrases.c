#include "lib/analysis/phrases.h"

#include <inttypes.h>

#include "lib/analysis/find/transfers.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

#define LONGEST_NAME 120

const char *const kind_names[KIND_COUNT] = {
	[KIND_COMPUTE] = "compute",
	[KIND_KERNEL] = "kernel",
	[KIND_COPY] = "copy",
	[KIND_CALL] = "call",
	[KIND_TRANSFER] = "transfer",
	[KIND_LAUNCH] = "launch",
	[KIND_INPUT] = "input",
	[KIND_GC] = "gc",
	[KIND_CHECKPOINT] = "checkpoint",
};

const char *kind_of_cause(const struct model *model, const struct cause *cause)
{
	if (cause->hindrance.share >= HINDERS_CHIEFLY)
		return cause->kind == KIND_KERNEL ? "throttled" : "descheduled";
	return kind_names[activity_of(model, &model->cells[cause->cell])->kind];
}

static void put_briefly(struct buffer *out, const char *name, const char *site)
{
	const size_t length = whole_characters(name, LONGEST_NAME);

	buffer_printf(out, "%.*s%s", (int)length, name, name[length] ? "..." : "");
	if (*site)
		buffer_printf(out, " (%s)", site);
}

void put_place(struct buffer *out, const struct model *model, uint32_t place)
{
	put_briefly(out, model->words.places[place].name->text,
		    model->words.places[place].site->text);
}

/* Where the host's work begins or ends. */
static void put_edge(struct buffer *out, const struct model *model, uint32_t place)
{
	if (place == NONE) {
		buffer_puts(out, "the start");
		return;
	}
	if (model->words.places[place].type == EVENT_RANGE)
		buffer_puts(out, "range ");
	put_place(out, model, place);
}

static void put_between(struct buffer *out, const struct model *model,
			const struct activity *activity)
{
	buffer_puts(out, "between ");
	put_edge(out, model, activity->before);
	buffer_puts(out, " and ");
	put_edge(out, model, activity->place);
}

static const struct place *innermost_range(const struct model *model,
					   const struct activity *activity)
{
	return activity->scope ? &model->words.places[model->scopes[activity->scope].place] : NULL;
}

static bool is_whole_range(const struct model *model, const struct activity *activity)
{
	return activity->scope && activity->before == activity->place &&
	       activity->place == model->scopes[activity->scope].place;
}

const char *site_of(const struct model *model, const struct activity *activity,
		    const struct function *function)
{
	if (function && function->site)
		return function->site->text;
	return model->words.places[activity->before == NONE ? activity->place : activity->before]
		.site->text;
}

void put_activity(struct buffer *out, const struct model *model, const struct activity *activity,
		  const struct function *function)
{
	if (function && function->name)
		buffer_puts(out, function->name);
	else if (activity->phase != PHASE_BETWEEN || is_whole_range(model, activity))
		buffer_puts(out, model->words.places[activity->place].name->text);
	else if (activity->scope)
		buffer_printf(out, "%s, ", innermost_range(model, activity)->name->text);
	if (activity->phase == PHASE_BETWEEN && !(function && function->name) &&
	    !is_whole_range(model, activity))
		put_between(out, model, activity);
}

void put_where(struct buffer *out, const struct model *model, const struct activity *activity,
	       const struct function *function)
{
	const struct place *place = &model->words.places[activity->place];

	if (function && function->name) {
		buffer_puts(out, "in ");
		put_briefly(out, function->name, function->site ? function->site->text : "");
		if (function->site)
			return;
		buffer_puts(out, ", ");
	} else if (activity->phase == PHASE_BETWEEN && activity->scope) {
		buffer_puts(out, "in range ");
		put_place(out, model, model->scopes[activity->scope].place);
		if (is_whole_range(model, activity))
			return;
		buffer_puts(out, ", ");
	}
	if (activity->phase == PHASE_BETWEEN) {
		put_between(out, model, activity);
		return;
	}
	buffer_puts(out, activity->phase == PHASE_QUEUED ? "in launching " : "in ");
	buffer_puts(out, place->type == EVENT_KERNEL ? "kernel "
			 : place->type == EVENT_COPY ? "the copy "
						     : "");
	put_place(out, model, activity->place);
}

struct pace pace_of(const struct analysis *analysis)
{
	const struct covered covered = analysis_covered(analysis);
	const int64_t *bounds = analysis->steps.bounds;
	struct pace pace = {0};

	for (size_t i = 0; i < analysis->steps.count; i++) {
		const int64_t middle = bounds[i] + (bounds[i + 1] - bounds[i]) / 2;

		if (middle >= covered.from_ns && middle <= covered.to_ns) {
			pace.count++;
			pace.step_ns += (double)(bounds[i + 1] - bounds[i]);
		}
	}
	/* Steps that are a small part of the time say nothing about the rest. */
	if (2 * pace.step_ns <= (double)analysis->model.length_ns)
		return (struct pace){0};
	pace.step_ns /= (double)pace.count;
	return pace;
}

/* A part of the time analysed: "20.1 ms a step", or without steps "1.21 s". */
static void put_amount(struct buffer *out, const struct analysis *analysis, int64_t ns)
{
	const struct pace pace = pace_of(analysis);
	const double share = pace.count ? pace.step_ns / (double)analysis->model.length_ns : 1;

	buffer_printf(out, "%s%s", readable_duration(share * (double)ns).text,
		      pace.count ? " a step" : "");
}

struct rank_list ranks_of(const struct model *model, const struct cause *cause)
{
	struct rank_list list = {0};

	for (size_t i = 0; i < cause->rank_count; i++)
		rank_list_add(&list, model->ranks[cause->ranks[i]].number);
	return list;
}

struct rank_list untraced_ranks(const struct model *model)
{
	struct rank_list list = {0};

	/* A process that runs alone may have any rank. */
	if (model->rank_count == 1 && !model->has_partners)
		return list;
	for (int32_t rank = 0; rank < model->world_size; rank++)
		if (rank_index(model, rank) == NONE)
			rank_list_add(&list, rank);
	return list;
}

static void put_slow_ranks(struct buffer *out, const struct analysis *analysis,
			   const struct cause *cause)
{
	struct rank_list ranks = ranks_of(&analysis->model, cause);
	const bool is_one = rank_list_phrase(out, &ranks, false) == 1;

	buffer_puts(out, is_one ? " spends " : " spend ");
	put_amount(out, analysis, cause->excess_ns);
	if (cause->type == CAUSE_SERIAL)
		buffer_puts(out, " on work that no other rank shares,");
	else
		buffer_printf(out, " longer than %s peers", is_one ? "its" : "their");
}

static void put_slow_links(struct buffer *out, const struct analysis *analysis,
			   const struct cause *cause)
{
	const struct model *model = &analysis->model;
	const struct cell *cell = &model->cells[cause->cell];

	if (cause->type == CAUSE_SLOW_LINK)
		buffer_printf(out, "messages from rank %d to rank %d",
			      model->ranks[sender_of(cell)].number,
			      model->ranks[receiver_of(cell)].number);
	else
		buffer_printf(out, "messages %s rank %d",
			      sender_of(cell) == *cause->ranks ? "from" : "to",
			      model->ranks[*cause->ranks].number);
	buffer_printf(out, " each take %s longer than others,",
		      readable_duration((double)cause->excess_ns / cell->count).text);
}

static void put_overhead(struct buffer *out, const struct analysis *analysis,
			 const struct cause *cause)
{
	static const char *const subjects[KIND_COUNT] = {
		[KIND_COPY] = "copies to and from devices take",
		[KIND_CALL] = "calls to the runtimes take",
		[KIND_TRANSFER] = "transfers themselves take",
		[KIND_LAUNCH] = "launching and synchronising take",
		[KIND_INPUT] = "waiting for input takes",
		[KIND_GC] = "collecting garbage takes",
		[KIND_CHECKPOINT] = "checkpoints take",
	};

	buffer_printf(out, "%s ", subjects[cause->kind]);
	put_amount(out, analysis, cause->gain_ns);
	buffer_putc(out, ',');
}

static void put_hindrance(struct buffer *out, const struct cause *cause)
{
	const struct hindrance *hindrance = &cause->hindrance;
	const bool is_one = cause->rank_count == 1;

	if (hindrance->share >= HINDERS_CHIEFLY)
		buffer_puts(out, ", because ");
	else
		buffer_printf(out, "; %.0f%% of that is because ", 100 * hindrance->share);
	if (cause->kind == KIND_KERNEL)
		buffer_printf(out, "%s throttled, to %" PRId64 " MHz against %" PRId64,
			      is_one ? "its device is" : "their devices are", hindrance->clock_mhz,
			      hindrance->usual_mhz);
	else
		buffer_printf(out, "%s descheduled, and %s for a processor",
			      is_one ? "it is" : "they are", is_one ? "waits" : "wait");
}

void put_cause(struct buffer *out, const struct analysis *analysis, size_t index)
{
	const struct model *model = &analysis->model;
	const struct cause *cause = &analysis->causes.items[index];
	const struct activity *activity = activity_of(model, &model->cells[cause->cell]);

	if (cause->type == CAUSE_SLOW_RANKS || cause->type == CAUSE_SERIAL)
		put_slow_ranks(out, analysis, cause);
	else if (cause->type == CAUSE_EVERYWHERE)
		put_overhead(out, analysis, cause);
	else if (cause->type == CAUSE_UNEVEN)
		buffer_puts(out, "ranks take turns to be slow,");
	else
		put_slow_links(out, analysis, cause);
	if (cause->share < 0.8)
		buffer_printf(out, "%s %.0f%% of it", out->data[out->size - 1] == ',' ? "" : ",",
			      100 * cause->share);
	buffer_putc(out, ' ');
	put_where(out, model, activity, &analysis->functions[index]);
	if (activity->size > 10)
		buffer_printf(out, ", with messages of %s or more",
			      readable_size((double)(UINT64_C(1) << (activity->size - 1))).text);
	if (cause->hindrance.share >= HINDERS_IN_PART)
		put_hindrance(out, cause);
}

void end_sentence(struct buffer *out, struct buffer *line)
{
	escape_plain(out, buffer_text(line));
	buffer_puts(out, ".\n");
	line->size = 0;
}
