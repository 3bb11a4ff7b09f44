#include "fs/daemon/cluster/ask.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "fs/daemon/cluster/self.h"
#include "fs/daemon/ingest/recorder.h"
#include "lib/base/memory.h"

/* A report is quick to make, so it is the test of life. The rest may be slow for good reasons. */
#define REPORT_PATIENCE_S 5
#define WORK_PATIENCE_S 60
#define PROBE_NS NS_PER_S
/* Bounds the blocks that are in memory on their way. */
#define MOST_FETCHES 16

struct decimal {
	char text[24];
};

static struct decimal decimal(uint64_t value)
{
	struct decimal digits;

	snprintf(digits.text, sizeof(digits.text), "%" PRIu64, value);
	return digits;
}

static void send_ask(struct link *link, struct peer *peer, enum ask ask, const char *first,
		     const char *second, const char *third)
{
	const char *const arguments[] = {first, second, third};
	struct buffer body = {0};

	buffer_printf(&body, "%c%" PRIu64 "%c", ask, record_of(link, peer)->origin, '\0');
	for (size_t i = 0; i < COUNT_OF(arguments) && arguments[i]; i++)
		buffer_append(&body, arguments[i], strlen(arguments[i]) + 1);
	channel_put(&link->relay, RELAY_ASK, (unsigned)(peer - link->peers), body.data, body.size);
	peer->exchanges[ask].is_out = true;
	peer->exchanges[ask].sent_ns = monotonic_ns();
	buffer_free(&body);
}

static bool is_wanted(const struct exchange *exchange)
{
	return !exchange->is_out && exchange->wanted > exchange->answered;
}

static bool is_out_since(const struct exchange *exchange, int64_t ns)
{
	return exchange->is_out && exchange->sent_ns < ns;
}

static bool needs_report(const struct link *link, struct peer *peer, int64_t now)
{
	const struct exchange *report = &peer->exchanges[ASK_REPORT];

	if (report->is_out)
		return false;
	/* If the node dies, this is what the head is left with. */
	if (now - peer->refreshed_ns >= relay_period_ns(link->peer_count)) {
		peer->parts_wanted |= PARTS_SHARED;
		peer->refreshed_ns = now;
		return true;
	}
	if (record_of(link, peer)->state == NODE_STALE)
		return report->sent_ns < now - PROBE_NS;
	return is_wanted(report) ||
	       (report->sent_ns < now - PROBE_NS &&
		(is_out_since(&peer->exchanges[ASK_BLOCKS], now - PROBE_NS) ||
		 is_out_since(&peer->exchanges[ASK_COMMANDS], now - PROBE_NS)));
}

static void ask_report(struct link *link, struct peer *peer)
{
	struct exchange *exchange = &peer->exchanges[ASK_REPORT];

	send_ask(link, peer, ASK_REPORT, decimal(peer->parts_wanted).text,
		 decimal(record_of(link, peer)->sequence).text, decimal(peer->parts_held).text);
	exchange->asked = exchange->wanted;
	peer->parts_asked = peer->parts_wanted;
	peer->parts_wanted = 0;
}

static void ask_blocks(struct link *link, struct peer *peer)
{
	struct exchange *exchange = &peer->exchanges[ASK_BLOCKS];

	if (!peer->fetch_end)
		exchange->asked = exchange->wanted;
	send_ask(link, peer, ASK_BLOCKS, decimal(record_of(link, peer)->fetched).text, NULL, NULL);
}

static void ask_commands(struct link *link, struct peer *peer, struct buffer *setup)
{
	struct exchange *exchange = &peer->exchanges[ASK_COMMANDS];

	if (exchange->is_out)
		return;
	if (record_of(link, peer)->is_behind)
		peer->setup = OBEY_SETUP;
	if (peer->setup) {
		if (!setup->size)
			self_format_setup(link->session, setup);
		send_ask(link, peer, ASK_COMMANDS, decimal(peer->setup).text, buffer_text(setup),
			 NULL);
		peer->is_setup_out = true;
		peer->setup = OBEY_COMMANDS;
		record_of(link, peer)->is_behind = false;
	} else if (peer->commands.size) {
		send_ask(link, peer, ASK_COMMANDS, decimal(OBEY_COMMANDS).text,
			 buffer_text(&peer->commands), NULL);
		peer->is_setup_out = false;
		peer->commands.size = 0;
		exchange->asked = exchange->wanted;
	}
}

