#include "lib/analysis/capture/extent.h"

#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/steps/marker.h"

/* It also keeps sums over all ranks from overflowing. */
#define LONGEST_NS (24 * 3600 * NS_PER_S)
/* What a thread does this often is part of the program's loop. */
#define REPEATS 3
/* With this many steps, the first can be spared. */
#define MANY_REPEATS 8
#define MOST_STAGES 16
#define NEVER EVENT_TIME_LIMIT

struct job_total {
	size_t records;
	int64_t last_ns;
};

/* The latest of the jobs that are not small beside another. */
static void choose_job(const struct capture *capture, struct extent *extent)
{
	struct map jobs = {0};
	size_t most = 0;
	int64_t latest_ns = -NEVER;

	for (size_t i = 0; i < capture->process_count; i++) {
		const struct captured_process *process = &capture->processes[i];

		FOR_EACH_TRACK(capture, process) {
			struct job_total *job =
				map_get(&jobs, &process->job, sizeof(process->job), sizeof(*job));
			const int64_t end_ns = track->records[track->count - 1].end;

			job->last_ns = job->records ? MAX(job->last_ns, end_ns) : end_ns;
			job->records += track->count;
			most = MAX(most, job->records);
		}
	}
	for (size_t i = 0; i < jobs.count; i++) {
		const struct job_total *job = jobs.values[i];

		if (job->last_ns > latest_ns &&
		    (job->records >= most / 10 || job->records > 1000)) {
			latest_ns = job->last_ns;
			memcpy(&extent->job, map_key(job), sizeof(extent->job));
		}
	}
	extent->other_jobs = jobs.count ? jobs.count - 1 : 0;
	map_free(&jobs);
}

/* What one process's busiest track says about the parts of its life. Each time may be ±NEVER. */
struct life {
	int64_t first_ns, last_ns; /* last is before the world closes */
	int64_t set_up_ns;	   /* when start-up ended */
	int64_t ready_ns, done_ns; /* when all ranks had met, before the loop and after it */
	int64_t loop_end_ns;
	int64_t device_end_ns; /* of its last kernel, if it has launched more since */
	bool has_opened, has_closed;
};

struct survey {
	const struct capture *capture;
	const struct track *track;
	uint32_t rank_count;
	uint32_t *uses, *last_use; /* by place, in the track */
};

static const struct place *place_at(const struct survey *survey, size_t index)
{
	return &survey->capture->words->places[survey->track->records[index].place];
}

static bool repeats(const struct survey *survey, size_t index)
{
	return survey->uses[survey->track->records[index].place] >= REPEATS;
}

static bool communicates(const struct record *record)
{
	return record->type == EVENT_SEND || record->type == EVENT_RECV ||
	       record->type == EVENT_COLL;
}

static bool is_loop_work(const struct survey *survey, size_t index)
{
	const struct record *record = &survey->track->records[index];

	return repeats(survey, index) &&
	       (record->type != EVENT_CALL ||
		place_at(survey, index)->roles &
			(ROLE_SUBMITS | ROLE_AWAITS_QUEUE | ROLE_COMPLETES));
}

static bool joins_all(const struct survey *survey, size_t index)
{
	const struct record *record = &survey->track->records[index];
	const struct place *place = place_at(survey, index);

	return record->type == EVENT_COLL && place->shape == SHAPE_ALL &&
	       !(place->roles & ROLE_ONLY_BEGINS) &&
	       survey->capture->comms[record->comm].size >= survey->rank_count;
}

/* Start-up ends with the last call of its kind, and then perhaps with a barrier. */
static void find_start(const struct survey *survey, size_t middle, struct life *life)
{
	const struct record *records = survey->track->records;
	const size_t count = survey->track->count;
	size_t after = 0, talks = 0, talked = 0;

	for (size_t i = 0; i < middle; i++) {
		const unsigned roles = place_at(survey, i)->roles;

		life->has_opened |= roles & ROLE_OPENS;
		if (roles & (ROLE_OPENS | ROLE_SETS_UP) &&
		    survey->last_use[records[i].place] < middle)
			after = i + 1;
	}
	if (!after)
		return;
	life->set_up_ns = records[after - 1].end;
	for (size_t i = after; i < count; i++)
		talks += communicates(&records[i]);
	for (size_t i = after; i < middle && talked <= talks / 10; i++) {
		talked += communicates(&records[i]) && repeats(survey, i);
		if (!joins_all(survey, i) || life->loop_end_ns == NEVER)
			continue;
		/* In the first step, the ranks wait for whoever took longest to start. */
		if (!repeats(survey, i) ||
		    (life->ready_ns == NEVER && survey->uses[records[i].place] >= MANY_REPEATS))
			life->ready_ns = records[i].end;
	}
}

