#include "fs/daemon/cluster/head.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/daemon/cluster/ask.h"
#include "fs/daemon/cluster/frames.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

#define START_PATIENCE_S 120
#define TICK_MS 50
#define FOLLOW_MS 20
#define PERIODS_PER_SAVE 5

/* What only the serving thread knows. */
struct serving {
	struct link link;
	struct failure *why;
	size_t members; /* SIZE_MAX once they have been announced */
	bool is_told_to_finish;
	int64_t began_ns, saved_ns, followed_ns;
	uint64_t last_reports, last_blocks; /* the rounds with which it finishes */
};

/* Results of a turn, beside -errno. */
enum {
	GO_ON,
	FINISHED
};

static void begin_running(struct serving *serving)
{
	struct link *link = &serving->link;
	struct session *session = link->session;
	const struct node_list *list = &session->nodes->list;
	const bool has_exited = settings_values(session->settings)->state == SESSION_EXITED;
	const int64_t now = monotonic_ns(), period = relay_period_ns(link->peer_count);
	size_t members = 0;

	for (size_t i = 0; i < list->count; i++)
		list->records[i].is_dropped = true;
	for (struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		if (!peer->is_member)
			continue;

		struct node_record *record = record_of(link, peer);

		record->state = NODE_LINKED;
		record->is_dropped = false;
		/* A node that has been started by other means keeps its own settings. */
		peer->setup = has_exited ? OBEY_SETUP : OBEY_SETUP_IF_READY;
		/* Spread over the period, so that the reports do not all come at once. */
		peer->refreshed_ns = now - period / (int64_t)link->peer_count * (int64_t)members++;
	}
	link->phase = LINK_RUNNING;
	link_want(link, ASK_REPORT, PARTS_SHARED);
	/* Before any block comes, so that a new daemon knows whose it is. */
	nodes_save(session->nodes);
	serving->saved_ns = now;
	serving->members = members;
}

static int start(struct serving *serving)
{
	const struct link *link = &serving->link;

	if (link_is_complete(link)) {
		begin_running(serving);
		return GO_ON;
	}
	if (serving->is_told_to_finish)
		return FAIL(serving->why, ECANCELED, "it was ended before the nodes had joined");
	if (monotonic_ns() - serving->began_ns > START_PATIENCE_S * NS_PER_S)
		return FAIL(
			serving->why, ETIMEDOUT,
			"the relays did not all join within %d s: check that mpirun reaches every host",
			START_PATIENCE_S);
	return GO_ON;
}

static bool are_commands_done(const struct link *link)
{
	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++)
		if (peer->is_member && record_of(link, peer)->state == NODE_LINKED &&
		    (peer->setup || record_of(link, peer)->is_behind || peer->commands.size ||
		     peer->exchanges[ASK_COMMANDS].is_out))
			return false;
	return true;
}

/* The totals first and then the events, so that no total counts an event that is not here. */
static int finish(struct serving *serving)
{
	struct link *link = &serving->link;

	link->phase = LINK_FINISHING;
	if (!serving->last_reports && are_commands_done(link))
		serving->last_reports = link_want(link, ASK_REPORT, PARTS_SHARED);
	if (serving->last_reports && !serving->last_blocks &&
	    link_is_settled(link, ASK_REPORT, serving->last_reports))
		serving->last_blocks = link_want(link, ASK_BLOCKS, 0);
	return serving->last_blocks && link_is_settled(link, ASK_BLOCKS, serving->last_blocks)
		       ? FINISHED
		       : GO_ON;
}

static int run(struct serving *serving)
{
	struct link *link = &serving->link;
	struct session *session = link->session;
	const int64_t now = monotonic_ns();

	if (serving->members != SIZE_MAX && are_commands_done(link)) {
		link_say(link, "session %s spans %zu nodes", session->name, serving->members + 1);
		serving->members = SIZE_MAX;
	}
	if (recorder_progress(session->recorder)->followers &&
	    now - serving->followed_ns >= (int64_t)MAX(FOLLOW_MS, link->peer_count) * NS_PER_MS) {
		link_want(link, ASK_BLOCKS, 0);
		serving->followed_ns = now;
	}
	if (link->has_news &&
	    now - serving->saved_ns >= PERIODS_PER_SAVE * relay_period_ns(link->peer_count)) {
		nodes_save(session->nodes);
		link->has_news = false;
		serving->saved_ns = now;
	}
	return serving->is_told_to_finish || recorder_progress(session->recorder)->is_final
		       ? finish(serving)
		       : GO_ON;
}

static int take_turn(struct serving *serving)
{
	struct link *link = &serving->link;
	struct frame frame;
	eventfd_t wakes;

	eventfd_read(link->wake_fd, &wakes);
	if (!serving->is_told_to_finish && channel_get(&link->command, &frame))
		serving->is_told_to_finish = true;
	if (recorder_progress(link->session->recorder)->is_final &&
	    settings_values(link->session->settings)->is_removed)
		return FAIL(serving->why, ENOENT,
			    "the session was removed; the other nodes keep theirs");

	int result = link_take_frames(link, serving->why);

	if (!result && link->phase == LINK_STARTING)
		result = start(serving);
	if (result || link->phase == LINK_STARTING)
		return result;
	result = run(serving);
	link_ask(link);
	return result;
}

static short interest(const struct channel *channel)
{
	return channel_has_output(channel) ? POLLIN | POLLOUT : POLLIN;
}

