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

bool nodes_are_archived(const struct nodes *nodes)
{
	return nodes->list.count && nodes->list.records->state == NODE_ARCHIVED;
}

static uint64_t bytes_of(const struct node_record *record)
{
	return record ? record->summary.size + record->live.size + record->rules.size : 0;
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
	return 0;
}

int nodes_save(struct nodes *nodes)
{
	const struct session *session = nodes->session;
	struct node_list *list = &nodes->list;
	char *path = must_format("%s/%s", session->path, NODE_LIST_FILE);
	struct buffer bytes = {0};

	list->end_sequence = recorder_progress(session->recorder)->sequence;
	node_list_encode(list, &bytes);

	const int error = replace_file(AT_FDCWD, path, bytes.data, bytes.size);

	if (error)
		log_line(session->log, "cannot save the other nodes' totals: %s", strerror(-error));
	buffer_free(&bytes);
	free(path);
	return error;
}

uint64_t link_want(struct link *link, enum ask ask, unsigned parts)
{
	link->round++;
	for (struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		peer->exchanges[ask].wanted = link->round;
		peer->parts_wanted |= parts;
	}
	return link->round;
}

bool peer_is_linked(const struct link *link, const struct peer *peer)
{
	return peer->has_clock && record_of(link, peer)->state == NODE_LINKED;
}

bool link_is_settled(const struct link *link, enum ask ask, uint64_t round)
{
	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		const struct exchange *exchange = &peer->exchanges[ask];

		/* A node that was stale when a command was sent was not asked in that round. */
		if (peer_is_linked(link, peer) && exchange->wanted >= round &&
		    exchange->answered < round)
			return false;
	}
	return true;
}

/* It stops at the link's end, since the next link counts its rounds afresh. */
struct link *link_await(struct nodes *nodes, enum ask ask, uint64_t round)
{
	const unsigned generation = nodes->links_ended;

	eventfd_write(nodes->link->wake_fd, 1);
	while (generation == nodes->links_ended && !link_is_settled(nodes->link, ask, round))
		pthread_cond_wait(&nodes->changed, &nodes->lock);
	return generation == nodes->links_ended ? nodes->link : NULL;
}

struct link *nodes_running_link(const struct nodes *nodes)
{
	return nodes->link && nodes->link->phase != LINK_STARTING ? nodes->link : NULL;
}

void link_say(struct link *link, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	log_line(link->session->log, "%s", buffer_text(&text));
	/* A command that has been suspended does not read. */
	if (link->command.out.size < LIMIT_LOG_BYTES)
		channel_put(&link->command, CLUSTER_NOTICE, 0, text.data, text.size);
	buffer_free(&text);
}
