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

#define START_PATIENCE_S 600 /* the relay gives up sooner, unless nodes keep coming */
#define TICK_MS 50
#define FOLLOW_MS 20
#define PERIODS_PER_SAVE 5
/* A pass over all nodes for each few answers would be quadratic, so passes are that far apart. */
#define NODES_PER_MS_BETWEEN_PASSES 1000

/* What only the serving thread knows. */
struct serving {
	struct head head;
	const struct recorder_progress *progress;
	struct failure *why;
	size_t members; /* how many have joined; SIZE_MAX once the command has been told */
	bool is_told_to_finish;
	int64_t began_ns, saved_ns, followed_ns, passed_ns;
	bool owes_pass;			    /* the latest step only took frames */
	uint64_t last_records, last_blocks; /* the rounds with which it finishes */
};

/* Results of a step, beside -errno. */
enum {
	GO_ON,
	FINISHED
};

static void begin_running(struct serving *serving)
{
	struct head *head = &serving->head;
	const struct node_list *list = &head->nodes->list;
	const bool has_exited = settings_values(head->session->settings)->state == SESSION_EXITED;
	const int64_t now = monotonic_ns(), period = relay_period_ns(head->relay_count);
	size_t members = 0;

	for (size_t i = 0; i < list->count; i++)
		list->records[i].is_dropped = true;
	FOR_EACH_RELAY(head) {
		if (!relay->is_member)
			continue;

		struct node_record *record = record_of(head, relay);

		record->state = NODE_LINKED;
		record->is_dropped = false;
		/* A node that has been started by other means keeps its own settings. */
		relay->setup = has_exited ? OBEY_SETUP : OBEY_SETUP_IF_READY;
		/* Spread over the period, so that the records do not all come at once. */
		relay->refreshed_ns =
			now - period / (int64_t)head->relay_count * (int64_t)members++;
	}
	head->phase = HEAD_RUNNING;
	head_want(head, ASK_RECORD, PARTS_SHARED);
	/* Before any block comes, so that a new daemon knows whose it is. */
	nodes_save(head->nodes);
	serving->saved_ns = now;
	serving->members = members;
}

static int start(struct serving *serving)
{
	const struct head *head = &serving->head;

	if (head_is_complete(head)) {
		begin_running(serving);
		return GO_ON;
	}
	if (serving->is_told_to_finish)
		return FAIL(serving->why, ECANCELED, "it was ended before the nodes had joined");
	if (monotonic_ns() - serving->began_ns > START_PATIENCE_S * NS_PER_S)
		return FAIL(
			serving->why, ETIMEDOUT,
			"the relays did not all join within %d s: check that the launcher reaches every host",
			START_PATIENCE_S);
	return GO_ON;
}

static bool are_commands_done(const struct head *head)
{
	FOR_EACH_RELAY(head)
		if (relay_is_linked(head, relay) &&
		    (relay->setup || record_of(head, relay)->is_behind || relay->commands.size ||
		     relay->exchanges[ASK_COMMANDS].is_out))
			return false;
	return true;
}

/* The totals first and then the events, so that no total counts an event that is not here. */
static int finish(struct serving *serving)
{
	struct head *head = &serving->head;

	head->phase = HEAD_FINISHING;
	if (!serving->last_records && are_commands_done(head))
		serving->last_records = head_want(head, ASK_RECORD, PARTS_SHARED | PART_LIVE);
	if (serving->last_records && !serving->last_blocks &&
	    head_is_settled(head, ASK_RECORD, serving->last_records))
		serving->last_blocks = head_want(head, ASK_BLOCKS, 0);
	return serving->last_blocks && head_is_settled(head, ASK_BLOCKS, serving->last_blocks)
		       ? FINISHED
		       : GO_ON;
}

static int run(struct serving *serving)
{
	struct head *head = &serving->head;
	const int64_t now = monotonic_ns();

	if (serving->members != SIZE_MAX && are_commands_done(head)) {
		SCOPED char *text = must_format("session %s spans %zu nodes", head->session->name,
						serving->members + 1);

		log_line(head->session->log, "%s", text);
		channel_put(&head->command, CLUSTER_JOINED, 0, text, strlen(text));
		serving->members = SIZE_MAX;
	}
	if (serving->progress->followers &&
	    now - serving->followed_ns >= (int64_t)MAX(FOLLOW_MS, head->relay_count) * NS_PER_MS) {
		head_want(head, ASK_BLOCKS, 0);
		serving->followed_ns = now;
	}
	if (head->has_news &&
	    now - serving->saved_ns >= PERIODS_PER_SAVE * relay_period_ns(head->relay_count)) {
		nodes_save(head->nodes);
		head->has_news = false;
		serving->saved_ns = now;
	}
	return serving->is_told_to_finish || serving->progress->is_final ? finish(serving) : GO_ON;
}

static int ms_between_passes(const struct head *head)
{
	return (int)(head->relay_count / NODES_PER_MS_BETWEEN_PASSES);
}

static int take_step(struct serving *serving)
{
	struct head *head = &serving->head;
	struct frame frame;
	eventfd_t wakes;

	eventfd_read(head->wake_fd, &wakes);
	if (!serving->is_told_to_finish && channel_get(&head->command, &frame))
		serving->is_told_to_finish = true;
	if (serving->progress->is_final && settings_values(head->session->settings)->is_removed)
		return FAIL(serving->why, ENOENT,
			    "the session was removed; the other nodes keep theirs");

	serving->owes_pass =
		monotonic_ns() - serving->passed_ns < ms_between_passes(head) * NS_PER_MS;

	int result = head_take_frames(head, !serving->owes_pass, serving->why);

	if (serving->owes_pass)
		return result;
	serving->passed_ns = monotonic_ns();
	if (!result && head->phase == HEAD_STARTING)
		result = start(serving);
	if (result || head->phase == HEAD_STARTING)
		return result;
	result = run(serving);
	head_ask(head);
	return result;
}

