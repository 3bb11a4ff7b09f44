#include "lib/waits/render/rank_list.h"

#include "lib/base/memory.h"
#include "lib/text/units.h"
#include "lib/waits/graph.h"

#define SPELLED_OUT 64
#define PHRASE_ITEMS 8

void rank_list_add(struct rank_list *list, int32_t rank)
{
	*ARRAY_PUSH(list->ranks, list->count) = rank;
}

void rank_list_add_group(struct rank_list *list, const struct group *group)
{
	for (size_t i = 0; i < group->actor_count; i++)
		rank_list_add(list, group->actors[i]->rank);
}

static void rank_list_free(struct rank_list *list)
{
	free(list->ranks);
	*list = (struct rank_list){0};
}

void rank_list_plain(struct buffer *out, struct rank_list *list, size_t most)
{
	const size_t count = list->count ? sort_unique(list->ranks, list->count) : 0;

	if (count > SPELLED_OUT || count > most)
		format_rank_list(out, list->ranks, count, most);
	else
		for (size_t i = 0; i < count; i++)
			buffer_printf(out, "%s%d", i ? "," : "", list->ranks[i]);
	rank_list_free(list);
}

size_t rank_list_phrase(struct buffer *out, struct rank_list *list, bool capital)
{
	const size_t count = sort_unique(list->ranks, list->count);

	buffer_printf(out, "%cank%s ", capital ? 'R' : 'r', count == 1 ? "" : "s");
	format_rank_list(out, list->ranks, count, PHRASE_ITEMS);
	rank_list_free(list);
	return count;
}

void put_verdict(struct buffer *out, const struct job *job, size_t most)
{
	static const char *const verdicts[] = {[ROLE_STALLED] = "stalled",
					       [ROLE_CULPRIT] = "blocked by",
					       [ROLE_DEADLOCKED] = "deadlock"};
	struct rank_list list = {0};

	for (size_t i = 0; i < job->actor_count; i++)
		if (job->actors[i]->role == job->verdict)
			rank_list_add(&list, job->actors[i]->rank);
	buffer_printf(out, "%s: ranks ", verdicts[job->verdict]);
	rank_list_plain(out, &list, most);
}