void link_ask(struct link *link)
{
	struct peer *const end = link->peers + link->peer_count;
	const int64_t now = monotonic_ns();
	struct buffer setup = {0};
	size_t fetches = 0;

	for (const struct peer *peer = link->peers; peer < end; peer++)
		fetches += peer->exchanges[ASK_BLOCKS].is_out &&
			   record_of(link, peer)->state == NODE_LINKED;
	for (struct peer *peer = link->peers; peer < end; peer++) {
		if (!peer->has_clock)
			continue;
		if (needs_report(link, peer, now))
			ask_report(link, peer);
		if (record_of(link, peer)->state != NODE_LINKED)
			continue;
		ask_commands(link, peer, &setup);
		if (is_wanted(&peer->exchanges[ASK_BLOCKS]) && fetches++ < MOST_FETCHES)
			ask_blocks(link, peer);
	}
	buffer_free(&setup);
}

static void make_stale(struct link *link, struct peer *peer, const char *reason)
{
	struct node_record *record = record_of(link, peer);

	if (record->state == NODE_STALE)
		return;
	link_say(link, "node %s is stale: %s", record->host, reason);
	record->state = NODE_STALE;
	record->is_behind |= peer->setup || peer->commands.size;
	peer->commands.size = 0;
	peer->exchanges[ASK_COMMANDS].wanted = 0;
	peer->parts_held = 0;
	link->has_news = true;
}

static bool is_overdue(const struct peer *peer, int64_t now)
{
	bool is_late = false;

	for (enum ask ask = 0; ask < ASK_COUNT; ask++)
		is_late |= is_out_since(
			&peer->exchanges[ask],
			now - (ask == ASK_REPORT ? REPORT_PATIENCE_S : WORK_PATIENCE_S) * NS_PER_S);
	return is_late;
}

void link_expire(struct link *link)
{
	const int64_t now = monotonic_ns();

	for (struct peer *peer = link->peers; peer < link->peers + link->peer_count; peer++)
		if (is_overdue(peer, now))
			make_stale(link, peer, "it does not answer");
}

static void swap(struct buffer *a, struct buffer *b)
{
	const struct buffer was_a = *a;

	*a = *b;
	*b = was_a;
}

static int take_report(struct link *link, struct peer *peer, struct reader *in, struct failure *why)
{
	struct node_record *record = record_of(link, peer), news;
	const unsigned parts = (unsigned)get_number(in);

	node_record_get(in, &news);
	if (!(parts & PART_LIVE) && record->live.size)
		buffer_append(&news.live, record->live.data, record->live.size);

	const int error = in->failed || summary_complete(&news.summary, &record->summary)
				  ? FAIL(why, EBADMSG, "its report cannot be read")
				  : nodes_charge(link->nodes, record, &news, why);

	if (!error) {
		link->has_news |= news.sequence != record->sequence || (parts & PARTS_SHARED);
		if (news.sequence != record->sequence)
			peer->parts_held = 0;
		peer->parts_held |= parts & PARTS_SHARED;
		record->sequence = news.sequence;
		record->session_state = news.session_state;
		if (news.is_full != record->is_full)
			link_say(link, "the store of node %s %s", record->host,
				 news.is_full ? "is full, so its events count as lost"
					      : "has room again");
		record->is_full = news.is_full;
		record->untold_loss = news.untold_loss;
		record->apis_seen = news.apis_seen;
		swap(&record->summary, &news.summary);
		swap(&record->live, &news.live);
		swap(&record->rules, &news.rules);
	}
	node_record_free(&news);
	return error;
}

static void welcome_back(struct link *link, struct peer *peer)
{
	struct node_record *record = record_of(link, peer);

	if (record->state != NODE_STALE || is_overdue(peer, monotonic_ns()))
		return;
	link_say(link, "node %s answers again", record->host);
	record->state = NODE_LINKED;
}

/* Returns 0, -EBADMSG, or the store's -errno. */
static int import_block(struct session *session, struct node_record *record, struct reader *in,
			struct buffer *block)
{
	struct block_header header;

