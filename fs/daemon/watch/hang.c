#include "fs/daemon/watch/hang.h"

#include <string.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/stacks.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/watch/mistakes.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"
#include "lib/waits/alarms/deaths.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/live_codec.h"
#include "lib/waits/render.h"
#include "lib/waits/render/hang.h"

#define CULPRITS_LIMIT_NS (2 * NS_PER_S)
/* Less than a new stall takes to show, so the stacks are never those of an earlier one. */
#define CULPRITS_KEPT_NS NS_PER_S
#define POSTMORTEM_LIMIT_NS (15 * NS_PER_S)

struct culprit_stacks {
	pthread_mutex_t lock; /* guards the rest, and is held while they are read; outermost */
	struct rank_set ranks;
	struct stack_set set;
	int64_t stale_ns; /* CLOCK_MONOTONIC */

	/* The ranks of a job that is killed are gone before anything can be saved. */
	pthread_mutex_t scene_lock; /* guards the rest of these; no other is taken under it */
	struct scene scene;
	uint64_t scene_job;
	size_t scene_ranks;
};

struct culprit_stacks *culprit_stacks_new(void)
{
	struct culprit_stacks *kept = must_calloc(1, sizeof(*kept));

	pthread_mutex_init(&kept->lock, NULL);
	pthread_mutex_init(&kept->scene_lock, NULL);
	return kept;
}

void culprit_stacks_free(struct culprit_stacks *kept)
{
	stacks_free(&kept->set);
	buffer_free(&kept->scene.live);
	buffer_free(&kept->scene.stacks);
	pthread_mutex_destroy(&kept->scene_lock);
	pthread_mutex_destroy(&kept->lock);
	free(kept);
}

static void fill_frames(struct own_frames *own, const struct stack_set *stacks)
{
	struct stack_frame frames[FRAMES_SHOWN];

	/* What stands for a device's queue has no stack. */
	own->depth = stacks_own_frames(stacks, own->key, own->tid, frames, FRAMES_SHOWN)
			     ?: stacks_own_frames(stacks, own->key, 0, frames, FRAMES_SHOWN);
	for (size_t i = 0; i < own->depth; i++) {
		own->frames[i].function = frames[i].function;
		own->frames[i].place = frames[i].place;
		/* What calls it is the same in every program. */
		if (!strcmp(frames[i].function->text, "main"))
			own->depth = i + 1;
	}
	own->loader_depth = stacks_loader_frames(stacks, own->key, own->tid, frames, FRAMES_SHOWN,
						 &own->loader_pid);
	for (size_t i = 0; i < own->loader_depth; i++)
		own->loader_frames[i] = (struct own_frame){frames[i].function, frames[i].place};
}

static void fill_clues(struct session *session, struct clues *clues, const struct stack_set *stacks)
{
	session_unreceived(session, &clues->unreceived);
	for (size_t i = 0; i < clues->frames.count; i++)
		fill_frames(&clues->frames.threads[i], stacks);
}

static void clues_free(struct clues *clues)
{
	free(clues->frames.threads);
	free(clues->unreceived.sends);
}

static bool has_time(const struct caller *caller, int thousandths)
{
	(void)thousandths;
	return monotonic_ns() < *(const int64_t *)caller->context;
}

/* With no rights of its own, so each process is read as its user. What comes too late is missing.
 */
static void read_stacks(struct session *session, const struct rank_set *ranks, int64_t limit_ns,
			struct stack_set *stacks)
{
	int64_t deadline_ns = monotonic_ns() + limit_ns;
	const struct caller nobody = {(uid_t)-1, (gid_t)-1, .progress = has_time,
				      .context = &deadline_ns};

	nodes_stacks(session->nodes, &nobody, ranks, stacks);
}

/* With the lock. */
static void read_culprits(struct session *session, const struct culprit_frames *wanted)
{
	struct culprit_stacks *kept = session->culprit_stacks;
	struct rank_set ranks = {0};

	for (; ranks.count < wanted->count && ranks.count < RANK_SET_RANGES; ranks.count++)
		ranks.ranges[ranks.count].first = ranks.ranges[ranks.count].last =
			wanted->threads[ranks.count].rank;
	if (!memcmp(&ranks, &kept->ranks, sizeof(ranks)) && monotonic_ns() < kept->stale_ns)
		return;
	stacks_free(&kept->set);
	kept->set = (struct stack_set){0};
	kept->ranks = ranks;
	if (ranks.count)
		read_stacks(session, &ranks, CULPRITS_LIMIT_NS, &kept->set);
	kept->stale_ns = monotonic_ns() + CULPRITS_KEPT_NS;
}

