/*
 * The wait-for graph for Graphviz. A small job has a box for each rank. In a larger one, ranks
 * that are alike share a box, apart from the few nearest the trouble.
 */
#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/render.h"
#include "lib/waits/render/rank_list.h"

#define SMALL_JOB_RANKS 8
#define SMALL_JOB_ARROWS 16
#define APART_PER_KIND 4
#define MOST_BOXES 32
#define LABEL_CHARACTERS 40
#define TITLE_RANKS 8
#define RED "#c62828"

static const char *const box_styles[ROLE_COUNT] = {
	[ROLE_NONE] = "fillcolor=\"#f5f5f5\", color=\"#9e9e9e\"",
	[ROLE_STALLED] = "fillcolor=\"#fff3cd\", color=\"#b8860b\"",
	[ROLE_CULPRIT] =
		"fillcolor=\"#ffcdd2\", color=\"" RED "\", penwidth=2.5, class=\"culprit\"",
	[ROLE_DEADLOCKED] =
		"fillcolor=\"#ffcdd2\", color=\"" RED "\", penwidth=2.5, class=\"cycle\"",
};

static const char *const cause_labels[] = {
	[CAUSE_UNTRACED] = "not traced",
	[CAUSE_DETACHED] = "detached",
	[CAUSE_DIED] = "died",
	[CAUSE_EXITED] = "exited",
	[CAUSE_SUSPENDED] = "stopped",
	[CAUSE_FAILED] = "failed by a rule",
	[CAUSE_DELAYING] = "delayed by a rule",
	[CAUSE_STRAYED] = "in the wrong collective",
	[CAUSE_OTHER_ROOT] = "with another root",
	[CAUSE_FINALIZING] = "finished too early",
};

/* What ranks must have in common to share a box. With only a role, it is for all that is left. */
struct likeness {
	const struct name *call;
	const char *kernel;
	const struct group *group;
	uint32_t role, cause;
};

struct kind {
	size_t count, placed;
	struct box *shared;
};

struct box {
	struct rank_list ranks;
	const struct actor *first;
	struct likeness likeness;
	int64_t age_ns;
	char *id;
	bool is_shared;
};

struct arrow_key {
	const struct box *from;
	const void *to; /* a box, or a group that has been followed */
};

struct arrow {
	bool is_stalled, in_cycle, is_one_of_any;
};

struct drawing {
	const struct job *job;
	size_t number;	     /* of the job, or 0 if it is the only one */
	struct box **box_of; /* by actor index */
	struct box **boxes;
	size_t box_count;
	struct map kinds, arrows, followed;
};

static struct likeness likeness_of(const struct actor *actor)
{
	const struct live_thread *thread = actor_telling_thread(actor);
	struct likeness likeness = {
		.call = &name_empty, .role = actor->role, .cause = actor->cause};

	for (size_t i = 0; i < actor->wait_count; i++) {
		const struct wait *wait = actor->waits[i];

		if (wait->thread != thread)
			continue;
		likeness.call = thread->call;
		likeness.kernel = thread_kernel(thread);
		likeness.group = wait->need_count ? wait->needs[0].group : NULL;
	}
	return likeness;
}

static struct kind *kind_of(struct drawing *drawing, const struct likeness *likeness)
{
	return map_get(&drawing->kinds, likeness, sizeof(*likeness), sizeof(struct kind));
}

static struct box *add_box(struct drawing *drawing, const struct actor *actor,
			   struct likeness likeness)
{
	struct box *box = must_calloc(1, sizeof(*box));

	*box = (struct box){.first = actor, .likeness = likeness};
	*ARRAY_PUSH(drawing->boxes, drawing->box_count) = box;
	return box;
}

static struct box *choose_box(struct drawing *drawing, const struct actor *actor, bool is_small)
{
	struct likeness likeness = likeness_of(actor);
	struct kind *kind = kind_of(drawing, &likeness);
	/* Only ranks that are stuck on single peers differ in arrows that matter. */
	const bool has_own_arrows =
		actor->role && actor->wait_count && !likeness.group && !likeness.kernel;

	if (is_small)
		return add_box(drawing, actor, likeness);
	if (drawing->box_count >= MOST_BOXES && !kind->shared) {
		likeness = (struct likeness){.role = actor->role};
		kind = kind_of(drawing, &likeness);
	} else if (kind->count <= APART_PER_KIND ||
		   (has_own_arrows && kind->placed++ < APART_PER_KIND)) {
		return add_box(drawing, actor, likeness);
	}
	if (!kind->shared)
		kind->shared = add_box(drawing, actor, likeness);
	return kind->shared;
}

