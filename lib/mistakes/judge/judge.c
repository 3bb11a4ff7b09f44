#include "lib/mistakes/judge/judge.h"

#include "lib/mistakes/judge/collectives.h"
#include "lib/mistakes/judge/replay.h"
#include "lib/mistakes/judge/reports.h"
#include "lib/mistakes/judge/tallies.h"

/* Past this many jobs, the one that has been silent longest is forgotten. */
#define TRIALS_MAX 64
/* Of all jobs together: the sampled notes, and all. */
#define SAMPLES_MAX (1U << 17)
#define NOTES_MAX (1U << 19)
/* A trial with no news for this many looks has nothing left to decide. */
#define QUIET_LOOKS 4

struct judge {
	struct name_pool names;
	struct trial **trials; /* of a job id that came again, the latest is last */
	size_t trial_count;
	struct map interim;   /* of struct notes, by node: its latest tally for `hang` */
	size_t interim_count; /* of their notes */
	uint64_t look, arrivals;
	size_t held; /* the notes of all trials */
	bool has_skipped;
};

struct judge *judge_new(void)
{
	struct judge *judge = must_calloc(1, sizeof(*judge));

	judge->look = 1;
	return judge;
}

static size_t held_by(const struct trial *trial)
{
	return trial->steps.count + trial->votes.count + trial->reports.count +
	       trial->tallies.count;
}

static void remove_trial(struct judge *judge, size_t index)
{
	struct trial *trial = judge->trials[index];

	for (size_t i = index + 1; i < judge->trial_count; i++)
		judge->trials[i - 1] = judge->trials[i];
	judge->trial_count--;
	map_free(&trial->ranks);
	map_free(&trial->out_of_step);
	notes_free(&trial->steps);
	notes_free(&trial->votes);
	notes_free(&trial->reports);
	notes_free(&trial->tallies);
	free(trial);
}

void judge_free(struct judge *judge)
{
	while (judge->trial_count)
		remove_trial(judge, judge->trial_count - 1);
	free(judge->trials);
	for (size_t i = 0; i < judge->interim.count; i++)
		notes_free(judge->interim.values[i]);
	map_free(&judge->interim);
	name_pool_free(&judge->names);
	free(judge);
}

static struct trial *find_trial(const struct judge *judge, uint64_t job)
{
	for (size_t i = judge->trial_count; i--;)
		if (judge->trials[i]->job == job)
			return judge->trials[i];
	return NULL;
}

static size_t most_silent(const struct judge *judge)
{
	size_t found = 0;

	for (size_t i = 1; i < judge->trial_count; i++)
		if (judge->trials[i]->latest_look < judge->trials[found]->latest_look)
			found = i;
	return found;
}

static struct tried_rank *rank_in(struct trial *trial, int32_t rank)
{
	return map_get(&trial->ranks, &rank, sizeof(rank), sizeof(struct tried_rank));
}

/* A rank that begins twice shows a new job under the old one's id. */
static struct trial *trial_for(struct judge *judge, const struct note *note)
{
	struct trial *trial = find_trial(judge, note->job);

	if (trial && (note->kind != NOTE_BEGIN || !rank_in(trial, note->rank)->has_begun))
		return trial;
	if (judge->trial_count == TRIALS_MAX)
		remove_trial(judge, most_silent(judge));
	trial = must_calloc(1, sizeof(*trial));
	*trial = (struct trial){
		.job = note->job, .first_death_ns = INT64_MAX, .latest_look = judge->look};
	return *ARRAY_PUSH(judge->trials, judge->trial_count) = trial;
}

static void hold(struct judge *judge, struct notes *notes, const struct note *note, size_t limit)
{
	if (judge->held >= limit) {
		judge->has_skipped = true;
		return;
	}
	judge->held++;
	notes_add(notes, note);
}

static void file_step(struct judge *judge, struct trial *trial, const struct note *note)
{
	if (note->flags & NOTE_THREADED)
		rank_in(trial, note->rank)->is_threaded = true;
	if (note->position)
		hold(judge, &trial->steps, note, SAMPLES_MAX);
	/* One without a position is likely to be of a dispute. */
	if (note->kind == NOTE_COLL)
		hold(judge, &trial->votes, note, note->position ? SAMPLES_MAX : NOTES_MAX);
}

