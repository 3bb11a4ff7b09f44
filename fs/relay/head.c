/* The head's relay: it passes frames between its daemon and the nodes, and reads their clocks. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/relay/links.h"
#include "lib/archive/clock_track.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/client/client.h"

#define TRIPS_PER_SAMPLE 12
/* One node is measured at a time, so that no other's answer delays its own; but not for long. */
#define TURN_NS (30 * NS_PER_MS)
#define JOIN_PATIENCE_S 60
#define MOST_HOSTS_NAMED 8

struct peer {
	bool has_greeted, is_on_head, is_measured;
	struct buffer hello; /* until all have greeted */
	unsigned trips_left; /* not 0 while a ping is out */
	int64_t sent_ns, due_ns;
	struct clock_sample sample;
};

struct head {
	const struct relay *relay;
	const struct launcher *launcher;
	char *const *hosts;
	struct channel daemon;
	struct links links;
	struct peer *peers;
	unsigned size, measured;
	unsigned awaited; /* how many have yet to greet; 0 also once the start has failed */
	int64_t turn_ends_ns, greeted_ns;
	bool has_told_of_ending;
};

static void ping(struct head *head, unsigned peer)
{
	head->peers[peer].sent_ns = relay_now(head->relay);
	mail_send(links_mail(&head->links, peer), peer, RELAY_PING, "", 0);
}

/* Returns in how many ms there may be another to measure. */
static int measure_next(struct head *head)
{
	const int64_t now = relay_now(head->relay);
	int64_t next_ns = now + NS_PER_S;

	if (head->peers[head->measured].trips_left && now < head->turn_ends_ns)
		return (int)(TURN_NS / NS_PER_MS);
	for (unsigned step = 1; step <= head->size; step++) {
		const unsigned number = (head->measured + step) % head->size;
		struct peer *peer = &head->peers[number];

		if (!peer->is_measured || peer->trips_left)
			continue;
		next_ns = MIN(next_ns, peer->due_ns);
		if (now < peer->due_ns)
			continue;
		peer->trips_left = TRIPS_PER_SAMPLE;
		head->measured = number;
		head->turn_ends_ns = now + TURN_NS;
		ping(head, number);
		return (int)(TURN_NS / NS_PER_MS);
	}
	return (int)((next_ns - now) / NS_PER_MS) + 1;
}

/* The node read its clock between our two readings. The quickest trip says the most. */
static void take_pong(struct head *head, const struct letter *pong)
{
	const int64_t now = relay_now(head->relay);
	struct peer *peer = &head->peers[pong->peer];
	struct clock_sample *best = &peer->sample;
	struct reader in = reader_of(pong->body.data, pong->body.size);
	const int64_t at_ns = get_clock_time(&in);

	if (peer->trips_left == TRIPS_PER_SAMPLE ||
	    now - peer->sent_ns < best->high_ns - best->low_ns)
		*best = (struct clock_sample){
			.at_ns = at_ns, .low_ns = peer->sent_ns - at_ns, .high_ns = now - at_ns};
	if (--peer->trips_left) {
		ping(head, pong->peer);
		return;
	}

	SCOPED_BUFFER body = {0};

	put_clock_sample(&body, best);
	channel_put(&head->daemon, RELAY_CLOCK, pong->peer, body.data, body.size);
	peer->due_ns = now + relay_period_ns(head->size);
}

/* The daemon then ends the cluster, with this reason. */
static void fail_start(struct head *head, const struct failure *why)
{
	SCOPED_BUFFER body = {0};

	put_number(&body, EHOSTUNREACH);
	buffer_puts(&body, why->text);
	channel_put(&head->daemon, RELAY_HELLO, 0, body.data, body.size);
	head->awaited = 0;
}

/* Fails the start if any of these peers has not greeted. */
static void miss_peers(struct head *head, unsigned first, unsigned count, const char *reason)
{
	SCOPED_BUFFER names = {0};
	unsigned missing = 0;
	struct failure why;

	for (unsigned peer = first; peer < first + count; peer++)
		if (!head->peers[peer].has_greeted && missing++ < MOST_HOSTS_NAMED)
			buffer_printf(&names, "%s%s", names.size ? "," : "", head->hosts[peer - 1]);
	if (missing > MOST_HOSTS_NAMED)
		buffer_printf(&names, " and %u more", missing - MOST_HOSTS_NAMED);
	if (!missing)
		return;
	failure_set(&why, "no relay came up on %s: %s %s", buffer_text(&names),
		    head->launcher->program, reason);
	fail_start(head, &why);
}

/* In the hosts' order, which `nodes` then has. */
static void introduce_all(struct head *head)
{
	for (unsigned number = 1; number < head->size; number++) {
		struct peer *peer = &head->peers[number];

		channel_put(&head->daemon, RELAY_HELLO, number, peer->hello.data, peer->hello.size);
		peer->is_measured = !peer->is_on_head;
		if (peer->is_on_head)
			mail_send(links_mail(&head->links, number), number, RELAY_QUIT, "", 0);
	}
}

