#include "lib/analysis/whatif.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/analysis/find/peers.h"
#include "lib/analysis/find/transfers.h"
#include "lib/analysis/model/replay.h"
#include "lib/analysis/state.h"
#include "lib/text/units.h"

#define MOST_CHANGES 64
#define MOST_FACTOR 1e9
#define LEAST_FACTOR 1e-3
#define MOST_LATENCY_NS (60 * NS_PER_S)
#define FORMS \
	"'kernel GLOB 2x', 'range GLOB 2x', 'ranks LIST like-peers', 'network ideal' and 'latency +10us'"

/* In the order in which they are applied. */
enum change_type {
	CHANGE_RANKS,
	CHANGE_NETWORK,
	CHANGE_KERNEL,
	CHANGE_RANGE,
	CHANGE_LATENCY,
	CHANGE_TYPE_COUNT
};

struct change {
	enum change_type type;
	const char *glob;
	double factor; /* how many times as fast */
	struct rank_set ranks;
	int64_t latency_ns;
};

struct changes {
	char *text; /* which they point into */
	struct change items[MOST_CHANGES];
	size_t count;
};

static int parse_factor(const char *word, double *factor, struct failure *why)
{
	char *end;

	*factor = strtod(word, &end);
	if (end == word || strcasecmp(end, "x") != 0 ||
	    !(*factor >= LEAST_FACTOR && *factor <= MOST_FACTOR))
		return FAIL(why, EINVAL,
			    "'%s' is no speed-up: write 2x for twice as fast, or 0.5x for half",
			    word);
	return 0;
}

static int parse_latency(const char *word, int64_t *ns, struct failure *why)
{
	if (*word == '-')
		return FAIL(why, EINVAL,
			    "latency can only be added: 'network ideal' takes it all away");
	if (parse_duration(word + (*word == '+'), ns, why))
		return -EINVAL;
	return *ns > MOST_LATENCY_NS ? FAIL(why, EINVAL, "a latency can be at most 60s") : 0;
}

static char *trimmed(char *text)
{
	size_t length = strlen(text += strspn(text, " \t"));

	while (length && strchr(" \t\r", text[length - 1]))
		text[--length] = '\0';
	return text;
}

/* A glob may hold spaces, so it is all between the first word and the last. */
static int parse_change(char *line, struct change *change, struct failure *why)
{
	SCOPED char *whole = must_strdup(line = trimmed(line));
	char *rest = line + strcspn(line, " \t"), *last = line + strlen(line);

	while (last > rest && !strchr(" \t", last[-1]))
		last--;
	if (*rest)
		*rest++ = last[-1] = '\0';

	const char *middle = rest < last ? trimmed(rest) : "";

	*change = (struct change){.glob = middle};
	if (*middle && (!strcasecmp(line, "kernel") || !strcasecmp(line, "range"))) {
		change->type = strcasecmp(line, "range") ? CHANGE_KERNEL : CHANGE_RANGE;
		return parse_factor(last, &change->factor, why);
	}
	if (*middle && (!strcasecmp(line, "ranks") || !strcasecmp(line, "rank")) &&
	    !strcasecmp(last, "like-peers")) {
		change->type = CHANGE_RANKS;
		return parse_ranks(middle, &change->ranks, why);
	}
	if (!*middle && !strcasecmp(line, "network") && !strcasecmp(last, "ideal")) {
		change->type = CHANGE_NETWORK;
		return 0;
	}
	if (!*middle && *last && !strcasecmp(line, "latency")) {
		change->type = CHANGE_LATENCY;
		return parse_latency(last, &change->latency_ns, why);
	}
	return FAIL(why, EINVAL, "'%s' is no change. Each is one argument, in quotes: " FORMS,
		    whole);
}

static int parse_changes(const char *text, struct changes *changes, struct failure *why)
{
	char *rest = changes->text = must_strdup(text);

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (changes->count == MOST_CHANGES)
			return FAIL(why, EINVAL, "there can be at most %d changes", MOST_CHANGES);
		if (parse_change(line, &changes->items[changes->count++], why))
			return -EINVAL;
	}
	return 0;
}

int whatif_check(const char *text, struct failure *why)
{
	SCOPED struct changes *changes = must_calloc(1, sizeof(*changes));
	const int error = parse_changes(text, changes, why);

	free(changes->text);
	return error;
}

/* A C++ kernel also matches without its return type and parameters, as in `delay kernel`. */
static bool name_matches(const char *glob, const char *name)
{
	static const char return_type[] = "void ";

	if (!fnmatch(glob, name, 0) || !strcmp(glob, name))
		return true;
	if (!strncmp(name, return_type, strlen(return_type)))
		name += strlen(return_type);

	SCOPED char *stem = must_have(strndup(name, strcspn(name, "(")));

	return !fnmatch(glob, stem, 0);
}

