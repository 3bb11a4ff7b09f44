/*
 * A step that is missing only takes a dependency away, so a cycle among any sample of the steps is
 * one in the program too. That holds unless timing had a say in how the ranks came to it: with
 * other buffering, a wildcard or a test could have led them elsewhere.
 */
#include "lib/mistakes/judge/replay.h"

#include <string.h>
#include <sys/param.h>

#include "lib/waits/render/phrases.h"

/* Steps wait a look, for the notes that show a rank to have several threads. */
#define FRESH_LOOKS 1
/* Beyond that, a rank keeps those of a few looks, and its latest, for a peer that is slow. */
#define KEPT_LOOKS 2
#define KEPT_STEPS 32
#define CYCLE_RANKS_NAMED 4

struct step {
	const struct note *note;
	const struct note *send; /* the one that is held up here, if any */
	struct runner *runner;
	/* The steps that must have begun before it can end are these, and those that they link to.
	 */
	struct step *needs, *fellow;
	struct step **meeting; /* for a collective: the members that may not have come yet */
};

/* A rank. */
struct runner {
	struct step *at, *end;
	uint64_t goal; /* a position that the one below it on the stack waits for it to reach */
	size_t depth;  /* 1 + its place on the stack, or 0 */
};

struct replay {
	const struct hearing *hearing;
	struct step *steps;
	size_t step_count;
	struct runner *runners, **stack;
	size_t runner_count, depth;
	struct map partners; /* of struct step *, by what pairs them */
	struct map findings; /* by the address of a site */
};

static int by_rank_and_position(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	return ORDER(a->rank, b->rank) ?: ORDER(a->position, b->position)
					  ?: ORDER(a->arrival, b->arrival);
}

static struct step **partner(struct replay *replay, const struct note *note)
{
	const bool is_receive = note->kind == NOTE_RECV;
	const uint64_t collective[] = {note->comm, note->number};
	const uint64_t message[] = {note->comm, note->number, (uint64_t)note->tag,
				    (uint64_t)(is_receive ? note->peer : note->rank),
				    (uint64_t)(is_receive ? note->rank : note->peer)};

	if (note->kind == NOTE_COLL)
		return map_get(&replay->partners, collective, sizeof(collective),
			       sizeof(struct step *));
	return map_get(&replay->partners, message, sizeof(message), sizeof(struct step *));
}

static struct step **maker(struct replay *replay, const struct note *note)
{
	const uint64_t key[] = {(uint64_t)note->rank, note->request, 0};

	return map_get(&replay->partners, key, sizeof(key), sizeof(struct step *));
}

static void pair_message(struct replay *replay, struct step *step)
{
	struct step **slot = partner(replay, step->note), *other = *slot;

	*slot = step;
	if (!other || other->note->kind == step->note->kind)
		return;
	step->needs = other;
	other->needs = step;

	const struct note *send = step->note->kind == NOTE_SEND ? step->note : other->note;
	const struct note *receive = step->note->kind == NOTE_SEND ? other->note : step->note;

	if (receive->flags & NOTE_IN_ORDER && datatypes_differ(send, receive))
		raise_datatypes(replay->hearing, send, receive);
}

static void link_steps(struct replay *replay)
{
	struct step *const end = replay->steps + replay->step_count;

	for (struct step *step = replay->steps; step < end; step++) {
		if (step->note->kind == NOTE_COLL) {
			step->meeting = partner(replay, step->note);
			step->fellow = *step->meeting;
			*step->meeting = step;
		} else if (step->note->kind != NOTE_WAIT) {
			pair_message(replay, step);
		}
	}
	for (struct step *step = replay->steps; step < end; step++) {
		const struct note *note = step->note;

		if (note->kind == NOTE_SEND)
			step->send = note;
		if (note->kind == NOTE_SEND && note->flags & NOTE_AWAITS)
			*maker(replay, note) = step;

		const struct step *made = note->kind == NOTE_WAIT ? *maker(replay, note) : NULL;

		if (made) {
			step->send = made->note;
			step->needs = made->needs;
		}
	}
}

