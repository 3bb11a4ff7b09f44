#include "fs/daemon/cluster/ask.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "fs/daemon/cluster/excerpt/pages.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/ingest/mistakes.h"
#include "fs/daemon/session/alerts.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"

/* A live node sends its record quickly. Blocks and commands may be slow for good reasons. */
#define RECORD_PATIENCE_S 5
#define WORK_PATIENCE_S 60
#define PROBE_NS NS_PER_S
/* Bounds the blocks that are in memory on their way. */
#define MOST_FETCHES 16

/* The format gives the arguments after the origin, with a NUL between each two. */
__attribute__((format(printf, 4, 5))) static void send_ask(struct head *head, struct relay *relay,
							   enum ask ask, const char *format, ...)
{
	SCOPED_BUFFER body = {0};
	va_list arguments;

	buffer_printf(&body, "%c%" PRIu64 "%c", ask, record_of(head, relay)->origin, 0);
	va_start(arguments, format);
	buffer_vprintf(&body, format, arguments);
	va_end(arguments);
	buffer_putc(&body, 0);
	channel_put(&head->mail, RELAY_ASK, (unsigned)(relay - head->relays), body.data, body.size);
	relay->exchanges[ask].is_out = true;
	relay->exchanges[ask].sent_ns = monotonic_ns();
}

static bool is_wanted(const struct exchange *exchange)
{
	return !exchange->is_out && exchange->wanted > exchange->answered;
}

static bool is_out_since(const struct exchange *exchange, int64_t ns)
{
	return exchange->is_out && exchange->sent_ns < ns;
}

static bool needs_record(const struct head *head, struct relay *relay, int64_t now)
{
	const struct exchange *exchange = &relay->exchanges[ASK_RECORD];

	if (exchange->is_out)
		return false;
	/* Unasked too, now and then: if the node dies, the head keeps only its last record. */
	if (now - relay->refreshed_ns >= relay_period_ns(head->relay_count)) {
		relay->parts_wanted |= PARTS_SHARED;
		relay->refreshed_ns = now;
		return true;
	}
	if (record_of(head, relay)->state == NODE_STALE)
		return exchange->sent_ns < now - PROBE_NS;
	/* While other answers are slow to come, a record shows whether the node is alive. */
	return is_wanted(exchange) ||
	       (exchange->sent_ns < now - PROBE_NS &&
		(is_out_since(&relay->exchanges[ASK_BLOCKS], now - PROBE_NS) ||
		 is_out_since(&relay->exchanges[ASK_EXCERPT], now - PROBE_NS) ||
		 is_out_since(&relay->exchanges[ASK_STACKS], now - PROBE_NS) ||
		 is_out_since(&relay->exchanges[ASK_COMMANDS], now - PROBE_NS)));
}

static void ask_record(struct head *head, struct relay *relay)
{
	struct exchange *exchange = &relay->exchanges[ASK_RECORD];

	send_ask(head, relay, ASK_RECORD, "%u%c%" PRIu64 "%c%u",
		 relay->parts_wanted | (head->is_guest ? PART_AS_GUEST : PART_NOTES), 0,
		 record_of(head, relay)->sequence, 0, relay->parts_held);
	exchange->asked = exchange->wanted;
	relay->parts_asked = relay->parts_wanted;
	relay->parts_wanted = 0;
}

static void ask_blocks(struct head *head, struct relay *relay)
{
	struct exchange *exchange = &relay->exchanges[ASK_BLOCKS];

	if (!relay->fetch_end)
		exchange->asked = exchange->wanted;
	send_ask(head, relay, ASK_BLOCKS, "%" PRIu64, record_of(head, relay)->fetched);
}

static void ask_commands(struct head *head, struct relay *relay, struct buffer *setup)
{
	struct exchange *exchange = &relay->exchanges[ASK_COMMANDS];

	if (exchange->is_out)
		return;
	if (record_of(head, relay)->is_behind)
		relay->setup = OBEY_SETUP;
	if (relay->setup) {
		if (!setup->size)
			self_format_setup(head->session, setup);
		send_ask(head, relay, ASK_COMMANDS, "%d%c%s", relay->setup, 0, buffer_text(setup));
		relay->is_setup_out = true;
		relay->setup = OBEY_COMMANDS;
		record_of(head, relay)->is_behind = false;
	} else if (relay->commands.size) {
		send_ask(head, relay, ASK_COMMANDS, "%d%c%s", OBEY_COMMANDS, 0,
			 buffer_text(&relay->commands));
		relay->is_setup_out = false;
		relay->commands.size = 0;
		exchange->asked = exchange->wanted;
	}
}

