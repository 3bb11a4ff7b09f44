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
	struct notes interim; /* each node's latest tally for `hang` */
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
	notes_free(&judge->interim);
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

static void forget_interim(struct judge *judge, uint64_t node, uint64_t before)
{
	struct notes kept = {0};

	for (size_t i = 0; i < judge->interim.count; i++)
		if (judge->interim.items[i].node != node ||
		    judge->interim.items[i].arrival > before)
			notes_add(&kept, &judge->interim.items[i]);
	notes_free(&judge->interim);
	judge->interim = kept;
}

bool judge_take(struct judge *judge, struct note_source source, const void *notes, size_t size)
{
	struct reader in = reader_of(notes, size);
	const uint64_t before = judge->arrivals;
	const int64_t shift_ns =
		clamp(source.shift_ns, -EVENT_TIME_LIMIT / 2, EVENT_TIME_LIMIT / 2);
	bool has_tally = false;

	while (reader_left(&in)) {
		struct note note = {.node = source.node,
				    .clock_error_ns = clamp(source.error_ns, 0, EVENT_TIME_LIMIT),
				    .arrival = ++judge->arrivals,
				    .look = judge->look};

		note_get(&in, &judge->names, &note);
		if (in.failed)
			break;
		note.ns += note.ns ? shift_ns : 0;
		note.chose_ns += note.chose_ns ? shift_ns : 0;
		has_tally |= note.kind >= NOTE_SENT;
		if (note.kind < NOTE_SENT || note.flags & NOTE_FINAL) {
			file_note(judge, &note);
		} else if (judge->interim.count < NOTES_MAX) {
			trial_for(judge, &note);
			notes_add(&judge->interim, &note);
		}
	}
	if (has_tally)
		forget_interim(judge, source.node, before);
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
	const struct notes *interim = &judge->interim;

	for (size_t at = 0; at < judge->trial_count; at++) {
		const struct trial *trial = judge->trials[at];
		struct notes tallies = {0};

		for (size_t i = 0; i < interim->count; i++)
			if (interim->items[i].job == trial->job && interim->items[i].arrival > mark)
				notes_add(&tallies, &interim->items[i]);
		if (tallies.count && find_trial(judge, trial->job) == trial) {
			for (size_t i = 0; i < trial->tallies.count; i++)
				notes_add(&tallies, &trial->tallies.items[i]);
			tallies_unreceived(&tallies, out);
		}
		notes_free(&tallies);
	}
}
