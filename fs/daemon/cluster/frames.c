#include "fs/daemon/cluster/frames.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "fs/daemon/cluster/ask.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

#define FRAMES_AT_ONCE 256

static bool is_joined(const struct head *head, const struct node_record *record)
{
	FOR_EACH_RELAY(head)
		if (relay->is_member && record_of(head, relay) == record)
			return true;
	return false;
}

static int admit(struct head *head, struct relay *relay, const struct node_record *hello,
		 struct failure *why)
{
	struct node_list *list = &head->nodes->list;
	struct node_record *record = node_list_find(list, hello->origin);

	if (hello->origin == head->session->origin)
		return 0;
	if (record && is_joined(head, record))
		return FAIL(
			why, EEXIST,
			"two of the relays are on %s, so there are fewer nodes than were named: "
			"name each host once",
			hello->host);
	if (!record && list->count + 1 >= LIMIT_NODES)
		return FAIL(why, E2BIG, "a session takes at most %d nodes", LIMIT_NODES);
	if (!record && hello->session_state == SESSION_EXITED &&
	    settings_values(head->session->settings)->state != SESSION_EXITED)
		head_say(
			head,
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
	relay->is_member = true;
	relay->index = (size_t)(record - list->records);
	return 0;
}

static int take_hello(struct head *head, struct relay *relay, struct reader *in,
		      struct failure *why)
{
	const int error = (int)get_below(in, INT_MAX);
	struct node_record hello;

	if (error)
		return FAIL(why, error, "%.*s", (int)reader_left(in), in->at);
	node_record_get(in, &hello);
	relay->has_greeted = true;

	const int result =
		in->failed ? FAIL(why, EPROTO,
				  "a node has another version of gputrace: install one on all")
			   : admit(head, relay, &hello, why);

	node_record_free(&hello);
	return result;
}

static void take_clock(struct head *head, struct relay *relay, struct reader *in)
{
	struct node_record *record = record_of(head, relay);
	const struct clock_sample sample = get_clock_sample(in);

	if (in->failed)
		return;
	clock_track_add(&record->clock, sample);

	const struct clock_estimate now =
		clock_track_estimate(&record->clock, sample.at_ns, sample.at_ns);

	record->alignment = ALIGNED_BY_ROUND_TRIPS;
	record->shift_ns = now.shift_ns;
	record->error_ns = MAX(record->block_error_ns, now.error_ns);
	relay->has_clock = true;
}

static int take_frame(struct head *head, struct frame *frame, struct failure *why)
{
	if (frame->kind == RELAY_SIZE && !head->relay_count && frame->peer <= LIMIT_NODES) {
		head->relays = must_calloc(frame->peer, sizeof(*head->relays));
		head->relay_count = frame->peer;
		return 0;
	}
	if (frame->peer >= head->relay_count)
		return FAIL(why, EPROTO, "the relay is not understood, or has over %d nodes",
			    LIMIT_NODES);

	struct relay *relay = &head->relays[frame->peer];

	if (frame->kind == RELAY_HELLO && !relay->has_greeted && head->phase == HEAD_STARTING)
		return take_hello(head, relay, &frame->body, why);
	if (frame->kind == RELAY_CLOCK && relay->is_member)
		take_clock(head, relay, &frame->body);
	if (frame->kind == RELAY_ANSWER && relay->is_member)
		head_take_answer(head, relay, &frame->body);
	return 0;
}

int head_take_frames(struct head *head, bool may_expire, struct failure *why)
{
	struct frame frame;

	for (int count = 0; head->mail.fd >= 0 && count < FRAMES_AT_ONCE; count++) {
		const int got = channel_get(&head->mail, &frame);
		const int result = got > 0 ? take_frame(head, &frame, why) : 0;

		if (got < 0)
			return FAIL(why, ECONNRESET, "this node's relay has ended");
		/* Only with no frame left unread can we tell that a node is silent. */
		if (!got && may_expire)
			head_expire(head);
		if (!got || result)
			return result;
	}
	if (head->mail.fd >= 0)
		eventfd_write(head->wake_fd, 1);
	return 0;
}

bool head_is_complete(const struct head *head)
{
	size_t greeted = 0;

	FOR_EACH_RELAY(head) {
		if (relay->is_member && !relay->has_clock)
			return false;
		greeted += relay->has_greeted;
	}
	return head->relay_count && greeted + 1 >= head->relay_count; /* the head does not greet */
}