static bool is_within(const struct model *model, const bool *matches, uint32_t scope)
{
	while (scope && !matches[model->scopes[scope].place])
		scope = model->scopes[scope].parent;
	return scope;
}

/* A range's own work becomes faster, with what it launches, but not its waiting for others. */
static int speed_up(const struct model *model, const struct change *change, int64_t *own,
		    struct failure *why)
{
	const bool is_range = change->type == CHANGE_RANGE;
	SCOPED bool *matches = must_calloc(model->words.place_count, sizeof(*matches));
	bool has_any = false;

	for (size_t i = 0; i < model->words.place_count; i++) {
		const struct place *place = &model->words.places[i];

		matches[place->family] |= place->type == (is_range ? EVENT_RANGE : EVENT_KERNEL) &&
					  name_matches(change->glob, place->name->text);
	}
	FOR_EACH_CELL(model) {
		const struct activity *activity = activity_of(model, cell);

		if (is_range ? !is_within(model, matches, activity->scope)
			     : activity->phase != PHASE_INSIDE || !matches[activity->place])
			continue;
		has_any = true;
		FOR_EACH_MEMBER(model, cell)
			own[*member] = (int64_t)MIN((double)own[*member] / change->factor,
						    (double)EVENT_TIME_LIMIT);
	}
	if (has_any)
		return 0;
	return FAIL(why, ESRCH,
		    "no %s in the time analysed matches '%s': `gputrace cat %s` lists them",
		    is_range ? "range" : "kernel", change->glob, is_range ? "ranges" : "kernels");
}

static int make_like_peers(const struct model *model, const struct rank_set *ranks, int64_t *own,
			   struct failure *why)
{
	for (uint32_t i = 0; i < ranks->count; i++)
		if (rank_index(model, ranks->ranges[i].first) == NONE)
			return FAIL(why, ESRCH, "rank %d has no events in the time analysed",
				    ranks->ranges[i].first);

	SCOPED struct standing *standings = peers_compare(model);
	const struct slow_links links = slow_links_of(model);
	struct mending mending = {own, 0};

	FOR_EACH_CELL(model)
		if (rank_set_has(ranks, model->ranks[cell->rank].number))
			mend_like_peers(model, cell, &standings[cell - model->cells], &mending);
	if (links.rank != NONE && rank_set_has(ranks, model->ranks[links.rank].number))
		mend_links(model, &links, own);
	free(links.usual_ns);
	return 0;
}

static int apply(const struct model *model, const struct change *change, int64_t *own,
		 int64_t *latency_ns, struct failure *why)
{
	if (change->type == CHANGE_RANKS)
		return make_like_peers(model, &change->ranks, own, why);
	if (change->type == CHANGE_NETWORK)
		replay_ideal_network(model, own);
	else if (change->type == CHANGE_LATENCY)
		*latency_ns += change->latency_ns;
	else
		return speed_up(model, change, own, why);
	return 0;
}

static int predict(struct analysis *analysis, const struct changes *changes, struct buffer *out,
		   struct failure *why)
{
	const struct model *model = &analysis->model;
	int64_t *own = room_for_replay(analysis), latency_ns = 0;

	replay_reset(model, own);
	for (enum change_type type = 0; type < CHANGE_TYPE_COUNT; type++)
		for (const struct change *at = changes->items; at < changes->items + changes->count;
		     at++) {
			const int error = at->type != type ? 0
							   : apply(model, at, own, &latency_ns, why)
								     ?: task_advance(model->task, 1, 1);

			if (error)
				return error;
		}

	const int64_t predicted_ns = replay(model, own, latency_ns);

	buffer_printf(out, "observed_ns %" PRId64 "\npredicted_ns %" PRId64 "\nspeedup %.4f\n",
		      model->length_ns, predicted_ns,
		      (double)model->length_ns / (double)MAX(predicted_ns, 1));
	return 0;
}

int whatif_render(struct analysis *analysis, const char *text, struct buffer *out,
		  struct failure *why)
{
	SCOPED struct changes *changes = must_calloc(1, sizeof(*changes));
	const struct extent *extent = &analysis->model.extent;
	int error = parse_changes(text, changes, why);

	if (!error && extent->is_spoilt)
		error = FAIL(why, ENODATA, "%" PRIu64 " events were lost", extent->lost);
	else if (!error && is_blank(&analysis->model))
		error = FAIL(why, ENODATA, "too little was recorded");
	error = error ?: predict(analysis, changes, out, why);
	free(changes->text);
	return error;
}
