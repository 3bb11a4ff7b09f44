/* The `stacks` file: equal stacks once, and those that tell most first. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/stacks/stacks.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

/* In the order in which they are printed. */
enum thread_kind {
	RANKS_MAIN,
	HELPERS_MAIN,
	RANKS_OTHER,
	HELPERS_OTHER
};

struct ranks {
	int32_t *list;
	size_t count;
};

struct group {
	enum thread_kind kind;
	const struct process_stacks *process; /* this and the next are of its first member */
	const struct thread_stack *thread;
	size_t shared_depth; /* how many of the outer frames all members have */
	size_t threads, running;
	bool names_differ, stacks_differ;
	struct ranks ranks;
	size_t arrival;
};

static enum thread_kind kind_of(const struct process_stacks *process,
				const struct thread_stack *thread)
{
	if (thread->is_main)
		return process->is_helper ? HELPERS_MAIN : RANKS_MAIN;
	return process->is_helper ? HELPERS_OTHER : RANKS_OTHER;
}

static const struct stack_frame *from_outside(const struct thread_stack *thread, size_t index)
{
	return &thread->frames[thread->depth - 1 - index];
}

/* The frames from the outermost to the program's call of a runtime, or else all. */
static size_t depth_to_runtime(const struct thread_stack *thread)
{
	size_t entry = 0;

	for (size_t i = 0; i < thread->depth; i++) {
		if (thread->frames[i].owner == FRAME_OWN)
			break;
		if (thread->frames[i].owner == FRAME_RUNTIME)
			entry = i;
	}
	return thread->depth - entry;
}

/* With `is_in_runtime`, the line within the innermost of those frames makes no difference. */
static void make_key(struct buffer *key, const struct process_stacks *process,
		     const struct thread_stack *thread, size_t depth, bool is_in_runtime)
{
	const uint32_t head[] = {kind_of(process, thread), thread->is_unread, is_in_runtime};

	key->size = 0;
	buffer_append(key, head, sizeof(head));
	for (size_t i = 0; i < depth; i++) {
		const struct stack_frame *frame = from_outside(thread, i);
		const uint32_t names[] = {frame->function->index, is_in_runtime && i == depth - 1
									  ? 0
									  : frame->place->index};

		buffer_append(key, names, sizeof(names));
	}
}

static void join(struct group *group, const struct process_stacks *process,
		 const struct thread_stack *thread)
{
	size_t shared = 0;

	while (shared < group->shared_depth && shared < thread->depth) {
		const struct stack_frame *ours = from_outside(group->thread, shared);
		const struct stack_frame *theirs = from_outside(thread, shared);

		if (ours->function != theirs->function)
			break;
		shared++;
		if (ours->place != theirs->place) {
			/* The function that the program called is worth showing at any line. */
			shared -= shared > depth_to_runtime(thread);
			group->stacks_differ = true;
			break;
		}
	}
	group->stacks_differ |= shared != thread->depth || shared != group->thread->depth;
	group->shared_depth = shared;
	group->names_differ |= thread->name != group->thread->name;
	group->threads++;
	group->running += thread->is_running;
	*ARRAY_PUSH(group->ranks.list, group->ranks.count) = process->info.rank;
}

/*
 * Threads that spin in a runtime's call are each somewhere else in it at any moment, so they count
 * as equal from that call outwards. Where a thread is blocked does tell something.
 */
static void add_thread(struct map *groups, const struct process_stacks *process,
		       const struct thread_stack *thread, struct buffer *key)
{
	const size_t outer = depth_to_runtime(thread);

	make_key(key, process, thread, thread->depth, false);

	struct group *group = map_find(groups, key->data, key->size);

	if (!group && thread->is_running && outer &&
	    from_outside(thread, outer - 1)->owner == FRAME_RUNTIME)
		make_key(key, process, thread, outer, true);
	group = map_get(groups, key->data, key->size, sizeof(*group));
	if (!group->threads)
		*group = (struct group){kind_of(process, thread), process, thread, thread->depth,
					.arrival = groups->count};
	join(group, process, thread);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(a->kind, b->kind)
		       ?: ORDER(a->ranks.count, b->ranks.count)
		       ?: ORDER(a->ranks.list[0], b->ranks.list[0])
				  ?: ORDER(a->arrival, b->arrival);
}