static void survey_track(struct survey *survey, struct life *life)
{
	const struct record *records = survey->track->records;
	size_t count = survey->track->count, first = count, last = 0;

	for (size_t i = 0; i < count; i++)
		survey->uses[records[i].place] = 0;
	for (size_t i = 0; i < count; i++) {
		survey->uses[records[i].place] += !(records[i].flags & RECORD_NESTED);
		survey->last_use[records[i].place] = (uint32_t)i;
		if (place_at(survey, i)->roles & ROLE_CLOSES) {
			life->has_closed = true;
			count = i;
		}
	}
	if (!count)
		return;
	life->first_ns = records[0].start;
	life->last_ns = records[count - 1].end;
	for (size_t i = 0; i < count; i++)
		if (is_loop_work(survey, i)) {
			first = MIN(first, i);
			last = i;
		}
	if (first < count)
		life->loop_end_ns = records[last].end;
	for (size_t i = last + 1; first < count && i < count && life->done_ns == NEVER; i++)
		if (joins_all(survey, i))
			life->done_ns = records[i].end;
	find_start(survey, first < count ? (first + last) / 2 + 1 : count, life);
}

static bool queues_work_after(const struct survey *survey, int64_t ns)
{
	for (size_t i = track_find(survey->track, ns); i < survey->track->count; i++)
		if (place_at(survey, i)->roles & ROLE_SUBMITS && survey->track->records[i].id)
			return true;
	return false;
}

/* A training job's first step starts its loaders, compiles and allocates. Or else -NEVER. */
static int64_t end_of_warm_up(const struct capture *capture, const struct track *ranges)
{
	int64_t end_ns = -NEVER;
	size_t steps = 0;

	for (size_t i = 0; i < ranges->count && steps < REPEATS; i++) {
		const struct place *place = &capture->words->places[ranges->records[i].place];

		if (place->api == API_TORCH && !strcmp(place->name->text, OPTIMIZER_RANGE) &&
		    !steps++)
			end_ns = ranges->records[i].end;
	}
	return steps == REPEATS ? end_ns : -NEVER;
}

static struct life life_of(struct survey *survey, const struct captured_process *process)
{
	struct life life = {NEVER, -NEVER, -NEVER, NEVER, NEVER, NEVER, .device_end_ns = -NEVER};
	const struct track *busiest = NULL;

	FOR_EACH_TRACK(survey->capture, process) {
		if (track->kind == TRACK_QUEUE)
			life.device_end_ns =
				MAX(life.device_end_ns, track->records[track->count - 1].end);
		if (track->kind == TRACK_THREAD && (!busiest || track->count > busiest->count))
			busiest = track;
	}
	survey->track = busiest;
	if (busiest)
		survey_track(survey, &life);
	FOR_EACH_TRACK(survey->capture, process) {
		const struct place *first =
			&survey->capture->words->places[track->records[0].place];
		const struct record *last = &track->records[track->count - 1];

		if (track == busiest)
			continue;
		life.first_ns = MIN(life.first_ns, track->records[0].start);
		if (track->kind == TRACK_RANGES && process->has_joined)
			life.set_up_ns =
				MAX(life.set_up_ns, end_of_warm_up(survey->capture, track));
		if (first->roles & ROLE_OPENS) {
			life.has_opened = true;
			life.set_up_ns = MAX(life.set_up_ns, track->records[0].end);
		}
		if (survey->capture->words->places[last->place].roles & ROLE_CLOSES)
			life.has_closed = true;
		else if (!life.has_closed || track->kind != TRACK_RANGES)
			life.last_ns = MAX(life.last_ns, last->end);
	}
	life.has_closed |= process->has_ended;
	if (!busiest || !queues_work_after(survey, life.device_end_ns))
		life.device_end_ns = -NEVER;
	return life;
}