static short interest(const struct channel *channel)
{
	return channel_has_output(channel) ? POLLIN | POLLOUT : POLLIN;
}

static int serve(struct serving *serving)
{
	struct head *head = &serving->head;
	struct nodes *nodes = head->nodes;
	int result;

	while (!(result = take_step(serving))) {
		if (channel_flush(&head->command))
			head->command.out.size = head->command.out_sent = 0;
		channel_flush(&head->mail);

		struct pollfd watched[] = {
			{head->wake_fd, POLLIN, 0},
			{head->mail.fd, interest(&head->mail), 0},
			{serving->is_told_to_finish ? -1 : head->command.fd,
			 interest(&head->command), 0},
		};
		const int tick_ms = serving->progress->followers ? FOLLOW_MS : TICK_MS;

		if (!serving->owes_pass)
			pthread_cond_broadcast(&nodes->changed);
		pthread_mutex_unlock(&nodes->lock);
		poll(watched, COUNT_OF(watched),
		     serving->owes_pass ? ms_between_passes(head) : tick_ms);
		pthread_mutex_lock(&nodes->lock);
	}
	return result;
}

/* Returns how many nodes are left incomplete. */
static size_t let_go(struct serving *serving, bool has_finished)
{
	struct head *head = &serving->head;
	size_t incomplete = 0;

	FOR_EACH_RELAY(head) {
		buffer_free(&relay->commands);
		buffer_free(&relay->stacks);
		free(relay->refusal);
		if (!relay->is_member || head->phase == HEAD_STARTING)
			continue;

		struct node_record *record = record_of(head, relay);
		const bool is_whole =
			has_finished && record->state == NODE_LINKED && !relay->lacks_events;

		incomplete += !is_whole;
		record->is_behind |= relay->setup != OBEY_COMMANDS && !is_whole;
		record->state = !is_whole				  ? NODE_STALE
				: record->session_state == SESSION_EXITED ? NODE_EXITED
									  : NODE_LEFT;
	}
	free(head->relays);
	return incomplete;
}

static int conclude(struct serving *serving, int result, size_t known_before)
{
	struct head *head = &serving->head;
	struct node_list *list = &head->nodes->list;
	const size_t incomplete = let_go(serving, result == FINISHED);

	while (head->phase == HEAD_STARTING && list->count > known_before)
		node_record_free(&list->records[--list->count]);
	if (head->phase != HEAD_STARTING && nodes_save(head->nodes) && result == FINISHED)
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
	log_line(head->session->log, "cluster ended%s%s", result < 0 ? ": " : "",
		 result < 0 ? serving->why->text : "");
	return result < 0 ? result : 0;
}

static int become_head(struct serving *serving)
{
	struct head *head = &serving->head;
	struct session *session = head->session;
	struct nodes *nodes = head->nodes;
	const size_t known_before = nodes->list.count;

	if (nodes->head)
		return FAIL(serving->why, EBUSY, "`cluster` already runs for session '%s'",
			    session->name);
	if (nodes_are_archived(nodes))
		return FAIL(serving->why, EPERM, "session '%s' is an opened archive",
			    session->name);

	SCOPED char *origin = must_format("%" PRIu64, session->origin);

	channel_put(&head->command, CLUSTER_ORIGIN, 0, origin, strlen(origin));
	nodes->head = head;

	const int error = conclude(serving, serve(serving), known_before);

	nodes->head = NULL;
	nodes->heads_ended++;
	pthread_cond_broadcast(&nodes->changed);
	return error;
}

int head_serve(struct nodes *nodes, int socket, bool is_guest, struct failure *why)
{
	struct serving serving = {.head = {nodes, nodes->session, .is_guest = is_guest,
					   .command.fd = socket, .mail.fd = -1},
				  .progress = recorder_progress(nodes->session->recorder),
				  .why = why,
				  .began_ns = monotonic_ns()};
	struct head *head = &serving.head;

	head->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (head->wake_fd < 0)
		return FAIL(why, errno, "cannot start: %s", strerror(errno));
	fcntl(socket, F_SETFL, O_NONBLOCK);
	nodes_lock_awake(nodes);
	nodes->are_in_file_alone = false; /* If that failed, the nodes say it all again. */

	const int error = become_head(&serving);

	pthread_mutex_unlock(&nodes->lock);
	if (serving.progress->is_final && !error)
		store_sync(head->session->store);
	fcntl(socket, F_SETFL, 0);
	channel_flush(&head->command);
	channel_free(&head->command);
	channel_free(&head->mail);
	close(head->wake_fd);
	return error;
}

int head_lend_relay(struct nodes *nodes, int socket, struct failure *why)
{
	int error = 0;

	pthread_mutex_lock(&nodes->lock);
	if (!nodes->head || nodes->head->mail.fd >= 0) {
		error = FAIL(why, ECANCELED, "no `cluster` is waiting for this relay");
	} else {
		const unsigned generation = nodes->heads_ended;

		fcntl(socket, F_SETFL, O_NONBLOCK);
		nodes->head->mail.fd = socket;
		eventfd_write(nodes->head->wake_fd, 1);
		while (generation == nodes->heads_ended)
			pthread_cond_wait(&nodes->changed, &nodes->lock);
	}
	pthread_mutex_unlock(&nodes->lock);
	return error;
}
