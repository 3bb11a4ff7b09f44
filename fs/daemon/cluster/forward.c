#include "fs/daemon/cluster/forward.h"

#include <errno.h>

#include "fs/daemon/cluster/self.h"
#include "lib/base/memory.h"

#define MOST_NAMED_BYTES 400

struct outcome {
	bool *has_answered; /* by record */
	struct buffer refusing, unreached;
	char *refusal; /* the first */
};

static void add_name(struct buffer *names, const char *host)
{
	if (names->size < MOST_NAMED_BYTES)
		buffer_printf(names, "%s%s", names->size ? "," : "", host);
	else if (names->data[names->size - 1] != ')')
		buffer_puts(names, " (and more: see `nodes`)");
}

static void collect_answers(const struct head *head, uint64_t round, struct outcome *outcome)
{
	FOR_EACH_RELAY(head) {
		if (!relay->is_member || relay->exchanges[ASK_COMMANDS].answered < round)
			continue;
		outcome->has_answered[relay->index] = true;
		if (!relay->refusal)
			continue;
		add_name(&outcome->refusing, record_of(head, relay)->host);
		if (!outcome->refusal)
			outcome->refusal = relay->refusal;
	}
}

static int judge(struct nodes *nodes, const struct head *head, uint64_t round, const char *text,
		 struct failure *why)
{
	struct node_list *list = &nodes->list;
	struct outcome outcome = {.has_answered = must_calloc(list->count, sizeof(bool))};
	bool has_changed = false;

	if (head)
		collect_answers(head, round, &outcome);
	for (size_t i = 0; i < list->count; i++) {
		struct node_record *record = &list->records[i];

		if (outcome.has_answered[i] || record->state == NODE_EXITED)
			continue;
		has_changed |= !record->is_behind;
		record->is_behind = true;
		if (record->state != NODE_LEFT && !record->is_dropped)
			add_name(&outcome.unreached, record->host);
	}
	if (has_changed)
		nodes_save(nodes);

	const int error = outcome.unreached.size ? -EHOSTUNREACH : outcome.refusal ? -EREMOTEIO : 0;

	if (error)
		failure_set(why, "'%.100s' was applied on some nodes only", text);
	if (outcome.unreached.size)
		failure_set(why,
			    "%s; it did not reach %s, which will follow once `cluster` is in touch",
			    why->text, buffer_text(&outcome.unreached));
	if (outcome.refusal)
		failure_set(why, "%s; it was refused by %s: %s", why->text,
			    buffer_text(&outcome.refusing), outcome.refusal);
	free(outcome.has_answered);
	buffer_free(&outcome.refusing);
	buffer_free(&outcome.unreached);
	return error;
}

static int pass_on(struct nodes *nodes, const char *text, struct failure *why)
{
	struct head *head = nodes_running_head(nodes);
	const uint64_t round = head ? ++head->round : 0;

	for (size_t i = 0; head && i < head->relay_count; i++) {
		struct relay *relay = &head->relays[i];

		if (!relay_is_linked(head, relay))
			continue;
		if (!relay->commands.size)
			self_put_date(&relay->commands);
		buffer_printf(&relay->commands, "%s\n", text);
		relay->exchanges[ASK_COMMANDS].wanted = round;
	}
	return judge(nodes, head ? head_await(nodes, ASK_COMMANDS, round, NULL) : NULL, round, text,
		     why);
}

static bool has_others(const struct nodes *nodes)
{
	return nodes->head || (nodes->list.count && !nodes_are_archived(nodes));
}

int forward_command(struct nodes *nodes, uint64_t turn, const char *text, struct failure *why)
{
	int error = 0;

	pthread_mutex_lock(&nodes->lock);
	/* Nodes that are about to join should have the command by the time it returns. */
	while (has_others(nodes) &&
	       (nodes->turns_done < turn || (nodes->head && !nodes_running_head(nodes))))
		pthread_cond_wait(&nodes->changed, &nodes->lock);
	if (nodes->list.count && has_others(nodes))
		error = pass_on(nodes, text, why);
	nodes->turns_done++;
	pthread_cond_broadcast(&nodes->changed);
	pthread_mutex_unlock(&nodes->lock);
	return error;
}