/* All the job's processes together. */
struct lives {
	struct life all;
	int64_t joined_ns;  /* since when those are recorded whose start is not */
	int64_t current_ns; /* until when all is known of those that still run */
};

static void add_life(struct lives *lives, const struct life *life)
{
	struct life *all = &lives->all;

	all->first_ns = MIN(all->first_ns, life->first_ns);
	all->last_ns = MAX(all->last_ns, life->last_ns);
	all->set_up_ns = MAX(all->set_up_ns, life->set_up_ns);
	all->ready_ns = MIN(all->ready_ns, life->ready_ns);
	all->done_ns = MIN(all->done_ns, life->done_ns);
	all->loop_end_ns = MAX(all->loop_end_ns,
			       life->loop_end_ns == NEVER ? life->last_ns : life->loop_end_ns);
	all->has_opened &= life->has_opened;
	all->has_closed &= life->has_closed;
	if (!life->has_opened)
		lives->joined_ns = MAX(lives->joined_ns, life->first_ns);
	if (life->has_closed)
		return;
	lives->current_ns = MIN(lives->current_ns, life->last_ns);
	/* Kernels are reported late. Without them, waiting for them would seem the host's fault. */
	if (life->device_end_ns > life->last_ns - (life->last_ns - life->first_ns) / 4)
		lives->current_ns = MIN(lives->current_ns, life->device_end_ns);
}

static struct lives lives_of(const struct capture *capture, uint64_t job)
{
	SCOPED uint32_t *uses = must_calloc(capture->words->place_count, sizeof(*uses));
	SCOPED uint32_t *last_use = must_calloc(capture->words->place_count, sizeof(*last_use));
	struct survey survey = {capture, .uses = uses, .last_use = last_use};
	struct lives lives = {
		{NEVER, -NEVER, -NEVER, NEVER, NEVER, -NEVER, -NEVER, true, true}, -NEVER, NEVER};

	for (size_t i = 0; i < capture->process_count; i++)
		if (capture->processes[i].job == job)
			survey.rank_count =
				MAX(survey.rank_count, (uint32_t)capture->processes[i].rank + 1);
	for (size_t i = 0; i < capture->process_count; i++) {
		if (capture->processes[i].job != job)
			continue;

		const struct life life = life_of(&survey, &capture->processes[i]);

		if (life.first_ns <= life.last_ns)
			add_life(&lives, &life);
	}
	return lives;
}

/* Each narrows the extent, unless that would take more than `most` of it. */
static void begin_at(struct extent *extent, int64_t ns, double most)
{
	if (ns > extent->from_ns &&
	    (double)(ns - extent->from_ns) <= most * (double)(extent->to_ns - extent->from_ns))
		extent->from_ns = MIN(ns, extent->to_ns);
}

static void end_at(struct extent *extent, int64_t ns, double most)
{
	if (ns < extent->to_ns &&
	    (double)(extent->to_ns - ns) <= most * (double)(extent->to_ns - extent->from_ns))
		extent->to_ns = MAX(ns, extent->from_ns);
}

static size_t records_between(const struct capture *capture, int64_t from_ns, int64_t to_ns)
{
	size_t count = 0;

	for (size_t i = 0; i < capture->track_count; i++)
		count += track_find(&capture->tracks[i], to_ns) -
			 track_find(&capture->tracks[i], MIN(from_ns, to_ns));
	return count;
}

/* Where the steps are most of what the job did, what lies well outside them is not its work. */
static void keep_to_steps(const struct capture *capture, const int64_t *bounds, size_t count,
			  struct extent *extent)
{
	if (count < REPEATS || 2 * records_between(capture, bounds[0], bounds[count]) <
				       records_between(capture, extent->from_ns, extent->to_ns))
		return;

	/* They are one rank's, and in a pipeline the others are some steps ahead or behind. */
	const int64_t margin_ns = (bounds[count] - bounds[0]) / (int64_t)count *
				  (int64_t)MIN(capture->process_count + 1, MOST_STAGES);

	if (bounds[0] - extent->from_ns > margin_ns)
		begin_at(extent, bounds[0], 1);
	if (extent->to_ns - bounds[count] > margin_ns && count < 1000 &&
	    records_between(capture, bounds[count], extent->to_ns) * count <
		    2 * records_between(capture, bounds[0], bounds[count]))
		end_at(extent, bounds[count], 0.3);
}

