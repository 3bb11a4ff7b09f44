/*
 * The culprits are where the waiting ends: the components of the graph that lead nowhere else.
 * A deadlock is a cycle that would stay even if every rank that can still act did so.
 */
#include "lib/waits/verdict.h"

#include "lib/base/memory.h"

struct nodes {
	struct node **items;
	size_t count;
};

/* Tarjan's search for strongly connected components, without recursion: a chain can be long. */
struct search {
	struct nodes path, open;
	size_t visited;
	bool only_stuck;
	void (*found)(struct node **component, size_t count);
};

static void list_nodes(const struct job *job, struct nodes *nodes)
{
	for (size_t i = 0; i < job->actor_count; i++) {
		struct actor *actor = job->actors[i];

		*ARRAY_PUSH(nodes->items, nodes->count) = &actor->node;
		for (size_t j = 0; j < actor->wait_count; j++)
			*ARRAY_PUSH(nodes->items, nodes->count) = &actor->waits[j]->node;
	}
	for (size_t i = 0; i < job->groups.count; i++)
		*ARRAY_PUSH(nodes->items, nodes->count) =
			&((struct group *)job->groups.values[i])->node;
}

/* Leaves `needed` above 0 in the nodes that can never go on. */
static void find_stuck(const struct nodes *nodes)
{
	struct node **freed = must_calloc(nodes->count, sizeof(*freed));
	size_t count = 0;

	for (size_t i = 0; i < nodes->count; i++) {
		struct node *node = nodes->items[i];

		node->needed = node->needs_all ? node->next_count : node->next_count > 0;
		if (node->may_go_on)
			node->needed = 0;
		if (!node->needed)
			freed[count++] = node;
	}
	while (count) {
		const struct node *node = freed[--count];

		for (size_t i = 0; i < node->previous_count; i++)
			if (node->previous[i]->needed && !--node->previous[i]->needed)
				freed[count++] = node->previous[i];
	}
	free(freed);
}

static void enter(struct search *search, struct node *node)
{
	node->order = node->low = ++search->visited;
	search->path.items[search->path.count++] = node;
	search->open.items[search->open.count++] = node;
}

static void leave(struct search *search)
{
	struct node *node = search->path.items[--search->path.count];
	const size_t end = search->open.count;

	if (search->path.count && node->low < search->path.items[search->path.count - 1]->low)
		search->path.items[search->path.count - 1]->low = node->low;
	if (node->low != node->order)
		return;
	while (!node->component)
		search->open.items[--search->open.count]->component = node;
	search->found(search->open.items + search->open.count, end - search->open.count);
}

static void search_from(struct search *search, struct node *start)
{
	if (!start->order && (start->needed || !search->only_stuck))
		enter(search, start);
	while (search->path.count) {
		struct node *node = search->path.items[search->path.count - 1];

		if (node->followed == node->next_count) {
			leave(search);
			continue;
		}

		struct node *next = node->next[node->followed++];

		if (search->only_stuck && !next->needed)
			continue;
		if (!next->order)
			enter(search, next);
		else if (!next->component && next->order < node->low)
			node->low = next->order;
	}
}

static void search_from_stalls(const struct job *job, const struct nodes *nodes,
			       struct search search)
{
	search.path.items = must_calloc(nodes->count, sizeof(*search.path.items));
	search.open.items = must_calloc(nodes->count, sizeof(*search.open.items));
	for (size_t i = 0; i < nodes->count; i++) {
		nodes->items[i]->order = nodes->items[i]->followed = 0;
		nodes->items[i]->component = NULL;
	}
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			if (job->actors[i]->waits[j]->is_stalled)
				search_from(&search, &job->actors[i]->waits[j]->node);
	free(search.path.items);
	free(search.open.items);
}

static void cast(struct node **component, size_t count, enum role role)
{
	for (size_t i = 0; i < count; i++) {
		struct actor *actor = component[i]->owner;

		if (actor && actor->role < role)
			actor->role = role;
		if (actor && count > 1)
			actor->in_cycle = true;
	}
}

static void blame_if_last(struct node **component, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < component[i]->next_count; j++)
			if (component[i]->next[j]->component != component[i]->component)
				return;
	cast(component, count, ROLE_CULPRIT);
}

static void blame_if_cycle(struct node **component, size_t count)
{
	if (count > 1)
		cast(component, count, ROLE_DEADLOCKED);
}

void job_judge(struct job *job)
{
	struct nodes nodes = {0};

	list_nodes(job, &nodes);
	find_stuck(&nodes);
	search_from_stalls(job, &nodes, (struct search){.found = blame_if_last});
	search_from_stalls(job, &nodes,
			   (struct search){.found = blame_if_cycle, .only_stuck = true});
	for (size_t i = 0; i < job->actor_count; i++) {
		struct actor *actor = job->actors[i];

		for (size_t j = 0; !actor->role && j < actor->wait_count; j++)
			if (actor->waits[j]->is_stalled)
				actor->role = ROLE_STALLED;
		if (actor->role > job->verdict)
			job->verdict = actor->role;
	}
	free(nodes.items);
}