static bool has_reached(const struct runner *runner, uint64_t position)
{
	return runner->at == runner->end || runner->at->note->position >= position;
}

static bool has_begun(const struct step *step)
{
	return has_reached(step->runner, step->note->position);
}

/* A step that has to begin before this one can end, or NULL. */
static const struct step *obstacle(const struct step *step)
{
	if (!(step->note->flags & NOTE_BLOCKS))
		return NULL;
	if (!step->meeting)
		return step->needs && !has_begun(step->needs) ? step->needs : NULL;
	while (*step->meeting && has_begun(*step->meeting))
		*step->meeting = (*step->meeting)->fellow;
	return *step->meeting;
}

static const struct note *cause_of(const struct step *step)
{
	return step->send ? step->send : step->note;
}

/* Whether every choice was made before any of these steps began, and so owes nothing to them. */
static bool is_sure(struct runner *const *cycle, size_t count)
{
	int64_t began_ns = INT64_MAX, chose_ns = INT64_MIN;

	for (size_t i = 0; i < count; i++) {
		const struct note *note = cycle[i]->at->note;

		began_ns = MIN(began_ns, note->ns - note->clock_error_ns);
		if (note->chose_ns)
			chose_ns = MAX(chose_ns, note->chose_ns + note->clock_error_ns);
	}
	return chose_ns < began_ns;
}

/* The step to name, and to start the story from: a buffered send if there is one. */
static size_t find_culprit(struct runner *const *cycle, size_t count)
{
	size_t best = count;

	for (size_t i = 0; i < count; i++) {
		const struct note *note = cause_of(cycle[i]->at);
		const struct note *other = best < count ? cause_of(cycle[best]->at) : NULL;

		if (note->flags & NOTE_BUFFERED &&
		    (!other || (ORDER(note->kind, other->kind)
					?: strcmp(note->site->text, other->site->text)) < 0))
			best = i;
	}
	return best;
}

static void put_cycle(struct buffer *out, struct runner *const *cycle, size_t count, size_t first)
{
	const struct note *before = NULL;

	buffer_printf(out, "This would deadlock if MPI did not buffer %s: ",
		      cycle[first]->at->send ? "messages" : "the collective's data");
	for (size_t i = 0; i < count && i < CYCLE_RANKS_NAMED; i++) {
		const struct note *note = cycle[(first + i) % count]->at->note;

		buffer_printf(out, "%srank %d%s", i ? ", " : "", note->rank,
			      i ? "" : " would wait");
		if (!before || note->call != before->call || note->site != before->site) {
			buffer_printf(out, " in %s", note->call->text);
			put_site(out, note->site->text);
		}
		before = note;
		buffer_printf(out, " for rank %d", cycle[(first + i + 1) % count]->at->note->rank);
	}
	if (count > CYCLE_RANKS_NAMED)
		buffer_printf(out, ", and so on around %zu ranks", count);
	buffer_puts(out, cycle[first]->at->send ? ". Use MPI_Sendrecv, or post the receives first."
						: ".");
}

static void report_cycle(struct replay *replay, struct runner *const *cycle, size_t count)
{
	const size_t first = find_culprit(cycle, count);

	if (first == count || !is_sure(cycle, count))
		return;

	const struct note *culprit = cause_of(cycle[first]->at);
	struct finding *finding = map_get(&replay->findings, &culprit->site,
					  sizeof(const struct name *), sizeof(*finding));

	if (!finding->text.size)
		put_cycle(&finding->text, cycle, count, first);
	for (size_t i = 0; i < count; i++) {
		const struct note *note = cause_of(cycle[i]->at);

		if (note->flags & NOTE_BUFFERED && note->kind == culprit->kind)
			finding_add_rank(finding, note->rank);
	}
}

static void push(struct replay *replay, struct runner *runner, uint64_t goal)
{
	replay->stack[replay->depth++] = runner;
	runner->depth = replay->depth;
	runner->goal = goal;
}