static void ask_stacks(struct head *head, struct relay *relay)
{
	struct exchange *exchange = &relay->exchanges[ASK_STACKS];
	SCOPED_BUFFER ranks = {0};

	if (!is_wanted(exchange) || !head->stack_readers)
		return;
	format_ranks(&ranks, &head->stack_ranks);
	send_ask(head, relay, ASK_STACKS, "%s", buffer_text(&ranks));
	exchange->asked = exchange->wanted;
}

/* Returns whether it did. */
static bool ask_excerpt(struct head *head, struct relay *relay)
{
	SCOPED_BUFFER question = {0};

	if (!relay->exchanges[ASK_EXCERPT].is_out)
		paging_ask(head, relay, &question);
	if (question.size)
		send_ask(head, relay, ASK_EXCERPT, "%s", buffer_text(&question));
	return question.size;
}

void head_ask(struct head *head)
{
	const int64_t now = monotonic_ns();
	SCOPED_BUFFER setup = {0};
	size_t fetches = 0;

	FOR_EACH_RELAY(head)
		fetches += (relay->exchanges[ASK_BLOCKS].is_out ||
			    relay->exchanges[ASK_EXCERPT].is_out) &&
			   record_of(head, relay)->state == NODE_LINKED;
	FOR_EACH_RELAY(head) {
		if (!relay->has_clock)
			continue;
		if (needs_record(head, relay, now))
			ask_record(head, relay);
		if (record_of(head, relay)->state != NODE_LINKED)
			continue;
		ask_commands(head, relay, &setup);
		ask_stacks(head, relay);
		fetches += fetches < MOST_FETCHES && ask_excerpt(head, relay);
		if (is_wanted(&relay->exchanges[ASK_BLOCKS]) && fetches++ < MOST_FETCHES)
			ask_blocks(head, relay);
	}
}

static void make_stale(struct head *head, struct relay *relay, const char *reason)
{
	struct node_record *record = record_of(head, relay);

	if (record->state == NODE_STALE)
		return;
	head_say(head, "node %s is stale: %s", record->host, reason);
	record->state = NODE_STALE;
	record->is_behind |= relay->setup || relay->commands.size;
	relay->commands.size = 0;
	relay->exchanges[ASK_COMMANDS].wanted = 0;
	relay->parts_held = 0;
	head->has_news = true;
}

static bool is_overdue(const struct relay *relay, int64_t now)
{
	bool is_late = false;

	for (enum ask ask = 0; ask < ASK_COUNT; ask++)
		is_late |= is_out_since(
			&relay->exchanges[ask],
			now - (ask == ASK_RECORD ? RECORD_PATIENCE_S : WORK_PATIENCE_S) * NS_PER_S);
	return is_late;
}

void head_expire(struct head *head)
{
	const int64_t now = monotonic_ns();

	FOR_EACH_RELAY(head)
		if (is_overdue(relay, now))
			make_stale(head, relay, "it does not answer");
}

/* And charges for all the news. Returns 0, -EBADMSG or -EDQUOT. */
static int take_summary(struct nodes *nodes, struct node_record *record, struct node_record *news,
			struct failure *why)
{
	/* `hang` asks for no table, and must not wait for a copy of all that are kept. */
	if (summary_renew_counts(&record->summary, &news->summary)) {
		struct node_record charged = *news;

		charged.summary = record->summary;
		return nodes_charge(nodes, record, &charged, why);
	}

	const int error = summary_complete(&news->summary, &record->summary)
				  ?: nodes_charge(nodes, record, news, why);

	if (!error)
		buffer_swap(&record->summary, &news->summary);
	return error;
}

static int take_record(struct head *head, struct relay *relay, struct reader *in,
		       struct failure *why)
{
	struct node_record *record = record_of(head, relay), news;
	const unsigned parts = (unsigned)get_number(in);

	node_record_get(in, &news);
	/* A node of the last release gives none. */
	if (reader_left(in)) {
		const struct reader notes = get_bytes(in);

		mistakes_take_notes(
			head->session->mistakes,
			(struct note_source){record->origin, record->shift_ns, record->error_ns},
			notes.at, reader_left(&notes));
	}
	if (!(parts & PART_LIVE))
		buffer_append(&news.live, record->live.data, record->live.size);

	const int error = in->failed ? -EBADMSG : take_summary(head->nodes, record, &news, why);

	if (error == -EBADMSG)
		failure_set(why, "its report cannot be read");
	if (!error) {
		head->has_news |= news.sequence != record->sequence || (parts & PARTS_SHARED);
		if (news.sequence != record->sequence)
			relay->parts_held = 0;
		relay->parts_held |= parts & PARTS_SHARED;
		record->sequence = news.sequence;
		record->session_state = news.session_state;
		if (news.is_full != record->is_full)
			head_say(head, "the store of node %s %s", record->host,
				 news.is_full ? "is full, so its events count as lost"
					      : "has room again");
		record->is_full = news.is_full;
		record->untold_loss = news.untold_loss;
		record->apis_seen = news.apis_seen;
		if (parts & PART_LIVE)
			record->live_ns = monotonic_ns();
		alerts_merge(head->session->alerts, &news.alerts, ROWS_SHARED, record->shift_ns);
		buffer_swap(&record->live, &news.live);
		buffer_swap(&record->rules, &news.rules);
	}
	node_record_free(&news);
	return error;
}