	if (block_take(in, &header, block) || header.origin != record->origin)
		return -EBADMSG;
	if (header.origin_sequence < record->fetched)
		return 0;

	const struct clock_estimate clock =
		clock_track_estimate(&record->clock, header.first_ns, header.last_ns);

	header.flags |= BLOCK_IMPORTED;
	header.shift_ns = clock.shift_ns;
	block_header_write(block->data, &header);
	pthread_mutex_lock(&session->lock);
	const int error = recorder_import(session->recorder, block);
	pthread_mutex_unlock(&session->lock);
	if (error)
		return error;
	record->fetched = header.origin_sequence + header.event_count;
	record->block_error_ns = MAX(record->block_error_ns, clock.error_ns);
	record->error_ns = MAX(record->error_ns, clock.error_ns);
	return 0;
}

static void give_up_fetching(struct link *link, struct peer *peer, const char *reason)
{
	if (!peer->lacks_events)
		link_say(link, "the events of node %s cannot be fetched, and stay there: %s",
			 record_of(link, peer)->host, reason);
	peer->lacks_events = true;
}

/* Returns whether the round is over. */
static bool take_blocks(struct link *link, struct peer *peer, struct reader *in)
{
	struct node_record *record = record_of(link, peer);
	const uint64_t before = record->fetched;
	const uint64_t end = get_below(in, SEQUENCE_LIMIT), next = get_below(in, SEQUENCE_LIMIT);
	struct buffer block = {0};
	int error = in->failed ? -EBADMSG : 0;

	while (!error && reader_left(in))
		error = import_block(link->session, record, in, &block);
	buffer_free(&block);
	link->has_news |= record->fetched != before;
	if (error) {
		give_up_fetching(link, peer, strerror(-error));
		return true;
	}
	if (end < before)
		link_say(link,
			 "node %s has lost its last %" PRIu64 " events; the head's copy stays",
			 record->host, before - end);
	record->fetched = end < before ? end : MAX(record->fetched, next);
	peer->lacks_events = false;
	if (!peer->fetch_end)
		peer->fetch_end = end;
	return record->fetched >= peer->fetch_end || record->fetched == before;
}

static void take_verdict(struct link *link, struct peer *peer, const char *refusal)
{
	if (peer->is_setup_out && refusal)
		link_say(link, "node %s refused the head's settings: %s",
			 record_of(link, peer)->host, refusal);
	if (peer->is_setup_out)
		return;
	free(peer->refusal);
	peer->refusal = refusal ? must_strdup(refusal) : NULL;
}

/* Its daemon or its session is gone, as against a refusal. */
static bool means_absence(int error)
{
	return error == -ECONNREFUSED || error == -ECONNRESET || error == -ENOENT ||
	       error == -ESTALE;
}

void link_take_answer(struct link *link, struct peer *peer, struct reader *in)
{
	const enum ask ask = (enum ask)get_below(in, ASK_COUNT);
	struct exchange *exchange = &peer->exchanges[ask];
	int error = -(int)get_below(in, INT_MAX);
	struct failure why;

	if (in->failed || !exchange->is_out)
		return;
	exchange->is_out = false;
	if (error)
		failure_set(&why, "%.*s", (int)MIN(reader_left(in), sizeof(why.text)), in->at);
	else if (ask == ASK_REPORT)
		error = take_report(link, peer, in, &why);
	if (error && (ask == ASK_REPORT || means_absence(error))) {
		record_of(link, peer)->is_behind |= ask == ASK_COMMANDS;
		peer->parts_wanted |= peer->parts_asked;
		peer->fetch_end = 0;
		make_stale(link, peer, why.text);
		return;
	}
	if (ask == ASK_REPORT)
		welcome_back(link, peer);
	else if (ask == ASK_COMMANDS)
		take_verdict(link, peer, error ? why.text : NULL);
	else if (error)
		give_up_fetching(link, peer, why.text);
	else if (!take_blocks(link, peer, in))
		return;
	if (ask == ASK_BLOCKS)
		peer->fetch_end = 0;
	if (ask != ASK_COMMANDS || !peer->is_setup_out)
		exchange->answered = exchange->asked;
}
