/* The `waits` table. */
#include "lib/base/memory.h"
#include "lib/text/table.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/render.h"
#include "lib/waits/render/rank_list.h"

#define ON_ITEMS 64

/* Thousands of ranks in one collective share one list. */
static const char *group_listed(struct group *group)
{
	if (!group->listed) {
		struct rank_list list = {0};
		struct buffer text = {0};

		rank_list_add_group(&list, group);
		rank_list_plain(&text, &list, ON_ITEMS);
		group->listed = buffer_text(&text);
	}
	return group->listed;
}

static void put_awaited(struct buffer *out, const struct wait *wait)
{
	const char *kernel = thread_kernel(wait->thread);
	struct rank_list list = {0};

	if (kernel) {
		buffer_printf(out, "kernel:%s", kernel);
		return;
	}
	for (size_t i = 0; i < wait->need_count; i++) {
		if (wait->needs[i].group && wait->needs[i].group->kind == GROUP_ANY) {
			buffer_puts(out, "any");
			return;
		}
	}
	if (wait->need_count == 1 && wait->needs[0].group) {
		buffer_puts(out, group_listed(wait->needs[0].group));
		return;
	}
	for (size_t i = 0; i < wait->need_count; i++) {
		const struct need *need = &wait->needs[i];

		if (need->actor)
			rank_list_add(&list, need->actor->rank);
		for (size_t j = 0; need->group && j < need->group->actor_count && j < ON_ITEMS; j++)
			rank_list_add(&list, need->group->actors[j]->rank);
	}
	rank_list_plain(out, &list, ON_ITEMS);
}

static void add_row(struct table *table, const struct actor *actor, const struct wait *wait)
{
	SCOPED_BUFFER on = {0};

	put_awaited(&on, wait);
	table_integer(table, actor->rank);
	table_integer(table, actor->process->info.pid);
	table_integer(table, wait->thread->tid);
	table_integer(table, wait->thread->age_ns);
	table_text(table, wait->thread->call->text);
	table_text(table, buffer_text(&on));
}

void render_waits(const struct live_state *state, struct buffer *out)
{
	struct table table;
	struct map jobs;

	diagnose(state, &jobs);
	table_begin(&table, "RANK PID TID AGE_NS CALL ON");
	for (size_t i = 0; i < jobs.count; i++) {
		const struct job *job = jobs.values[i];

		ARRAY_SORT(job->actors, job->process_count, compare_actors);
		for (size_t j = 0; j < job->process_count; j++)
			for (size_t k = 0; k < job->actors[j]->wait_count; k++)
				add_row(&table, job->actors[j], job->actors[j]->waits[k]);
	}
	table_finish(&table, out);
	diagnosis_free(&jobs);
}
