/* How readers and commands wait for the other nodes. A stale node holds up nobody. */
#include <errno.h>
#include <sys/eventfd.h>

#include "fs/daemon/cluster/state.h"
#include "lib/base/memory.h"

#define MOST_NAMED_BYTES 400

uint64_t link_want(struct link *link, enum ask ask, unsigned parts)
{
	link->round++;
	for (struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		peer->exchanges[ask].wanted = link->round;
		peer->parts_wanted |= parts;
	}
	return link->round;
}

static bool is_linked(const struct link *link, const struct peer *peer)
{
	return peer->has_clock && record_of(link, peer)->state == NODE_LINKED;
}

bool link_is_settled(const struct link *link, enum ask ask, uint64_t round)
{
	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		const struct exchange *exchange = &peer->exchanges[ask];

		/* A node that comes back meanwhile was not given the command, and will not answer
		 * it. */
		if (is_linked(link, peer) && exchange->wanted >= round &&
		    exchange->answered < round)
			return false;
	}
	return true;
}

/* Returns the link, or NULL if there is none by then. A link's rounds mean nothing to the next. */
static struct link *await_round(struct nodes *nodes, enum ask ask, uint64_t round)
{
	const unsigned generation = nodes->links_ended;

	eventfd_write(nodes->link->wake_fd, 1);
	while (generation == nodes->links_ended && !link_is_settled(nodes->link, ask, round))
		pthread_cond_wait(&nodes->changed, &nodes->lock);
	return generation == nodes->links_ended ? nodes->link : NULL;
}

static bool is_up(const struct nodes *nodes)
{
	return nodes->link && nodes->link->phase != LINK_STARTING;
}

static void ask_all(struct nodes *nodes, enum ask ask, unsigned parts)
{
	pthread_mutex_lock(&nodes->lock);
	if (is_up(nodes))
		await_round(nodes, ask, link_want(nodes->link, ask, parts));
	pthread_mutex_unlock(&nodes->lock);
}

void nodes_refresh(struct session *session, unsigned parts)
{
	ask_all(session->nodes, ASK_REPORT, parts);
}

void nodes_fetch_events(struct session *session)
{
	ask_all(session->nodes, ASK_BLOCKS, 0);
}

/* A mark is one event, a PID means something on one node only, and an export is the head's. */
static bool is_for_all_nodes(const struct command *command)
{
	return command->kind != COMMAND_MARK && command->kind != COMMAND_ATTACH &&
	       command->kind != COMMAND_EXPORT &&
	       (command->kind != COMMAND_DETACH || !command->pid);
}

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

static void collect_answers(const struct link *link, uint64_t round, struct outcome *outcome)
{
	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		if (!peer->is_member || peer->exchanges[ASK_COMMANDS].answered < round)
			continue;
		outcome->has_answered[peer->index] = true;
		if (!peer->refusal)
			continue;
		add_name(&outcome->refusing, record_of(link, peer)->host);
		if (!outcome->refusal)
			outcome->refusal = peer->refusal;
	}
}

static int judge(struct session *session, const struct link *link, uint64_t round, const char *text,
		 struct failure *why)
{
	struct node_list *list = &session->nodes->list;
	struct outcome outcome = {.has_answered = must_calloc(list->count, sizeof(bool))};
	bool has_changed = false;

	if (link)
		collect_answers(link, round, &outcome);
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
		nodes_save(session);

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

static int pass_on(struct session *session, const char *text, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	struct link *link = is_up(nodes) ? nodes->link : NULL;
	const uint64_t round = link ? ++link->round : 0;

	for (size_t i = 0; link && i < link->peer_count; i++) {
		struct peer *peer = &link->peers[i];

		if (!is_linked(link, peer))
			continue;
		if (!peer->commands.size)
			nodes_put_date(&peer->commands);
		buffer_printf(&peer->commands, "%s\n", text);
		peer->exchanges[ASK_COMMANDS].wanted = round;
	}
	return judge(session, link ? await_round(nodes, ASK_COMMANDS, round) : NULL, round, text,
		     why);
}

int nodes_run_command(struct session *session, const struct command *command, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	int error = 0;

	if (!is_for_all_nodes(command))
		return 0;
	pthread_mutex_lock(&nodes->command_lock);
	pthread_mutex_lock(&nodes->lock);
	/* Nodes that are about to join should have the command by the time it returns. */
	while (nodes->link && nodes->link->phase == LINK_STARTING)
		pthread_cond_wait(&nodes->changed, &nodes->lock);
	if (nodes->list.count && !nodes_are_archived(nodes))
		error = pass_on(session, command->text, why);
	pthread_mutex_unlock(&nodes->lock);
	pthread_mutex_unlock(&nodes->command_lock);
	if (command->kind == COMMAND_EXIT)
		nodes_fetch_events(session);
	return error;
}