static void welcome_back(struct head *head, struct relay *relay)
{
	struct node_record *record = record_of(head, relay);

	if (record->state != NODE_STALE || is_overdue(relay, monotonic_ns()))
		return;
	head_say(head, "node %s answers again", record->host);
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

	header.shift_ns = clock.shift_ns;

	const int error = self_import_block(session, &header, block);

	if (error)
		return error;
	record->fetched = header.origin_sequence + header.event_count;
	record->block_error_ns = MAX(record->block_error_ns, clock.error_ns);
	record->error_ns = MAX(record->error_ns, clock.error_ns);
	return 0;
}

static void give_up_fetching(struct head *head, struct relay *relay, const char *reason)
{
	if (!relay->lacks_events)
		head_say(head, "the events of node %s cannot be fetched, and stay there: %s",
			 record_of(head, relay)->host, reason);
	relay->lacks_events = true;
}

/* Returns whether the round is over. */
static bool take_blocks(struct head *head, struct relay *relay, struct reader *in)
{
	struct node_record *record = record_of(head, relay);
	const uint64_t before = record->fetched;
	const uint64_t end = get_below(in, SEQUENCE_LIMIT), next = get_below(in, SEQUENCE_LIMIT);
	SCOPED_BUFFER block = {0};
	int error = in->failed ? -EBADMSG : 0;

	while (!error && reader_left(in))
		error = import_block(head->session, record, in, &block);
	head->has_news |= record->fetched != before;
	if (error) {
		give_up_fetching(head, relay, strerror(-error));
		return true;
	}
	if (end < before)
		head_say(head,
			 "node %s has lost its last %" PRIu64 " events; the head's copy stays",
			 record->host, before - end);
	record->fetched = end < before ? end : MAX(record->fetched, next);
	relay->lacks_events = false;
	if (!relay->fetch_end)
		relay->fetch_end = end;
	return record->fetched >= relay->fetch_end || record->fetched == before;
}

static void note_refusal(struct head *head, struct relay *relay, const char *refusal)
{
	if (relay->is_setup_out && refusal)
		head_say(head, "node %s refused the head's settings: %s",
			 record_of(head, relay)->host, refusal);
	if (relay->is_setup_out)
		return;
	free(relay->refusal);
	relay->refusal = refusal ? must_strdup(refusal) : NULL;
}

static void take_stacks(struct head *head, struct relay *relay, const struct reader *in,
			const char *refusal)
{
	relay->stacks.size = 0;
	if (refusal)
		head_say(head, "node %s gave no stacks: %s", record_of(head, relay)->host, refusal);
	else if (head->stack_readers)
		buffer_append(&relay->stacks, in->at, reader_left(in));
}

/* The node's daemon or session is gone; any other error is a refusal. */
static bool means_absence(int error)
{
	return error == -ECONNREFUSED || error == -ECONNRESET || error == -ENOENT ||
	       error == -ESTALE;
}

void head_take_answer(struct head *head, struct relay *relay, struct reader *in)
{
	const enum ask ask = (enum ask)get_below(in, ASK_COUNT);
	struct exchange *exchange = &relay->exchanges[ask];
	int error = -(int)get_below(in, INT_MAX);
	struct failure why;

	if (in->failed || !exchange->is_out)
		return;
	exchange->is_out = false;
	if (error)
		failure_set(&why, "%.*s", (int)MIN(reader_left(in), sizeof(why.text)), in->at);
	else if (ask == ASK_RECORD)
		error = take_record(head, relay, in, &why);
	if (error && (ask == ASK_RECORD || means_absence(error))) {
		record_of(head, relay)->is_behind |= ask == ASK_COMMANDS;
		relay->parts_wanted |= relay->parts_asked;
		relay->fetch_end = 0;
		make_stale(head, relay, why.text);
		return;
	}
	if (ask == ASK_RECORD)
		welcome_back(head, relay);
	else if (ask == ASK_EXCERPT)
		paging_take(head, relay, in, error ? why.text : NULL);
	else if (ask == ASK_STACKS)
		take_stacks(head, relay, in, error ? why.text : NULL);
	else if (ask == ASK_COMMANDS)
		note_refusal(head, relay, error ? why.text : NULL);
	else if (error)
		give_up_fetching(head, relay, why.text);
	else if (!take_blocks(head, relay, in))
		return;
	if (ask == ASK_BLOCKS)
		relay->fetch_end = 0;
	if (ask != ASK_COMMANDS || !relay->is_setup_out)
		exchange->answered = exchange->asked;
}