static void place(struct drawing *drawing, const struct actor *actor, bool is_small)
{
	const struct live_thread *thread = actor_telling_thread(actor);

	if (drawing->box_of[actor->index])
		return;

	struct box *box = choose_box(drawing, actor, is_small);

	drawing->box_of[actor->index] = box;
	rank_list_add(&box->ranks, actor->rank);
	box->is_shared = box->ranks.count > 1;
	if (thread && thread->age_ns > box->age_ns)
		box->age_ns = thread->age_ns;
}

/* Places a culprit and then those that wait for it directly, and so on, as far as stays legible. */
static void place_from(struct drawing *drawing, const struct actor *culprit)
{
	const struct actor *queue[MOST_BOXES] = {culprit};
	size_t count = 1;

	if (drawing->box_of[culprit->index])
		return;
	place(drawing, culprit, false);
	for (size_t i = 0; i < count; i++) {
		const struct vertex *vertex = &queue[i]->vertex;

		for (size_t j = 0; j < vertex->previous_count && count < MOST_BOXES; j++) {
			const struct actor *waiter = vertex->previous[j]->owner;

			if (waiter && !drawing->box_of[waiter->index]) {
				place(drawing, waiter, false);
				queue[count++] = waiter;
			}
		}
	}
}

static bool is_small_job(const struct job *job)
{
	size_t arrows = 0;

	for (size_t i = 0; i < job->process_count; i++) {
		for (size_t j = 0; j < job->actors[i]->wait_count; j++) {
			const struct wait *wait = job->actors[i]->waits[j];

			for (size_t k = 0; k < wait->need_count; k++)
				arrows += wait->needs[k].group ? wait->needs[k].group->actor_count
							       : 0;
		}
	}
	return job->actor_count <= SMALL_JOB_RANKS && arrows <= SMALL_JOB_ARROWS;
}

/* Of those that are not running, only the ones that matter are drawn. */
static bool is_drawn(const struct actor *actor)
{
	return actor->role || actor->vertex.previous_count || !actor->process ||
	       actor->process->state == STATE_RUNNING;
}

static void place_all(struct drawing *drawing)
{
	const struct job *job = drawing->job;
	const bool is_small = is_small_job(job);

	for (size_t i = 0; i < job->actor_count; i++) {
		const struct likeness likeness = likeness_of(job->actors[i]);

		kind_of(drawing, &likeness)->count++;
	}
	for (size_t i = 0; !is_small && i < job->actor_count; i++)
		if (job->actors[i]->role >= ROLE_CULPRIT)
			place_from(drawing, job->actors[i]);
	for (size_t i = 0; i < job->actor_count; i++)
		if (is_drawn(job->actors[i]))
			place(drawing, job->actors[i], is_small);
}

/* rN for a rank, pN for a further process of a rank, gN for several. */
static void name_box(struct drawing *drawing, struct box *box, size_t index)
{
	const struct actor *actor = box->first;
	struct actor *const *speaker =
		map_find(&drawing->job->by_rank, &actor->rank, sizeof(actor->rank));
	struct buffer id = {0};

	if (drawing->number)
		buffer_printf(&id, "j%zu_", drawing->number);
	if (box->is_shared)
		buffer_printf(&id, "g%zu", index);
	else if (speaker && *speaker == actor && actor->rank >= 0)
		buffer_printf(&id, "r%d", actor->rank);
	else
		buffer_printf(&id, "p%zu", index);
	box->id = buffer_text(&id);
}

static void put_activity(struct buffer *out, const struct box *box)
{
	const struct likeness *likeness = &box->likeness;

	if (!likeness->call) {
		buffer_puts(out, "\\nvarious");
		return;
	}
	if (likeness->cause)
		buffer_printf(out, "\\n%s", cause_labels[likeness->cause]);
	if (!likeness->call->length && likeness->cause)
		return;
	buffer_puts(out, "\\n");
	escape_dot(out, likeness->call->length ? likeness->call->text : "in no call",
		   LABEL_CHARACTERS);
	if (likeness->group && likeness->group->seq)
		buffer_printf(out, " #%llu", (unsigned long long)likeness->group->seq);
	if (box->age_ns)
		buffer_printf(out, ", %s", readable_duration((double)box->age_ns).text);
}

static void put_box(struct buffer *out, struct box *box)
{
	buffer_printf(out, "\t%s [label=\"", box->id);

	const size_t count = rank_list_phrase(out, &box->ranks, false);

	if (count > 1)
		buffer_printf(out, " (%zu)", count);
	put_activity(out, box);
	buffer_printf(out, "\", %s%s];\n", box_styles[box->likeness.role],
		      box->is_shared ? ", shape=box3d, style=filled" : "");
	if (!box->likeness.kernel)
		return;
	buffer_printf(out, "\t%s_kernel [shape=ellipse, %s, label=\"kernel\\n", box->id,
		      box_styles[box->likeness.role]);
	escape_dot(out, box->likeness.kernel, LABEL_CHARACTERS);
	buffer_printf(out, "\"];\n\t%s -> %s_kernel;\n", box->id, box->id);
}

