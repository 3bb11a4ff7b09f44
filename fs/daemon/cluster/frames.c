#include "fs/daemon/cluster/frames.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "fs/daemon/cluster/ask.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

#define FRAMES_PER_TURN 256

static bool is_joined(const struct link *link, const struct node_record *record)
{
	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++)
		if (peer->is_member && record_of(link, peer) == record)
			return true;
	return false;
}

static int admit(struct link *link, struct peer *peer, const struct node_record *hello,
		 struct failure *why)
{
	struct node_list *list = &link->nodes->list;
	struct node_record *record = node_list_find(list, hello->origin);

	if (hello->origin == link->session->origin || (record && is_joined(link, record))) {
		link_say(link, "two relays reach the daemon of %s, so one is not used",
			 hello->host);
		return 0;
	}
	if (!record && list->count + 1 >= LIMIT_NODES)
		return FAIL(why, E2BIG, "a session takes at most %d nodes", LIMIT_NODES);
	if (!record && hello->session_state == SESSION_EXITED &&
	    settings_values(link->session->settings)->state != SESSION_EXITED)
		link_say(
			link,
			"the session on %s has exited, so it will record nothing: if it is left over "
			"from an earlier job, use a new name",
			hello->host);
	if (!record) {
		record = ARRAY_PUSH(list->records, list->count);
		*record = (struct node_record){.origin = hello->origin, .state = NODE_LEFT};
	}
	memcpy(record->host, hello->host, sizeof(record->host));
	record->epoch_monotonic_ns = hello->epoch_monotonic_ns;
	record->session_state = hello->session_state;
	peer->is_member = true;
	peer->index = (size_t)(record - list->records);
	return 0;
}

static int take_hello(struct link *link, struct peer *peer, struct reader *in, struct failure *why)
{
	const int error = (int)get_below(in, INT_MAX);
	struct node_record hello;

	if (error)
		return FAIL(why, error, "%.*s", (int)reader_left(in), in->at);
	node_record_get(in, &hello);
	peer->has_greeted = true;

	const int result =
		in->failed ? FAIL(why, EPROTO,
				  "a node has another version of gputrace: install one on all")
			   : admit(link, peer, &hello, why);

	node_record_free(&hello);
	return result;
}

static void take_clock(struct link *link, struct peer *peer, struct reader *in)
{
	struct node_record *record = record_of(link, peer);
	const struct clock_sample sample = get_clock_sample(in);

	if (in->failed)
		return;
	clock_track_add(&record->clock, sample);

	const struct clock_estimate now =
		clock_track_estimate(&record->clock, sample.at_ns, sample.at_ns);

	record->alignment = ALIGNED_BY_ROUND_TRIPS;
	record->shift_ns = now.shift_ns;
	record->error_ns = MAX(record->block_error_ns, now.error_ns);
	peer->has_clock = true;
}

static int take_frame(struct link *link, struct frame *frame, struct failure *why)
{
	if (frame->kind == RELAY_SIZE && !link->peer_count && frame->peer <= LIMIT_NODES) {
		link->peers = must_calloc(frame->peer, sizeof(*link->peers));
		link->peer_count = frame->peer;
		return 0;
	}
	if (frame->peer >= link->peer_count)
		return FAIL(why, EPROTO, "the relay is not understood, or has over %d nodes",
			    LIMIT_NODES);

	struct peer *peer = &link->peers[frame->peer];

	if (frame->kind == RELAY_HELLO && !peer->has_greeted && link->phase == LINK_STARTING)
		return take_hello(link, peer, &frame->body, why);
	if (frame->kind == RELAY_CLOCK && peer->is_member)
		take_clock(link, peer, &frame->body);
	if (frame->kind == RELAY_ANSWER && peer->is_member)
		link_take_answer(link, peer, &frame->body);
	return 0;
}

int link_take_frames(struct link *link, struct failure *why)
{
	struct frame frame;

	for (int count = 0; link->relay.fd >= 0 && count < FRAMES_PER_TURN; count++) {
		const int got = channel_get(&link->relay, &frame);
		const int result = got > 0 ? take_frame(link, &frame, why) : 0;

		if (got < 0)
			return FAIL(why, ECONNRESET, "this node's relay has ended");
		/* Only with no frame left unread can we tell that a node is silent. */
		if (!got)
			link_expire(link);
		if (!got || result)
			return result;
	}
	if (link->relay.fd >= 0)
		eventfd_write(link->wake_fd, 1);
	return 0;
}

bool link_is_complete(const struct link *link)
{
	size_t greeted = 0;

	for (const struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++) {
		if (peer->is_member && !peer->has_clock)
			return false;
		greeted += peer->has_greeted;
	}
	return link->peer_count && greeted + 1 >= link->peer_count; /* the head does not greet */
}