static void put_heading(struct buffer *out, const struct group *group)
{
	const bool is_main = group->thread->is_main, is_one = group->threads == 1;
	const bool has_room = out->size <= LIMIT_STACKS_BYTES;

	buffer_puts(out, "ranks ");
	format_rank_list(out, group->ranks.list, group->ranks.count, SIZE_MAX);
	buffer_puts(out, " (");
	if (!is_one && group->kind != RANKS_MAIN)
		buffer_printf(out, "%zu ", group->threads);
	if (group->kind == HELPERS_MAIN)
		buffer_puts(out, is_one ? "helper process" : "helper processes");
	else
		buffer_printf(out, "%sthread%s%s", is_main ? "main " : "", is_one ? "" : "s",
			      group->kind == HELPERS_OTHER ? " of a helper process" : "");
	if (group->kind != RANKS_MAIN && !group->names_differ && group->thread->name->length &&
	    has_room) {
		buffer_puts(out, " \"");
		escape_plain(out, group->thread->name->text);
		buffer_putc(out, '"');
	}
	if (is_one && has_room) {
		buffer_printf(out, ", %s %d on ", is_main ? "pid" : "tid",
			      is_main ? group->process->info.pid : group->thread->tid);
		escape_plain(out, group->process->info.host->text);
	}
	if (group->thread->is_unread)
		buffer_puts(out, "; not read, see below");
	else if (!group->running || group->running == group->threads)
		buffer_puts(out, group->running ? "; running" : "; blocked");
	buffer_puts(out, group->stacks_differ ? "; they differ further in)\n" : ")\n");
}

static void put_group(struct buffer *out, const struct group *group)
{
	put_heading(out, group);
	for (size_t i = group->shared_depth; i--;) {
		if (out->size > LIMIT_STACKS_BYTES) {
			buffer_puts(out, "  [left out: this file is too long]\n");
			return;
		}

		const struct stack_frame *frame = from_outside(group->thread, i);

		buffer_puts(out, "  ");
		escape_plain(out, frame->function->text);
		if (frame->place->length) {
			buffer_puts(out, " (");
			escape_plain(out, frame->place->text);
			buffer_putc(out, ')');
		}
		buffer_putc(out, '\n');
	}
}

static void put_problems(struct buffer *out, const struct stack_set *set)
{
	struct map problems = {0};

	for (size_t i = 0; i < set->process_count; i++) {
		const struct process_stacks *process = &set->processes[i];

		if (!process->problem->length)
			continue;

		struct ranks *ranks = map_get(&problems, process->problem->text,
					      process->problem->length, sizeof(*ranks));

		*ARRAY_PUSH(ranks->list, ranks->count) = process->info.rank;
	}
	for (size_t i = 0; i < problems.count; i++) {
		struct ranks *ranks = problems.values[i];

		ranks->count = sort_unique(ranks->list, ranks->count);
		buffer_printf(out, "%sRank%s ", i ? "" : "\n", ranks->count == 1 ? "" : "s");
		format_rank_list(out, ranks->list, ranks->count, SIZE_MAX);
		buffer_puts(out, ": ");
		escape_plain(out, map_key(ranks));
		buffer_puts(out, ".\n");
		free(ranks->list);
	}
	map_free(&problems);
}

static void put_caveats(struct buffer *out, const struct buffer *caveats)
{
	SCOPED char *text = must_format("%.*s", (int)caveats->size, caveats->data ?: "");
	char *rest = text;

	buffer_puts(out, *text ? "\n" : "");
	for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
		escape_plain(out, line);
		buffer_putc(out, '\n');
	}
}

void stacks_render(const struct stack_set *set, struct buffer *out)
{
	SCOPED_BUFFER key = {0};
	struct map groups = {0};

	/* The blocked first, so that a running thread finds any stack that equals its own. */
	for (int is_running = 0; is_running <= 1; is_running++)
		for (size_t i = 0; i < set->process_count; i++)
			for (size_t j = 0; j < set->processes[i].thread_count; j++)
				if (set->processes[i].threads[j].is_running == is_running)
					add_thread(&groups, &set->processes[i],
						   &set->processes[i].threads[j], &key);
	for (size_t i = 0; i < groups.count; i++) {
		struct ranks *ranks = &((struct group *)groups.values[i])->ranks;

		ranks->count = sort_unique(ranks->list, ranks->count);
	}
	ARRAY_SORT(groups.values, groups.count, compare_groups);
	for (size_t i = 0; i < groups.count; i++) {
		struct group *group = groups.values[i];

		buffer_puts(out, i ? "\n" : "");
		put_group(out, group);
		free(group->ranks.list);
	}
	map_free(&groups);
	if (!set->process_count)
		buffer_puts(out, "No traced process is running.\n");
	put_problems(out, set);
	put_caveats(out, &set->caveats);
}
