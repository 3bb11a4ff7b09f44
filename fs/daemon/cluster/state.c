#include "fs/daemon/cluster/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* Of the records' stored forms, which take some eight times as much once they are merged. */
#define RESTING_BYTES (32 * KIB)
#define LARGE_BYTES (128 * KIB)

bool nodes_are_archived(const struct nodes *nodes)
{
	return nodes->list.count && nodes->list.records->state == NODE_ARCHIVED;
}

static uint64_t bytes_of(const struct node_record *record)
{
	return record ? record->summary.size + record->live.size + record->rules.size +
				record->stacks.size
		      : 0;
}

int nodes_charge(struct nodes *nodes, const struct node_record *old, const struct node_record *new,
		 struct failure *why)
{
	const uid_t owner = access_get(nodes->session->access).owner;
	const uint64_t before = bytes_of(old), after = bytes_of(new);

	if (after < before)
		quota_return(owner, QUOTA_OPEN_BYTES, before - after);
	else if (quota_take(owner, QUOTA_OPEN_BYTES, after - before, why))
		return -EDQUOT;
	nodes->charged += after - before;
	nodes->are_large = nodes->charged >= LARGE_BYTES;
	return 0;
}

int nodes_read_file(const struct nodes *nodes, struct node_list *list)
{
	SCOPED char *path = must_format("%s/%s", nodes->session->path, NODE_LIST_FILE);
	SCOPED_BUFFER bytes = {0};

	return read_file(AT_FDCWD, path, LIMIT_NODE_BYTES, &bytes)
		       ?: node_list_decode(bytes.data, bytes.size, list);
}

static void exchange_bulk(struct nodes *nodes, struct node_record *record,
			  struct node_record *other)
{
	const struct node_record was = *record;

	record->summary = other->summary;
	record->live = other->live;
	record->stacks = other->stacks;
	other->summary = was.summary;
	other->live = was.live;
	other->stacks = was.stacks;
	quota_change(access_get(nodes->session->access).owner, QUOTA_OPEN_BYTES, bytes_of(&was),
		     bytes_of(record));
	nodes->charged += bytes_of(record) - bytes_of(&was);
}

void nodes_leave_in_file(struct nodes *nodes)
{
	if (nodes->charged < RESTING_BYTES || nodes->is_unsaved || nodes->are_in_file_alone)
		return;
	for (size_t i = 0; i < nodes->list.count; i++) {
		struct node_record bulk = {0};

		exchange_bulk(nodes, &nodes->list.records[i], &bulk);
		node_record_free(&bulk);
	}
	nodes->are_in_file_alone = true;
}

/* Returns 0, or -errno having logged it. The list has only grown since it was saved. */
static int wake(struct nodes *nodes)
{
	struct node_list saved = {0};
	const int error = nodes->are_in_file_alone ? nodes_read_file(nodes, &saved) : 0;

	if (error)
		log_line(nodes->session->log,
			 "the other nodes' totals cannot be read (%s), so the tables lack them",
			 strerror(-error));
	for (size_t i = 0; i < saved.count && i < nodes->list.count; i++)
		exchange_bulk(nodes, &nodes->list.records[i], &saved.records[i]);
	node_list_free(&saved);
	nodes->are_in_file_alone = error != 0;
	return error;
}

void nodes_lock_awake(struct nodes *nodes)
{
	pthread_mutex_lock(&nodes->lock);
	wake(nodes);
}

int nodes_save(struct nodes *nodes)
{
	const struct session *session = nodes->session;
	struct node_list *list = &nodes->list;
	SCOPED char *path = must_format("%s/%s", session->path, NODE_LIST_FILE);
	SCOPED_BUFFER bytes = {0};

	if (wake(nodes))
		return -EIO;
	list->end_sequence = recorder_progress(session->recorder)->sequence;
	node_list_encode(list, &bytes);

	const int error = replace_file(AT_FDCWD, path, bytes.data, bytes.size);

	nodes->is_unsaved = error != 0;
	if (error)
		log_line(session->log, "cannot save the other nodes' totals: %s", strerror(-error));
	return error;
}

uint64_t head_want(struct head *head, enum ask ask, unsigned parts)
{
	head->round++;
	FOR_EACH_RELAY(head) {
		relay->exchanges[ask].wanted = head->round;
		relay->parts_wanted |= parts;
	}
	return head->round;
}

bool relay_is_linked(const struct head *head, const struct relay *relay)
{
	return relay->has_clock && record_of(head, relay)->state == NODE_LINKED;
}

bool head_is_settled(const struct head *head, enum ask ask, uint64_t round)
{
	FOR_EACH_RELAY(head) {
		const struct exchange *exchange = &relay->exchanges[ask];

		/* A node that was stale when a command was sent was not asked in that round. */
		if (relay_is_linked(head, relay) && exchange->wanted >= round &&
		    exchange->answered < round)
			return false;
	}
	return true;
}

/* It stops at the head's end, since the next head counts its rounds afresh. */
struct head *head_await(struct nodes *nodes, enum ask ask, uint64_t round,
			const struct caller *caller)
{
	const unsigned generation = nodes->heads_ended;

	eventfd_write(nodes->head->wake_fd, 1);
	while (generation == nodes->heads_ended && !head_is_settled(nodes->head, ask, round)) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + CALLER_POLL_NS);

		if (caller_has_left(caller, 0))
			return NULL;
		pthread_cond_timedwait(&nodes->changed, &nodes->lock, &until);
	}
	return generation == nodes->heads_ended ? nodes->head : NULL;
}

struct head *nodes_running_head(const struct nodes *nodes)
{
	return nodes->head && nodes->head->phase != HEAD_STARTING ? nodes->head : NULL;
}

void head_say(struct head *head, const char *format, ...)
{
	SCOPED_BUFFER text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	log_line(head->session->log, "%s", buffer_text(&text));
	/* A command that has been suspended does not read. */
	if (head->command.out.size < LIMIT_LOG_BYTES)
		channel_put(&head->command, CLUSTER_NOTICE, 0, text.data, text.size);
}
