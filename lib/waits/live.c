#include "lib/waits/live.h"

#include "lib/base/memory.h"

static void copy_thread(struct name_pool *names, struct live_thread *copy,
			const struct live_thread *thread)
{
	*copy = *thread;
	copy->call = name_pool_copy(names, thread->call);
	copy->site = name_pool_copy(names, thread->site);
	copy->function = name_pool_copy(names, thread->function);
	copy->range = name_pool_copy(names, thread->range);
	copy->targets = NULL;
	copy->target_count = 0;
	for (size_t i = 0; i < thread->target_count; i++) {
		struct live_target *target = ARRAY_PUSH(copy->targets, copy->target_count);

		*target = thread->targets[i];
		target->name = name_pool_copy(names, target->name);
		target->site = name_pool_copy(names, target->site);
	}
}

static void copy_comm(struct name_pool *names, struct live_comm *copy, const struct live_comm *comm)
{
	*copy = *comm;
	copy->name = comm->name ? name_pool_copy(names, comm->name) : NULL;
	copy->members = name_pool_copy(names, comm->members);
	copy->site = name_pool_copy(names, comm->site);
	copy->function = name_pool_copy(names, comm->function);
	for (size_t i = 0; i < COMM_RECENT; i++) {
		copy->recent[i] = name_pool_copy(names, comm->recent[i]);
		copy->recent_sites[i] = name_pool_copy(names, comm->recent_sites[i]);
	}
}

struct live_process *live_add_process(struct live_state *state, const struct live_process *process)
{
	struct live_process *copy = ARRAY_PUSH(state->processes, state->process_count);

	*copy = *process;
	copy->info.host = name_pool_copy(&state->names, process->info.host);
	copy->info.command = name_pool_copy(&state->names, process->info.command);
	copy->last_words = name_pool_copy(&state->names, process->last_words);
	copy->last_site = name_pool_copy(&state->names, process->last_site);
	copy->last_function = name_pool_copy(&state->names, process->last_function);
	copy->threads = NULL;
	copy->comms = NULL;
	copy->thread_count = copy->comm_count = 0;
	for (size_t i = 0; i < process->thread_count; i++)
		copy_thread(&state->names, ARRAY_PUSH(copy->threads, copy->thread_count),
			    &process->threads[i]);
	for (size_t i = 0; i < process->comm_count; i++)
		copy_comm(&state->names, ARRAY_PUSH(copy->comms, copy->comm_count),
			  &process->comms[i]);
	return copy;
}

void live_drop_running(struct live_state *state, size_t first)
{
	const size_t count = state->process_count;

	state->process_count = first;
	for (size_t i = first; i < count; i++) {
		if (state->processes[i].state == STATE_RUNNING)
			live_process_free(&state->processes[i]);
		else
			state->processes[state->process_count++] = state->processes[i];
	}
}

void live_age_ended(struct live_state *state, size_t first, int64_t since_ns)
{
	for (size_t i = first; i < state->process_count; i++)
		if (state->processes[i].state != STATE_RUNNING)
			state->processes[i].ended_ns += since_ns;
}

void live_process_free(struct live_process *process)
{
	for (size_t i = 0; i < process->thread_count; i++)
		free(process->threads[i].targets);
	free(process->threads);
	free(process->comms);
	*process = (struct live_process){0};
}

void live_free(struct live_state *state)
{
	for (size_t i = 0; i < state->process_count; i++)
		live_process_free(&state->processes[i]);
	free(state->processes);
	name_pool_free(&state->names);
	*state = (struct live_state){0};
}