static void add_arrow(struct drawing *drawing, const struct wait *wait, const struct need *need,
		      const struct actor *to)
{
	const struct actor *from = wait->vertex.owner;
	const struct arrow_key key = {drawing->box_of[from->index], drawing->box_of[to->index]};
	const bool is_wildcard = need->group && need->group->kind == GROUP_ANY;

	if (!key.to || (is_wildcard && from == to))
		return;

	struct arrow *arrow = map_get(&drawing->arrows, &key, sizeof(key), sizeof(*arrow));

	arrow->is_stalled |= wait->is_stalled;
	arrow->in_cycle |= wait->is_stalled && from->in_cycle && to->in_cycle;
	arrow->is_one_of_any |= is_wildcard || wait->thread->flags & WAIT_FOR_ANY;
}

static void add_arrows(struct drawing *drawing, const struct wait *wait)
{
	for (size_t i = 0; i < wait->need_count; i++) {
		const struct need *need = &wait->needs[i];
		const struct arrow_key key = {drawing->box_of[wait->vertex.owner->index],
					      need->group};

		if (need->actor)
			add_arrow(drawing, wait, need, need->actor);
		if (!need->group || map_find(&drawing->followed, &key, sizeof(key)))
			continue;
		map_add(&drawing->followed, &key, sizeof(key), 1);
		for (size_t j = 0; j < need->group->actor_count; j++)
			add_arrow(drawing, wait, need, need->group->actors[j]);
	}
}

static void put_arrow(struct buffer *out, const struct arrow *arrow)
{
	const struct arrow_key *key = map_key(arrow);

	buffer_printf(out, "\t%s -> %s [%s%s%s];\n", key->from->id,
		      ((const struct box *)key->to)->id,
		      arrow->in_cycle	  ? "color=\"" RED "\", penwidth=2.5, class=\"cycle\""
		      : arrow->is_stalled ? "color=\"#424242\""
					  : "color=\"#bdbdbd\"",
		      arrow->is_one_of_any ? ", style=dashed" : "",
		      key->from == key->to && key->from->is_shared ? ", label=\"each other\"" : "");
}

static void put_title(struct buffer *out, const struct drawing *drawing)
{
	buffer_puts(out, "\tlabel=\"");
	if (drawing->number) {
		escape_dot(out, drawing->job->actors[0]->process->info.command->text,
			   LABEL_CHARACTERS);
		buffer_puts(out, "\\n");
	}
	if (drawing->job->verdict)
		put_verdict(out, drawing->job, TITLE_RANKS);
	else
		buffer_puts(out, "no hang");
	buffer_puts(out, "\";\n");
}

static void draw_job(struct buffer *out, const struct job *job, size_t number)
{
	struct drawing drawing = {.job = job, .number = number};

	drawing.box_of = must_calloc(job->actor_count, sizeof(*drawing.box_of));
	place_all(&drawing);
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			add_arrows(&drawing, job->actors[i]->waits[j]);
	put_title(out, &drawing);
	for (size_t i = 0; i < drawing.box_count; i++) {
		name_box(&drawing, drawing.boxes[i], i);
		put_box(out, drawing.boxes[i]);
	}
	for (size_t i = 0; i < drawing.arrows.count; i++)
		put_arrow(out, drawing.arrows.values[i]);
	for (size_t i = 0; i < drawing.box_count; i++) {
		free(drawing.boxes[i]->id);
		free(drawing.boxes[i]);
	}
	free(drawing.boxes);
	free(drawing.box_of);
	map_free(&drawing.kinds);
	map_free(&drawing.arrows);
	map_free(&drawing.followed);
}

static void begin_graph(struct buffer *out)
{
	buffer_puts(out, "digraph waits {\n"
			 "\tgraph [rankdir=LR, labelloc=t, fontname=Helvetica, fontsize=16, "
			 "nodesep=0.3];\n"
			 "\tnode [shape=box, style=\"rounded,filled\", fontname=Helvetica, "
			 "fontsize=11];\n"
			 "\tedge [fontname=Helvetica, fontsize=9];\n");
}

void render_job_dot(const struct job *job, struct buffer *out)
{
	begin_graph(out);
	draw_job(out, job, 0);
	buffer_puts(out, "}\n");
}

void render_waits_dot(const struct live_state *state, struct buffer *out)
{
	struct map jobs;

	diagnose(state, &jobs);
	begin_graph(out);
	for (size_t i = 0; i < jobs.count; i++) {
		if (jobs.count > 1)
			buffer_printf(out, "subgraph cluster_%zu {\n", i + 1);
		draw_job(out, jobs.values[i], jobs.count > 1 ? i + 1 : 0);
		if (jobs.count > 1)
			buffer_puts(out, "}\n");
	}
	buffer_puts(out, "}\n");
	diagnosis_free(&jobs);
}