static void file_note(struct judge *judge, const struct note *note)
{
	struct trial *trial = trial_for(judge, note);

	trial->latest_look = judge->look;
	if (note->kind == NOTE_BEGIN) {
		rank_in(trial, note->rank)->has_begun = true;
	} else if (note->kind == NOTE_DEATH) {
		trial->first_death_ns =
			note->ns < trial->first_death_ns ? note->ns : trial->first_death_ns;
	} else if (note->kind == NOTE_ERROR || note->kind == NOTE_LEAK) {
		hold(judge, &trial->reports, note, NOTES_MAX);
	} else if (note->kind < NOTE_SENT) {
		file_step(judge, trial, note);
	} else {
		hold(judge, &trial->tallies, note, NOTES_MAX);
		trial->tallied_look = judge->look;
	}
	if (note->kind == NOTE_RANK) {
		trial->world_size = note->size;
		trial->finished_count++;
	}
}

/* Returns the node's, emptied for a new one. */
static struct notes *renew_interim(struct judge *judge, uint64_t node)
{
	struct notes *tally = map_get(&judge->interim, &node, sizeof(node), sizeof(*tally));

	judge->interim_count -= tally->count;
	notes_free(tally);
	return tally;
}

bool judge_take(struct judge *judge, struct note_source source, const void *notes, size_t size)
{
	struct reader in = reader_of(notes, size);
	const int64_t shift_ns =
		clamp(source.shift_ns, -EVENT_TIME_LIMIT / 2, EVENT_TIME_LIMIT / 2);
	struct notes *tally = NULL;

	while (reader_left(&in)) {
		struct note note = {.clock_error_ns = clamp(source.error_ns, 0, EVENT_TIME_LIMIT),
				    .arrival = ++judge->arrivals,
				    .look = judge->look};

		note_get(&in, &judge->names, &note);
		if (in.failed)
			break;
		note.ns += note.ns ? shift_ns : 0;
		note.chose_ns += note.chose_ns ? shift_ns : 0;
		if (note.kind >= NOTE_SENT && !tally)
			tally = renew_interim(judge, source.node);
		if (note.kind < NOTE_SENT || note.flags & NOTE_FINAL) {
			file_note(judge, &note);
		} else if (judge->interim_count < NOTES_MAX) {
			trial_for(judge, &note);
			notes_add(tally, &note);
			judge->interim_count++;
		}
	}
	return !in.failed;
}

static bool is_over(const struct trial *trial)
{
	return trial->world_size > 0 && trial->finished_count >= (size_t)trial->world_size;
}

void judge_look(struct judge *judge, bool is_final, struct alert_sink sink)
{
	judge->held = 0;
	for (size_t i = 0; i < judge->trial_count;) {
		struct trial *trial = judge->trials[i];
		const struct hearing hearing = {trial, judge->look, is_final || is_over(trial),
						sink};

		if (judge->look - trial->latest_look <= QUIET_LOOKS) {
			judge_collectives(&hearing);
			judge_steps(&hearing);
			judge_reports(&hearing);
			judge_tallies(&hearing);
		}
		if (is_over(trial)) {
			remove_trial(judge, i);
		} else {
			judge->held += held_by(trial);
			i++;
		}
	}
	/* Jobs that did not end well never close their trials. */
	while (judge->held > SAMPLES_MAX / 2 && judge->trial_count > 1 &&
	       judge->look - judge->trials[most_silent(judge)]->latest_look > QUIET_LOOKS) {
		judge->held -= held_by(judge->trials[most_silent(judge)]);
		remove_trial(judge, most_silent(judge));
	}
	judge->look++;
}

bool judge_has_skipped(const struct judge *judge)
{
	return judge->has_skipped;
}

uint64_t judge_mark(const struct judge *judge)
{
	return judge->arrivals;
}

void judge_unreceived(const struct judge *judge, uint64_t mark, struct unreceived *out)
{
	for (size_t at = 0; at < judge->trial_count; at++) {
		const struct trial *trial = judge->trials[at];
		SCOPED const struct note **notes = NULL;
		size_t count = 0;

		for (size_t node = 0; node < judge->interim.count; node++) {
			const struct notes *tally = judge->interim.values[node];

			for (size_t i = 0; i < tally->count; i++)
				if (tally->items[i].job == trial->job &&
				    tally->items[i].arrival > mark)
					*ARRAY_PUSH(notes, count) = &tally->items[i];
		}
		if (!count || find_trial(judge, trial->job) != trial)
			continue;
		for (size_t i = 0; i < trial->tallies.count; i++)
			*ARRAY_PUSH(notes, count) = &trial->tallies.items[i];
		tallies_unreceived(notes, count, out);
	}
}
