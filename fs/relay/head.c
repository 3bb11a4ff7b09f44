/* The head's relay: it passes frames between its daemon and the nodes, and reads their clocks. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/relay/mail.h"
#include "fs/relay/relay.h"
#include "lib/archive/clock_track.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/client/client.h"

#define TRIPS_PER_SAMPLE 12
/* One node is measured at a time, so that no other's answer delays its own; but not for long. */
#define TURN_NS (30 * NS_PER_MS)

struct peer_clock {
	bool has_joined;
	unsigned trips_left; /* not 0 while a ping is out */
	int64_t sent_ns, due_ns;
	struct clock_sample sample;
};

struct head {
	const struct relay *relay;
	struct channel daemon;
	struct peer_clock *clocks;
	int measured;
	int64_t turn_ends_ns;
};

static void ping(struct head *head, int peer)
{
	head->clocks[peer].sent_ns = relay_now(head->relay);
	mail_send(peer, RELAY_PING, "", 0);
}

static void measure_next(struct head *head)
{
	const int64_t now = relay_now(head->relay);

	if (head->clocks[head->measured].trips_left && now < head->turn_ends_ns)
		return;
	for (int step = 1; step <= head->relay->size; step++) {
		const int peer = (head->measured + step) % head->relay->size;
		struct peer_clock *clock = &head->clocks[peer];

		if (!clock->has_joined || clock->trips_left || now < clock->due_ns)
			continue;
		clock->trips_left = TRIPS_PER_SAMPLE;
		head->measured = peer;
		head->turn_ends_ns = now + TURN_NS;
		ping(head, peer);
		return;
	}
}

/* The node read its clock between our two readings. The quickest trip says the most. */
static void take_pong(struct head *head, const struct letter *pong)
{
	const int64_t now = relay_now(head->relay);
	struct peer_clock *clock = &head->clocks[pong->peer];
	struct clock_sample *best = &clock->sample;
	struct reader in = reader_of(pong->body.data, pong->body.size);
	const int64_t at_ns = get_clock_time(&in);

	if (clock->trips_left == TRIPS_PER_SAMPLE ||
	    now - clock->sent_ns < best->high_ns - best->low_ns)
		*best = (struct clock_sample){
			.at_ns = at_ns, .low_ns = clock->sent_ns - at_ns, .high_ns = now - at_ns};
	if (--clock->trips_left) {
		ping(head, pong->peer);
		return;
	}

	SCOPED_BUFFER body = {0};

	put_clock_sample(&body, best);
	channel_put(&head->daemon, RELAY_CLOCK, (unsigned)pong->peer, body.data, body.size);
	clock->due_ns = now + relay_period_ns((size_t)head->relay->size);
}

static void take_mail(struct head *head)
{
	for (struct letter letter; mail_receive(&letter); buffer_free(&letter.body)) {
		if (letter.kind == RELAY_PONG)
			take_pong(head, &letter);
		else
			channel_put(&head->daemon, letter.kind, (unsigned)letter.peer,
				    letter.body.data, letter.body.size);
		if (letter.kind == RELAY_HELLO)
			head->clocks[letter.peer] =
				(struct peer_clock){.has_joined = true, .due_ns = INT64_MIN};
	}
}

/* False once the daemon has ended the link. */
static bool take_frames(struct head *head)
{
	struct frame frame;
	int result;

	while ((result = channel_get(&head->daemon, &frame)) > 0)
		mail_send((int)frame.peer, RELAY_ASK, frame.body.at, reader_left(&frame.body));
	return !result;
}

static void serve(struct head *head)
{
	struct channel *daemon = &head->daemon;

	fcntl(daemon->fd, F_SETFL, O_NONBLOCK);
	channel_put(daemon, RELAY_SIZE, (unsigned)head->relay->size, "", 0);
	while (take_frames(head)) {
		take_mail(head);
		measure_next(head);
		channel_flush(daemon);

		struct pollfd watched = {daemon->fd,
					 POLLIN | (channel_has_output(daemon) ? POLLOUT : 0), 0};

		mail_pause(&watched, 1);
	}
}

void relay_head(const struct relay *relay)
{
	struct head head = {.relay = relay,
			    .clocks = must_calloc((size_t)relay->size, sizeof(*head.clocks))};

	head.daemon.fd =
		client_begin(&relay->place, WORDS("relay", relay->session), &head.daemon.why);
	if (head.daemon.fd >= 0) {
		serve(&head);
		close(head.daemon.fd);
	}
	if (head.daemon.fd < 0 || head.daemon.result)
		fprintf(stderr, "gputrace-relay: %s\n", head.daemon.why.text);
	for (int peer = 0; peer < relay->size; peer++)
		if (peer != relay->rank)
			mail_send(peer, RELAY_QUIT, "", 0);
	channel_free(&head.daemon);
	free(head.clocks);
}