/* Each rank on the stack waits for the one above it, and only the top one moves. */
static void run_to_end(struct replay *replay, struct runner *first)
{
	push(replay, first, UINT64_MAX);
	while (replay->depth) {
		struct runner *top = replay->stack[replay->depth - 1];

		if (has_reached(top, top->goal)) {
			top->depth = 0;
			replay->depth--;
			continue;
		}

		const struct step *awaited = obstacle(top->at);

		if (awaited && !awaited->runner->depth) {
			push(replay, awaited->runner, awaited->note->position);
			continue;
		}
		if (!awaited) {
			top->at++;
			continue;
		}

		/* Buffering let one of them go on, so the replay does too. */
		const size_t bottom = awaited->runner->depth - 1, count = replay->depth - bottom;
		const size_t culprit = find_culprit(replay->stack + bottom, count);
		const size_t freed = bottom + (culprit < count ? culprit : 0);

		report_cycle(replay, replay->stack + bottom, count);
		while (replay->depth > freed + 1)
			replay->stack[--replay->depth]->depth = 0;
		replay->stack[freed]->at++;
	}
}

static void gather(struct replay *replay, const struct notes *notes)
{
	const struct hearing *hearing = replay->hearing;
	struct runner *runner = NULL;

	for (const struct note *note = notes->items; note < notes->items + notes->count; note++) {
		const struct tried_rank *rank =
			map_find(&hearing->trial->ranks, &note->rank, sizeof(note->rank));
		struct step *step = &replay->steps[replay->step_count];

		if ((rank && rank->is_threaded) || !has_waited(hearing, note, FRESH_LOOKS))
			continue;
		if (!runner || runner->at->note->rank != note->rank) {
			runner = &replay->runners[replay->runner_count++];
			runner->at = step;
		}
		*step = (struct step){.note = note, .runner = runner};
		runner->end = step + 1;
		replay->step_count++;
	}
}

static void forget_old(const struct hearing *hearing, struct notes *steps)
{
	struct notes kept = {0};

	for (size_t i = 0; i < steps->count; i++)
		if (hearing->look - steps->items[i].look < KEPT_LOOKS ||
		    i + KEPT_STEPS >= steps->count ||
		    steps->items[i + KEPT_STEPS].rank != steps->items[i].rank)
			notes_add(&kept, &steps->items[i]);
	notes_free(steps);
	*steps = kept;
}

/* Whether a replay would see any step that the last one did not. */
static bool has_news(const struct hearing *hearing, const struct notes *steps)
{
	for (size_t i = 0; i < steps->count; i++)
		if (hearing->look - steps->items[i].look == FRESH_LOOKS ||
		    (hearing->is_final && steps->items[i].look == hearing->look))
			return true;
	return false;
}

void judge_steps(const struct hearing *hearing)
{
	struct notes *notes = &hearing->trial->steps;

	if (!notes->count || !has_news(hearing, notes))
		return;

	SCOPED struct step *steps = must_calloc(notes->count, sizeof(*steps));
	SCOPED struct runner *runners = must_calloc(notes->count, sizeof(*runners));
	SCOPED struct runner **stack = must_calloc(notes->count, sizeof(struct runner *));
	struct replay replay = {
		.hearing = hearing, .steps = steps, .runners = runners, .stack = stack};

	ARRAY_SORT(notes->items, notes->count, by_rank_and_position);
	gather(&replay, notes);
	link_steps(&replay);
	for (size_t i = 0; i < replay.runner_count; i++)
		run_to_end(&replay, &runners[i]);
	for (size_t i = 0; i < replay.findings.count; i++) {
		struct finding *finding = replay.findings.values[i];
		const struct name *site;

		memcpy(&site, map_key(finding), sizeof(const struct name *));
		finding_raise(finding, hearing, ALERT_UNSAFE, site, 0);
	}
	map_free(&replay.findings);
	map_free(&replay.partners);
	forget_old(hearing, notes);
}