/* A loss is noted when it is over. It began after the process's last record before that. */
static int64_t start_of_loss(const struct capture *capture, const struct loss *loss)
{
	const struct track *busiest = NULL;

	if (loss->process == NONE)
		return loss->from_ns;
	FOR_EACH_TRACK(capture, &capture->processes[loss->process])
		if (!busiest || track->count > busiest->count)
			busiest = track;

	const size_t after = busiest ? track_find(busiest, loss->from_ns - 1) : 0;

	return after ? busiest->records[after - 1].end : -NEVER;
}

static int by_start(const void *left, const void *right)
{
	return ORDER(((const struct loss *)left)->from_ns, ((const struct loss *)right)->from_ns);
}

/* What is missing looks like work, and pairs messages wrongly. Keeps the longest clear stretch. */
static void avoid_losses(const struct capture *capture, struct extent *extent)
{
	const int64_t from_ns = extent->from_ns, to_ns = extent->to_ns;
	SCOPED struct loss *gaps = must_calloc(capture->loss_count + 1, sizeof(*gaps));
	int64_t clear_ns = from_ns;
	size_t count = 0;

	for (size_t i = 0; i < capture->loss_count; i++) {
		const struct loss *loss = &capture->losses[i];

		if (loss->process != NONE && capture->processes[loss->process].job != extent->job)
			continue;
		gaps[count] = *loss;
		gaps[count].from_ns = start_of_loss(capture, loss);
		extent->has_start &= loss->to_ns >= from_ns;
		if (loss->to_ns >= from_ns && gaps[count].from_ns < to_ns)
			extent->lost += gaps[count++].count;
	}
	if (!count)
		return;
	ARRAY_SORT(gaps, count, by_start);
	gaps[count].from_ns = to_ns;
	extent->to_ns = from_ns;
	for (const struct loss *gap = gaps; gap <= gaps + count; gap++) {
		if (gap->from_ns - clear_ns > extent->to_ns - extent->from_ns) {
			extent->from_ns = clear_ns;
			extent->to_ns = gap->from_ns;
		}
		clear_ns = MAX(clear_ns, gap->to_ns);
	}
	extent->has_start &= extent->from_ns == from_ns;
	extent->is_spoilt = extent->to_ns - extent->from_ns <= (to_ns - from_ns) / 5;
}

struct extent extent_of(const struct capture *capture, const int64_t *bounds, size_t step_count)
{
	struct extent extent = {.is_cut = capture->is_cut};

	choose_job(capture, &extent);

	const struct lives lives = lives_of(capture, extent.job);
	const struct life *all = &lives.all;

	if (all->first_ns > all->last_ns) {
		for (size_t i = 0; i < capture->loss_count; i++)
			extent.lost += capture->losses[i].count;
		extent.is_spoilt = extent.lost;
		return extent;
	}
	extent.has_start = all->has_opened;
	extent.from_ns = MAX(capture->from_ns, all->first_ns);
	extent.to_ns = clamp(all->last_ns, extent.from_ns, capture->to_ns);
	for (size_t i = 0; i < capture->restart_count; i++)
		if (capture->restarts[i] > extent.from_ns && capture->restarts[i] < extent.to_ns) {
			extent.from_ns = capture->restarts[i];
			extent.was_restarted = true;
			extent.has_start = false;
		}
	begin_at(&extent, all->set_up_ns, 1);
	if (all->ready_ns < extent.to_ns)
		begin_at(&extent, all->ready_ns, 1);
	/* A window's own edges cut no rank short: what a rank does there is recorded, only later.
	 */
	if (all->first_ns > capture->from_ns)
		begin_at(&extent, lives.joined_ns, 0.5);
	if (all->last_ns <= capture->to_ns && all->has_closed)
		end_at(&extent, all->done_ns < NEVER ? all->done_ns : all->loop_end_ns, 0.3);
	else if (all->last_ns <= capture->to_ns)
		end_at(&extent, lives.current_ns, 0.5);
	keep_to_steps(capture, bounds, step_count, &extent);
	if (extent.to_ns - extent.from_ns > LONGEST_NS) {
		extent.from_ns = extent.to_ns - LONGEST_NS;
		extent.is_cut = true;
	}
	avoid_losses(capture, &extent);
	return extent;
}