/* A relay that finds the head's own daemon is right only if its host is the head, by some name. */
static void take_hello(struct head *head, const struct letter *hello)
{
	const char *host = head->hosts[hello->peer - 1];
	struct peer *peer = &head->peers[hello->peer];
	struct failure why;

	*peer = (struct peer){true, hello->kind == RELAY_ON_HEAD, .due_ns = INT64_MIN};
	buffer_append(&peer->hello, hello->body.data, hello->body.size);
	head->greeted_ns = monotonic_ns();
	if (peer->is_on_head && !head->launcher->slurm_job && !host_leads_here(host)) {
		failure_set(&why, "%s started the relay for %s on this node instead",
			    head->launcher->program, host);
		fail_start(head, &why);
	} else if (!--head->awaited) {
		introduce_all(head);
	}
}

static void tell_of_ending(struct head *head)
{
	if (!head->has_told_of_ending)
		dprintf(STDOUT_FILENO, "ending\n");
	head->has_told_of_ending = true;
}

static void take_mail(struct head *head, struct mail *mail)
{
	for (struct letter letter; mail_receive(mail, &letter); buffer_free(&letter.body)) {
		const struct peer *peer = &head->peers[letter.peer];

		if (letter.kind == RELAY_PONG && peer->trips_left)
			take_pong(head, &letter);
		else if (letter.kind == RELAY_ENDING)
			tell_of_ending(head);
		else if (letter.kind == RELAY_ANSWER)
			channel_put(&head->daemon, letter.kind, letter.peer, letter.body.data,
				    letter.body.size);
		else if (head->awaited && !peer->has_greeted)
			take_hello(head, &letter);
	}
	if (mail->from < 0 && head->awaited)
		miss_peers(head, mail->first_peer, mail->peer_count,
			   "ended before the nodes had joined, and its reason is above");
}

/* For a node whose launcher has ended it answers itself, so that no reader waits for that. */
static void pass_on(struct head *head, const struct frame *question)
{
	struct mail *mail = links_mail(&head->links, question->peer);
	SCOPED_BUFFER body = {0};

	if (mail->from >= 0) {
		mail_send(mail, question->peer, RELAY_ASK, question->body.at,
			  reader_left(&question->body));
		return;
	}
	put_number(&body, *question->body.at);
	put_number(&body, ECONNRESET);
	buffer_puts(&body, "its relay has ended");
	channel_put(&head->daemon, RELAY_ANSWER, question->peer, body.data, body.size);
}

/* False once the daemon has ended the link. */
static bool take_frames(struct head *head)
{
	struct frame frame;
	int result;

	while ((result = channel_get(&head->daemon, &frame)) > 0)
		pass_on(head, &frame);
	return !result;
}

static void serve(struct head *head)
{
	struct channel *daemon = &head->daemon;
	struct link *const links = head->links.items;
	const size_t count = head->links.count;
	SCOPED struct pollfd *watched = must_calloc(2 * count + 1, sizeof(*watched));
	struct pollfd *const of_daemon = &watched[2 * count];

	do {
		if (head->awaited && monotonic_ns() - head->greeted_ns > JOIN_PATIENCE_S * NS_PER_S)
			miss_peers(head, 1, head->size - 1, "started none there within a minute");
		channel_flush(daemon);

		const int timeout_ms = measure_next(head);

		for (size_t i = 0; i < count; i++)
			mail_watch(&links[i].mail, &watched[2 * i]);
		*of_daemon = (struct pollfd){
			daemon->fd, POLLIN | (channel_has_output(daemon) ? POLLOUT : 0), 0};
		poll(watched, 2 * count + 1, timeout_ms);
		for (size_t i = 0; i < count; i++) {
			mail_exchange(&links[i].mail, &watched[2 * i]);
			take_mail(head, &links[i].mail);
		}
	} while (!of_daemon->revents || take_frames(head));
}

void relay_head(const struct relay *relay, const struct launcher *launcher, char *const *hosts,
		unsigned host_count)
{
	struct head head = {relay,
			    launcher,
			    hosts,
			    .peers = must_calloc(host_count + 1, sizeof(*head.peers)),
			    .size = host_count + 1,
			    .awaited = host_count};
	struct failure why;

	head.daemon.fd =
		client_begin(&relay->place, WORDS("relay", relay->session), &head.daemon.why);
	if (head.daemon.fd >= 0) {
		fcntl(head.daemon.fd, F_SETFL, O_NONBLOCK);
		channel_put(&head.daemon, RELAY_SIZE, head.size, "", 0);
		if (links_start(&head.links, relay, launcher, hosts, host_count, &why))
			fail_start(&head, &why);
		head.greeted_ns = monotonic_ns();
		serve(&head);
		close(head.daemon.fd);
		links_end(&head.links);
	}
	if (head.daemon.fd < 0 || head.daemon.result)
		fprintf(stderr, "gputrace-relay: %s\n", head.daemon.why.text);
	channel_free(&head.daemon);
	for (unsigned number = 1; number < head.size; number++)
		buffer_free(&head.peers[number].hello);
	free(head.peers);
}
