/*
 * The culprits are where the waiting ends: the components of the graph that lead nowhere else.
 * A deadlock is a cycle that would stay even if every rank that can still act did so.
 */
#include "lib/waits/verdict.h"

#include "lib/base/memory.h"

struct vertices {
	struct vertex **items;
	size_t count;
};

/* Tarjan's search for strongly connected components, without recursion: a chain can be long. */
struct search {
	struct vertices path, open;
	size_t visited;
	bool only_stuck;
	void (*found)(struct vertex **component, size_t count);
};

static void list_vertices(struct job *job, struct vertices *vertices)
{
	*ARRAY_PUSH(vertices->items, vertices->count) = &job->suspects.vertex;
	*ARRAY_PUSH(vertices->items, vertices->count) = &job->unknown.vertex;
	for (size_t i = 0; i < job->actor_count; i++) {
		struct actor *actor = job->actors[i];

		*ARRAY_PUSH(vertices->items, vertices->count) = &actor->vertex;
		for (size_t j = 0; j < actor->wait_count; j++)
			*ARRAY_PUSH(vertices->items, vertices->count) = &actor->waits[j]->vertex;
	}
	for (size_t i = 0; i < job->groups.count; i++)
		*ARRAY_PUSH(vertices->items, vertices->count) =
			&((struct group *)job->groups.values[i])->vertex;
}

/* Leaves `needed` above 0 in the vertices that can never go on. */
static void find_stuck(const struct vertices *vertices)
{
	struct vertex **freed = must_calloc(vertices->count, sizeof(*freed));
	size_t count = 0;

	for (size_t i = 0; i < vertices->count; i++) {
		struct vertex *vertex = vertices->items[i];

		vertex->needed = vertex->needs_all ? vertex->next_count : vertex->next_count > 0;
		if (vertex->may_go_on)
			vertex->needed = 0;
		if (!vertex->needed)
			freed[count++] = vertex;
	}
	while (count) {
		const struct vertex *vertex = freed[--count];

		for (size_t i = 0; i < vertex->previous_count; i++)
			if (vertex->previous[i]->needed && !--vertex->previous[i]->needed)
				freed[count++] = vertex->previous[i];
	}
	free(freed);
}

static void enter(struct search *search, struct vertex *vertex)
{
	vertex->order = vertex->low = ++search->visited;
	search->path.items[search->path.count++] = vertex;
	search->open.items[search->open.count++] = vertex;
}

static void leave(struct search *search)
{
	struct vertex *vertex = search->path.items[--search->path.count];
	const size_t end = search->open.count;

	if (search->path.count && vertex->low < search->path.items[search->path.count - 1]->low)
		search->path.items[search->path.count - 1]->low = vertex->low;
	if (vertex->low != vertex->order)
		return;
	while (!vertex->component)
		search->open.items[--search->open.count]->component = vertex;
	search->found(search->open.items + search->open.count, end - search->open.count);
}

static void search_from(struct search *search, struct vertex *start)
{
	if (!start->order && (start->needed || !search->only_stuck))
		enter(search, start);
	while (search->path.count) {
		struct vertex *vertex = search->path.items[search->path.count - 1];

		if (vertex->followed == vertex->next_count) {
			leave(search);
			continue;
		}

		struct vertex *next = vertex->next[vertex->followed++];

		if (search->only_stuck && !next->needed)
			continue;
		if (!next->order)
			enter(search, next);
		else if (!next->component && next->order < vertex->low)
			vertex->low = next->order;
	}
}

static void search_from_stalls(const struct job *job, const struct vertices *vertices,
			       struct search search)
{
	search.path.items = must_calloc(vertices->count, sizeof(*search.path.items));
	search.open.items = must_calloc(vertices->count, sizeof(*search.open.items));
	for (size_t i = 0; i < vertices->count; i++) {
		vertices->items[i]->order = vertices->items[i]->followed = 0;
		vertices->items[i]->component = NULL;
	}
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			if (job->actors[i]->waits[j]->is_stalled)
				search_from(&search, &job->actors[i]->waits[j]->vertex);
	free(search.path.items);
	free(search.open.items);
}

static void cast(struct vertex **component, size_t count, enum role role)
{
	for (size_t i = 0; i < count; i++) {
		struct actor *actor = component[i]->owner;

		if (actor && actor->role < role)
			actor->role = role;
		if (actor && count > 1)
			actor->in_cycle = true;
	}
}

static void blame_if_last(struct vertex **component, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < component[i]->next_count; j++)
			if (component[i]->next[j]->component != component[i]->component)
				return;
	cast(component, count, ROLE_CULPRIT);
}

static void blame_if_cycle(struct vertex **component, size_t count)
{
	if (count > 1)
		cast(component, count, ROLE_DEADLOCKED);
}

void job_judge(struct job *job)
{
	struct vertices vertices = {0};

	list_vertices(job, &vertices);
	find_stuck(&vertices);
	search_from_stalls(job, &vertices, (struct search){.found = blame_if_last});
	search_from_stalls(job, &vertices,
			   (struct search){.found = blame_if_cycle, .only_stuck = true});
	for (size_t i = 0; i < job->actor_count; i++) {
		struct actor *actor = job->actors[i];

		for (size_t j = 0; !actor->role && j < actor->wait_count; j++)
			if (actor->waits[j]->is_stalled)
				actor->role = ROLE_STALLED;
		if (actor->role > job->verdict)
			job->verdict = actor->role;
	}
	free(vertices.items);
}
