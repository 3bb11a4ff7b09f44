/* Questions about one actor. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/waits/graph.h"

bool is_finalize(const struct name *call)
{
	return !strcmp(call->text, "MPI_Finalize");
}

bool actor_is_finalizing(const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (is_finalize(actor->waits[i]->thread->call))
			return true;
	return actor->process && actor->process->flags & STATUS_MPI_FINISHED;
}

int compare_actors(const void *left, const void *right)
{
	const struct actor *a = *(const struct actor *const *)left;
	const struct actor *b = *(const struct actor *const *)right;

	return a->rank != b->rank ? ORDER(a->rank, b->rank) : ORDER(a->index, b->index);
}

static bool says_more(const struct live_thread *a, const struct live_thread *b)
{
	if (!a->flags != !b->flags)
		return a->flags;
	if (!a->call->length != !b->call->length)
		return a->call->length;
	return a->flags ? a->age_ns > b->age_ns : a->quiet_ns < b->quiet_ns;
}

const struct live_thread *actor_main_thread(const struct actor *actor)
{
	const struct live_thread *best = NULL;

	for (size_t i = 0; actor->process && i < actor->process->thread_count; i++)
		if (!best || says_more(&actor->process->threads[i], best))
			best = &actor->process->threads[i];
	return best;
}

const char *thread_kernel(const struct live_thread *thread)
{
	for (size_t i = 0; thread->flags && i < thread->target_count; i++)
		if (thread->targets[i].kind == TARGET_KERNEL && thread->targets[i].name->length)
			return thread->targets[i].name->text;
	return NULL;
}