void hang_render(struct session *session, struct buffer *out)
{
	struct culprit_stacks *kept = session->culprit_stacks;
	struct live_state state = {0};
	struct clues clues = {0};
	struct map jobs;
	bool has_verdict = false;

	nodes_live(session->nodes, &state);
	diagnose(&state, &jobs);
	for (size_t i = 0; i < jobs.count; i++) {
		has_verdict |= ((struct job *)jobs.values[i])->verdict != ROLE_NONE;
		want_frames(jobs.values[i], &clues.frames);
	}
	pthread_mutex_lock(&kept->lock);
	read_culprits(session, &clues.frames);
	if (has_verdict)
		fill_clues(session, &clues, &kept->set);
	render_verdicts(&jobs, &clues, out);
	pthread_mutex_unlock(&kept->lock);
	nodes_add_caveat(session->nodes, out);
	clues_free(&clues);
	diagnosis_free(&jobs);
	live_free(&state);
}

/* Without a state, it forgets the job's. Without stacks, it keeps those that the job has. */
static void keep_scene(struct culprit_stacks *kept, const struct job *job,
		       const struct live_state *state, const struct stack_set *stacks)
{
	struct scene *scene = &kept->scene;

	pthread_mutex_lock(&kept->scene_lock);

	const bool is_same = scene->live.size && job_id(job) == kept->scene_job;

	/* Ranks that have dropped out of sight would be blamed for that. */
	if (is_same ? job->seen_ranks >= kept->scene_ranks : state != NULL) {
		scene->live.size = 0;
		if (!state || stacks || !is_same)
			scene->stacks.size = 0;
		if (state)
			live_encode(state, &scene->live);
		if (stacks && stacks->process_count)
			stacks_encode(stacks, &scene->stacks);
		kept->scene_job = job_id(job);
		kept->scene_ranks = job->seen_ranks;
	}
	pthread_mutex_unlock(&kept->scene_lock);
}

void hang_note_scene(struct session *session, const struct live_state *state, const struct job *job,
		     bool is_told)
{
	/* Verdicts come and go while a job is torn down, and the one before counts. */
	for (size_t i = 0; i < job->process_count; i++)
		if (process_has_failed(job->actors[i]->process) ||
		    job->actors[i]->process->state == STATE_DETACHED)
			return;
	keep_scene(session->culprit_stacks, job, job->verdict ? state : NULL,
		   is_told ? NULL : &(struct stack_set){0});
}

void hang_copy_scene(struct session *session, struct scene *copy)
{
	struct culprit_stacks *kept = session->culprit_stacks;

	pthread_mutex_lock(&kept->scene_lock);
	buffer_append(&copy->live, kept->scene.live.data, kept->scene.live.size);
	buffer_append(&copy->stacks, kept->scene.stacks.data, kept->scene.stacks.size);
	pthread_mutex_unlock(&kept->scene_lock);
}

static void raise_hang(struct session *session, const struct live_state *state, struct job *job,
		       struct alert alert, bool knows_culprits)
{
	SCOPED_BUFFER story = {0}, text = {0}, graph = {0};
	SCOPED int32_t *ranks = NULL;
	struct stack_set stacks = {0};
	struct clues clues = {0};

	want_frames(job, &clues.frames);
	read_stacks(session, NULL, POSTMORTEM_LIMIT_NS, &stacks);
	if (!alert.is_local)
		keep_scene(session->culprit_stacks, job, state, &stacks);
	fill_clues(session, &clues, &stacks);
	render_verdict(job, &clues, &story);
	nodes_add_caveat(session->nodes, &story);
	if (!knows_culprits && job->verdict != ROLE_STALLED)
		buffer_puts(&text, "The cause may lie with ranks that are not seen here. ");
	alert_text_of_lines(&text, buffer_text(&story));
	buffer_putc(&story, '\n');
	stacks_render(&stacks, &story);
	for (size_t i = 0; knows_culprits && i < job->actor_count; i++)
		if (job->actors[i]->role == job->verdict)
			*ARRAY_PUSH(ranks, alert.rank_count) = job->actors[i]->rank;
	alert.ranks = ranks;
	alert.site = telling_site(job, &clues.frames);
	alert.text = buffer_text(&text);
	alert.postmortem = buffer_text(&story);
	render_job_dot(job, &graph);
	alert.graph = buffer_text(&graph);
	alerts_raise(session->alerts, &alert);
	clues_free(&clues);
	stacks_free(&stacks);
}

void hang_raise(struct session *session, const struct live_state *state, struct job *job,
		const struct finding *finding, bool is_local)
{
	const struct alert alert = {.kind = finding->kind,
				    .key = finding->key,
				    .job = job_id(job),
				    .lasted_ns = finding->lasted_ns,
				    .is_local = is_local};

	if (finding->kind == ALERT_HANG)
		raise_hang(session, state, job, alert, finding->knows_culprits);
	if (finding->kind != ALERT_RESUMED)
		return;

	SCOPED char *text = must_format("The job goes on, after it was held up for about %s.",
					readable_duration((double)finding->lasted_ns).text);
	struct alert resumed = alert;

	keep_scene(session->culprit_stacks, job, NULL, NULL);
	resumed.text = text;
	alerts_raise(session->alerts, &resumed);
}