static int serve(struct serving *serving)
{
	struct link *link = &serving->link;
	struct nodes *nodes = link->nodes;
	int result;

	while (!(result = take_turn(serving))) {
		if (channel_flush(&link->command))
			link->command.out.size = link->command.out_sent = 0;
		channel_flush(&link->relay);

		struct pollfd watched[] = {
			{link->wake_fd, POLLIN, 0},
			{link->relay.fd, interest(&link->relay), 0},
			{serving->is_told_to_finish ? -1 : link->command.fd,
			 interest(&link->command), 0},
		};

		pthread_cond_broadcast(&nodes->changed);
		pthread_mutex_unlock(&nodes->lock);
		poll(watched, COUNT_OF(watched),
		     recorder_progress(link->session->recorder)->followers ? FOLLOW_MS : TICK_MS);
		pthread_mutex_lock(&nodes->lock);
	}
	return result;
}

/* Returns how many nodes are left incomplete. */
static size_t let_go(struct serving *serving, bool has_finished)
{
	struct link *link = &serving->link;
	size_t incomplete = 0;

	for (struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		buffer_free(&peer->commands);
		free(peer->refusal);
		if (!peer->is_member || link->phase == LINK_STARTING)
			continue;

		struct node_record *record = record_of(link, peer);
		const bool is_whole =
			has_finished && record->state == NODE_LINKED && !peer->lacks_events;

		incomplete += !is_whole;
		record->is_behind |= peer->setup != OBEY_COMMANDS && !is_whole;
		record->state = !is_whole				  ? NODE_STALE
				: record->session_state == SESSION_EXITED ? NODE_EXITED
									  : NODE_LEFT;
	}
	free(link->peers);
	return incomplete;
}

static int conclude(struct serving *serving, int result, size_t known_before)
{
	struct link *link = &serving->link;
	struct session *session = link->session;
	struct node_list *list = &session->nodes->list;
	const size_t incomplete = let_go(serving, result == FINISHED);

	while (link->phase == LINK_STARTING && list->count > known_before)
		node_record_free(&list->records[--list->count]);
	if (link->phase != LINK_STARTING && nodes_save(session->nodes) && result == FINISHED)
		result = FAIL(serving->why, EIO,
			      "the other nodes' totals could not be saved: see `log`");
	if (result == FINISHED && incomplete)
		result =
			FAIL(serving->why, EHOSTUNREACH, "not every node could be read to its end");
	if (incomplete && result != -ENOENT)
		failure_set(serving->why,
			    "%s, so %zu %s stale: see `nodes`, and run `cluster` again to catch up",
			    serving->why->text, incomplete,
			    incomplete == 1 ? "node is" : "nodes are");
	log_line(session->log, "cluster ended%s%s", result < 0 ? ": " : "",
		 result < 0 ? serving->why->text : "");
	return result < 0 ? result : 0;
}

static int host_link(struct serving *serving)
{
	struct link *link = &serving->link;
	struct session *session = link->session;
	struct nodes *nodes = session->nodes;
	const size_t known_before = nodes->list.count;

	if (nodes->link)
		return FAIL(serving->why, EBUSY, "`cluster` already runs for session '%s'",
			    session->name);
	if (nodes_are_archived(nodes))
		return FAIL(serving->why, EPERM, "session '%s' is an opened archive",
			    session->name);

	char *origin = must_format("%" PRIu64, session->origin);

	channel_put(&link->command, CLUSTER_ORIGIN, 0, origin, strlen(origin));
	free(origin);
	nodes->link = link;

	const int error = conclude(serving, serve(serving), known_before);

	nodes->link = NULL;
	nodes->links_ended++;
	pthread_cond_broadcast(&nodes->changed);
	return error;
}

int link_serve(struct nodes *nodes, int socket, struct failure *why)
{
	struct serving serving = {
		.link = {nodes, nodes->session, .command.fd = socket, .relay.fd = -1},
		.why = why,
		.began_ns = monotonic_ns()};
	struct link *link = &serving.link;

	link->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (link->wake_fd < 0)
		return FAIL(why, errno, "cannot start: %s", strerror(errno));
	fcntl(socket, F_SETFL, O_NONBLOCK);
	pthread_mutex_lock(&nodes->lock);

	const int error = host_link(&serving);

	pthread_mutex_unlock(&nodes->lock);
	if (recorder_progress(link->session->recorder)->is_final && !error)
		store_sync(link->session->store);
	fcntl(socket, F_SETFL, 0);
	channel_flush(&link->command);
	channel_free(&link->command);
	channel_free(&link->relay);
	close(link->wake_fd);
	return error;
}

int link_lend_relay(struct nodes *nodes, int socket, struct failure *why)
{
	int error = 0;

	pthread_mutex_lock(&nodes->lock);
	if (!nodes->link || nodes->link->relay.fd >= 0) {
		error = FAIL(why, ECANCELED, "no `cluster` is waiting for this relay");
	} else {
		const unsigned generation = nodes->links_ended;

		fcntl(socket, F_SETFL, O_NONBLOCK);
		nodes->link->relay.fd = socket;
		eventfd_write(nodes->link->wake_fd, 1);
		while (generation == nodes->links_ended)
			pthread_cond_wait(&nodes->changed, &nodes->lock);
	}
	pthread_mutex_unlock(&nodes->lock);
	return error;
}
