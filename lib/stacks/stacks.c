#include "lib/stacks/stacks.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/base/varint.h"

void stacks_free(struct stack_set *set)
{
	for (size_t i = 0; i < set->process_count; i++) {
		for (size_t j = 0; j < set->processes[i].thread_count; j++)
			free(set->processes[i].threads[j].frames);
		free(set->processes[i].threads);
	}
	free(set->processes);
	name_pool_free(&set->names);
	buffer_free(&set->caveats);
	*set = (struct stack_set){0};
}

static const struct thread_stack *find_thread(const struct stack_set *set, uint64_t key,
					      int32_t tid)
{
	/* A process comes before the helpers that share its key. */
	for (size_t i = 0; i < set->process_count; i++) {
		const struct process_stacks *process = &set->processes[i];

		if (process->info.key != key)
			continue;
		for (size_t j = 0; j < process->thread_count; j++)
			if (tid ? process->threads[j].tid == tid : process->threads[j].is_main)
				return &process->threads[j];
		break;
	}
	return NULL;
}

size_t stacks_own_frames(const struct stack_set *set, uint64_t key, int32_t tid,
			 struct stack_frame *frames, size_t most)
{
	const struct thread_stack *thread = find_thread(set, key, tid);
	size_t count = 0;

	for (size_t i = 0; thread && i < thread->depth && count < most; i++)
		if (thread->frames[i].owner == FRAME_OWN)
			frames[count++] = thread->frames[i];
	return count;
}

/* How many frames lie within the innermost function of this name; 0 if there is none. */
static size_t depth_of(const struct thread_stack *thread, const char *function)
{
	for (size_t i = 0; thread && i < thread->depth; i++)
		if (thread->frames[i].owner != FRAME_OWN &&
		    strstr(thread->frames[i].function->text, function))
			return i;
	return 0;
}

/* A forked worker's stack goes on into that of its parent, which is left out. */
static size_t frames_in_worker(const struct process_stacks *process, struct stack_frame *frames,
			       size_t most)
{
	size_t count = 0;

	for (size_t i = 0; i < process->thread_count; i++) {
		const struct thread_stack *thread = &process->threads[i];
		const size_t depth = depth_of(thread, "_worker_loop");

		for (size_t j = 0; j < depth && count < most; j++)
			if (thread->frames[j].owner == FRAME_OWN)
				frames[count++] = thread->frames[j];
	}
	return count;
}

size_t stacks_loader_frames(const struct stack_set *set, uint64_t key, int32_t tid,
			    struct stack_frame *frames, size_t most, int32_t *pid)
{
	const struct process_info *rank = NULL;
	size_t count = 0;

	if (!depth_of(find_thread(set, key, tid), "_try_get_data"))
		return 0;
	for (size_t i = 0; i < set->process_count && !rank; i++)
		rank = set->processes[i].info.key == key ? &set->processes[i].info : NULL;
	for (size_t i = 0; rank && i < set->process_count && !count; i++) {
		const struct process_stacks *process = &set->processes[i];

		if (process->is_helper && process->info.job == rank->job &&
		    process->info.rank == rank->rank) {
			count = frames_in_worker(process, frames, most);
			*pid = process->info.pid;
		}
	}
	return count;
}

static void put_thread(struct buffer *out, const struct thread_stack *thread)
{
	put_signed(out, thread->tid);
	put_number(out, thread->is_main);
	put_number(out, thread->is_running);
	put_number(out, thread->is_unread);
	put_number(out, thread->name->index);
	put_number(out, thread->depth);
	for (size_t i = 0; i < thread->depth; i++) {
		put_number(out, thread->frames[i].function->index);
		put_number(out, thread->frames[i].place->index);
		put_number(out, thread->frames[i].owner);
	}
}

static void put_process(struct buffer *out, const struct process_stacks *process)
{
	put_number(out, process->info.key);
	put_number(out, process->info.job);
	put_signed(out, process->info.rank);
	put_signed(out, process->info.pid);
	put_number(out, process->info.host->index);
	put_number(out, process->info.command->index);
	put_number(out, process->is_helper);
	put_number(out, process->problem->index);
	put_number(out, process->thread_count);
	for (size_t i = 0; i < process->thread_count; i++)
		put_thread(out, &process->threads[i]);
}

void stacks_encode(const struct stack_set *set, struct buffer *out)
{
	SCOPED_BUFFER process = {0};

	put_number(out, set->names.map.count);
	for (size_t i = 0; i < set->names.map.count; i++) {
		const struct name *name = set->names.map.values[i];

		put_bytes(out, name->text, name->length);
	}
	put_number(out, set->process_count);
	/* A later release may add to the end of a process. */
	for (size_t i = 0; i < set->process_count; i++) {
		process.size = 0;
		put_process(&process, &set->processes[i]);
		put_bytes(out, process.data, process.size);
	}
	put_bytes(out, set->caveats.data, set->caveats.size);
}

struct decoding {
	struct reader in;
	const struct name **names; /* by their indexes in the set that was encoded */
	size_t name_count;
};

static const struct name *get_name(struct decoding *from)
{
	return from->names[get_below(&from->in, from->name_count)];
}

static void get_thread(struct decoding *from, struct thread_stack *thread)
{
	thread->tid = (int32_t)get_between(&from->in, 0, INT32_MAX);
	thread->is_main = get_number(&from->in);
	thread->is_running = get_number(&from->in);
	thread->is_unread = get_number(&from->in);
	thread->name = get_name(from);
	for (size_t left = get_below(&from->in, STACK_DEPTH_MAX + 1); left && !from->in.failed;
	     left--) {
		struct stack_frame *frame = ARRAY_PUSH(thread->frames, thread->depth);

		frame->function = get_name(from);
		frame->place = get_name(from);
		frame->owner = (enum frame_owner)get_below(&from->in, FRAME_OWNER_COUNT);
	}
}

static void get_process(struct decoding *from, struct process_stacks *process)
{
	process->info.key = get_number(&from->in);
	process->info.job = get_number(&from->in);
	process->info.rank = (int32_t)get_between(&from->in, 0, LIMIT_RANK);
	process->info.pid = (int32_t)get_between(&from->in, 0, INT32_MAX);
	process->info.host = get_name(from);
	process->info.command = get_name(from);
	process->is_helper = get_number(&from->in);
	process->problem = get_name(from);
	for (size_t left = get_below(&from->in, LIMIT_THREADS + 1); left && !from->in.failed;
	     left--)
		get_thread(from, ARRAY_PUSH(process->threads, process->thread_count));
}

int stacks_merge(struct stack_set *set, const void *bytes, size_t size)
{
	struct reader in = reader_of(bytes, size);
	struct decoding from = {0};

	*ARRAY_PUSH(from.names, from.name_count) = &name_empty;
	*ARRAY_PUSH(from.names, from.name_count) = &name_overflow;
	for (size_t left = get_below(&in, LIMIT_NAMES + 1); left && !in.failed; left--) {
		const struct reader text = get_bytes(&in);

		*ARRAY_PUSH(from.names, from.name_count) =
			name_pool_add(&set->names, (const char *)text.at, reader_left(&text));
	}
	for (size_t left = get_below(&in, LIMIT_PROCESS_ROWS + 1); left && !in.failed; left--) {
		from.in = get_bytes(&in);
		get_process(&from, ARRAY_PUSH(set->processes, set->process_count));
		if (from.in.failed)
			reader_fail(&in);
	}
	from.in = get_bytes(&in);
	buffer_append(&set->caveats, from.in.at, reader_left(&from.in));
	free(from.names);
	return in.failed ? -EBADMSG : 0;
}
