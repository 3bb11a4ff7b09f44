/* The file `why`: the verdict, and then sentences for people. */
#include <inttypes.h>
#include <sys/param.h>

#include "lib/analysis/path.h"
#include "lib/analysis/phrases.h"
#include "lib/analysis/sharing.h"
#include "lib/text/units.h"

#define MOST_CAUSES 3
#define MOST_STRETCHES 3
/* A further cause, a stretch of the path or a doubt is told from this share of the time. */
#define NOTABLE 0.03
/* This many operations, and some for each rank, show well enough who waits where. */
#define OPS_FOR_WAITERS 100000
#define INDENT "     "

/* Text from the program is escaped line by line, so that it cannot make lines of its own. */
struct telling {
	struct analysis *analysis;
	const struct model *model;
	struct buffer *out;
	struct buffer line;
	struct delays delays; /* the latest */
	double delays_share;  /* of the time, that they cover */
};

static void end_line(struct telling *telling)
{
	end_sentence(telling->out, &telling->line);
}

static double share_of(const struct telling *telling, int64_t ns)
{
	return (double)ns / (double)telling->model->length_ns;
}

static void put_percent(struct telling *telling, int64_t ns)
{
	buffer_printf(&telling->line, "%2.0f%%: ", 100 * share_of(telling, ns));
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static void tell_pace(struct telling *telling, int64_t gain_ns)
{
	const struct pace pace = pace_of(telling->analysis);
	const struct model *model = telling->model;
	const double ns = pace.count ? pace.step_ns : (double)model->length_ns;

	buffer_printf(&telling->line, "%s takes %s", pace.count ? "A step" : "The run",
		      readable_duration(ns).text);
	if (gain_ns)
		buffer_printf(&telling->line, " and could take %s",
			      readable_duration(ns * (1 - share_of(telling, gain_ns))).text);
	buffer_printf(&telling->line, " (%zu rank%s", model->rank_count, plural(model->rank_count));
	if (pace.count)
		buffer_printf(&telling->line, ", %zu step%s, %s", pace.count, plural(pace.count),
			      readable_duration((double)model->length_ns).text);
	buffer_putc(&telling->line, ')');
	end_line(telling);
}

/* Those who wait at one place, for the culprits themselves or for ranks that these held up. */
struct queue {
	int64_t ns;
	uint32_t place;
	struct rank_list ranks;
};

/* It leaves out the ranks that are named already, and adds its own to those. */
static struct queue find_queue(struct telling *telling, const bool *is_culprit, bool *is_named,
			       bool is_direct)
{
	const struct model *model = telling->model;
	const struct delays *delays = &telling->delays;
	SCOPED int64_t *by_place = must_calloc(model->words.place_count, sizeof(*by_place));
	SCOPED int64_t *by_rank = must_calloc(model->rank_count, sizeof(*by_rank));
	struct queue queue = {0};
	int64_t most_ns = 0;

	for (int pass = 0; pass < 2; pass++)
		for (const struct delay *at = delays->items; at < delays->items + delays->count;
		     at++) {
			const uint32_t place = model->ops[OP_OF(at->point)].place;
			const uint32_t rank = lane_of(model, at->point)->rank;

			if (!is_culprit[chief_cause(at)] || is_culprit[rank] || is_named[rank] ||
			    is_culprit[at->awaited] != is_direct)
				continue;
			if (!pass && (by_place[place] += at->to_ns - at->from_ns) > queue.ns)
				queue = (struct queue){by_place[place], .place = place};
			if (pass && place == queue.place &&
			    (by_rank[rank] += at->to_ns - at->from_ns) > most_ns)
				most_ns = by_rank[rank];
		}
	for (size_t rank = 0; rank < model->rank_count; rank++)
		if (by_rank[rank] > most_ns / 4 &&
		    share_of(telling, by_rank[rank]) > telling->delays_share * NOTABLE / 2) {
			rank_list_add(&queue.ranks, model->ranks[rank].number);
			is_named[rank] = true;
		}
	return queue;
}

static void tell_waiters(struct telling *telling, const struct cause *cause)
{
	const struct model *model = telling->model;
	SCOPED bool *is_culprit = must_calloc(model->rank_count, sizeof(*is_culprit));
	SCOPED bool *is_named = must_calloc(model->rank_count, sizeof(*is_named));
	struct buffer *line = &telling->line;

	for (size_t i = 0; i < cause->rank_count; i++)
		is_culprit[cause->ranks[i]] = true;
	telling->delays_share = MIN(
		(double)(OPS_FOR_WAITERS + 100 * model->rank_count) / (double)model->op_count, 1);
	telling->delays =
		delays_of(model, (int64_t)((1 - telling->delays_share) * (double)model->length_ns));

	struct queue near = find_queue(telling, is_culprit, is_named, true);

	if (!near.ranks.count)
		return;

	struct queue far = find_queue(telling, is_culprit, is_named, false);

	buffer_puts(line, INDENT);
	buffer_puts(line, rank_list_phrase(line, &near.ranks, true) == 1 ? " waits" : " wait");
	buffer_printf(line, " for %s in ", cause->rank_count == 1 ? "it" : "them");
	put_place(line, telling->model, near.place);
	if (far.ranks.count) {
		buffer_puts(line, ", and ");
		rank_list_phrase(line, &far.ranks, false);
		buffer_puts(line, " in turn in ");
		put_place(line, telling->model, far.place);
	}
	end_line(telling);
}

static void tell_causes(struct telling *telling)
{
	const struct analysis *analysis = telling->analysis;
	const struct cause *causes = analysis->causes.items;
	const struct activity *activity =
		activity_of(telling->model, &telling->model->cells[causes->cell]);

	for (size_t i = 0; i < analysis->causes.count && i < MOST_CAUSES &&
			   share_of(telling, causes[i].gain_ns) >= NOTABLE;
	     i++) {
		put_percent(telling, causes[i].gain_ns);
		put_cause(&telling->line, analysis, i);
		end_line(telling);
		if (!i && causes->rank_count && causes->kind != KIND_TRANSFER)
			tell_waiters(telling, causes);
		if (share_of(telling, causes[i].all_gain_ns - causes[i].gain_ns) < NOTABLE)
			continue;
		buffer_printf(&telling->line,
			      INDENT
			      "Other ranks are slow too: mending all of them would gain %.0f%%",
			      100 * share_of(telling, causes[i].all_gain_ns));
		end_line(telling);
	}
	if (activity->phase == PHASE_BETWEEN && !analysis->functions->name &&
	    causes->hindrance.share < HINDERS_CHIEFLY && !telling->model->words.sample_count) {
		buffer_puts(&telling->line,
			    "To learn which function takes the time, run `gputrace ctl sample` "
			    "while the job runs, and read this again");
		end_line(telling);
	}
}

static void tell_path(struct telling *telling)
{
	struct path path = path_of(telling->model);

	for (size_t i = 0; i < path.count && i < MOST_STRETCHES &&
			   share_of(telling, path.items[i].total_ns) >= NOTABLE;
	     i++) {
		put_percent(telling, path.items[i].total_ns);
		buffer_puts(&telling->line, "the time goes ");
		if (path.items[i].activity->phase == PHASE_BETWEEN)
			buffer_puts(&telling->line, "on the host, ");
		put_where(&telling->line, telling->model, path.items[i].activity, NULL);
		if (path.items[i].ranks.count < telling->model->rank_count) {
			buffer_puts(&telling->line, ", on ");
			rank_list_phrase(&telling->line, &path.items[i].ranks, false);
		}
		end_line(telling);
	}
	path_free(&path);
}

static void tell_extent(struct telling *telling)
{
	const struct extent *extent = &telling->model->extent;

	if (extent->lost)
		buffer_printf(&telling->line, "%" PRIu64 " event%s lost, so this covers only",
			      extent->lost, extent->lost == 1 ? " was" : "s were");
	else if (extent->is_cut)
		buffer_puts(&telling->line,
			    "The run is long, so this covers only its latest part,");
	else if (extent->was_restarted)
		buffer_puts(&telling->line, "This covers only the latest recording,");
	if (telling->line.size) {
		buffer_printf(&telling->line, " from %.3f s to %.3f s",
			      (double)extent->from_ns / 1e9,
			      (double)(extent->from_ns + telling->model->length_ns) / 1e9);
		end_line(telling);
	}
	if (extent->other_jobs) {
		buffer_printf(&telling->line,
			      "This covers the latest job, and leaves out %zu other%s",
			      extent->other_jobs, plural(extent->other_jobs));
		end_line(telling);
	}
}

static void tell_gaps(struct telling *telling)
{
	const struct model *model = telling->model;
	const struct causes *causes = &telling->analysis->causes;
	struct rank_list untraced = untraced_ranks(model);
	struct buffer *line = &telling->line;

	if (untraced.count) {
		buffer_puts(line, rank_list_phrase(line, &untraced, true) == 1 ? " is" : " are");
		buffer_puts(line,
			    " not traced, so a cause may lie there, and gains may be smaller");
		end_line(telling);
	} else if (share_of(telling, causes->blind_ns) >= NOTABLE) {
		buffer_printf(line,
			      "No event names whom the ranks wait for during %.0f%% of the time",
			      100 * share_of(telling, causes->blind_ns));
		end_line(telling);
	}
	if (model->lacks_launches) {
		buffer_puts(
			line,
			"No launches were recorded, so the host is taken to wait for each kernel");
		end_line(telling);
	}
	if (model->lacks_device_times && !model->has_device_links) {
		buffer_puts(
			line,
			"Communication on the devices has no times there: `trace +cuda` records them");
		end_line(telling);
	}
}

static void tell_noise(struct telling *telling)
{
	const struct causes *causes = &telling->analysis->causes;

	if (share_of(telling, causes->noise_ns) >= WORTHWHILE) {
		buffer_printf(
			&telling->line,
			"Irregular delays in launches and transfers take %.0f%%, as when ranks wait for a processor",
			100 * share_of(telling, causes->noise_ns));
		end_line(telling);
	}
	if (causes->doubtful_ns && telling->analysis->verdict.kind == VERDICT_NONE) {
		buffer_printf(
			&telling->line,
			"Differences worth up to %.0f%% are too irregular to be put down to a cause",
			100 * share_of(telling, causes->doubtful_ns));
		end_line(telling);
	}
}

static void tell_blank(struct telling *telling)
{
	buffer_puts(
		&telling->line,
		telling->model->extent.is_spoilt
			? "What is missing would look like work. `buffer SIZE` or `overflow block` keeps every event"
			: "It takes calls or kernels between a job's start-up and its shutdown, recorded after `start`");
	end_line(telling);
}

int analysis_render_why(struct analysis *analysis, struct buffer *out)
{
	struct telling telling = {analysis, &analysis->model, .out = out};
	struct verdict verdict;
	const int error = analysis_verdict(analysis, &verdict);

	if (error)
		return error;
	buffer_printf(out, "%s\n", verdict.line);
	if (is_blank(telling.model)) {
		tell_blank(&telling);
	} else {
		const bool has_cause = verdict.kind > VERDICT_NONE;

		tell_pace(&telling, has_cause ? analysis->causes.items->gain_ns : 0);
		(has_cause ? tell_causes : tell_path)(&telling);
		tell_of_hardware(out, analysis);
		tell_extent(&telling);
		tell_gaps(&telling);
		tell_noise(&telling);
	}
	buffer_free(&telling.line);
	free(telling.delays.items);
	return 0;
}
