#include "lib/analysis/model/messages.h"

#include <math.h>

/* How many sends at a recording's start may have gone to receives that it does not show. */
#define MOST_UNSEEN_RECEIVES 4
#define LEAST_PAIRS 4
#define MOST_LOCAL_CALLS 8
/* Up to this size, 255 bytes, a message leaves as it is posted. */
#define INLINE_SIZE 8

static int by_posting(const void *left, const void *right, void *draft)
{
	const struct link *a = *(const struct link *const *)left;
	const struct link *b = *(const struct link *const *)right;

	return ORDER(start_time(draft, a->posted), start_time(draft, b->posted))
		       ?: ORDER(a->posted, b->posted) ?: ORDER(a, b);
}

struct link_groups link_groups_of(const struct draft *draft, const struct links *links,
				  const uint32_t *group_of, size_t count)
{
	const struct link_groups groups = {must_calloc(count + 2, sizeof(*groups.first)),
					   must_calloc(links->count + 1, sizeof(*groups.links))};

	for (size_t i = 0; i < links->count; i++)
		if (group_of[i] != NONE)
			groups.first[group_of[i] + 2]++;
	for (size_t i = 2; i < count + 2; i++)
		groups.first[i] += groups.first[i - 1];
	for (size_t i = 0; i < links->count; i++)
		if (group_of[i] != NONE)
			groups.links[groups.first[group_of[i] + 1]++] = &links->items[i];
	for (size_t group = 0; group < count; group++) {
		const struct link **items = &groups.links[groups.first[group]];
		const size_t size = groups.first[group + 1] - groups.first[group];

		for (size_t i = 1; i < size; i++)
			if (start_time(draft, items[i]->posted) <
			    start_time(draft, items[i - 1]->posted)) {
				qsort_r(items, size, sizeof(*items), by_posting, (void *)draft);
				break;
			}
	}
	return groups;
}

void link_groups_free(struct link_groups *groups)
{
	free(groups->first);
	free(groups->links);
}

void link_lacks_partner(struct draft *draft, const struct link *link)
{
	if (link->completed != NONE)
		draft->model->ops[link->completed].flags |= OP_IS_BLIND;
	if (link->probed != NONE)
		draft->model->ops[link->probed].flags |= OP_IS_BLIND;
}

/* The messages of one sender, receiver, communicator and tag, which arrive in order. */
struct channel {
	const struct link **sends, **receives;
	ptrdiff_t send_count, receive_count;
	int64_t slack_ns;
};

/*
 * Receive i goes with send i - shift. The first receives may be of messages from before the
 * extent, so this is the least shift with which no message arrives before it is sent.
 */
static ptrdiff_t find_shift(const struct draft *draft, const struct channel *channel)
{
	const ptrdiff_t spare = channel->send_count - channel->receive_count;
	ptrdiff_t shift = draft->model->extent.has_start || channel->receive_count < LEAST_PAIRS
				  ? 0
				  : -clamp(spare, 0, MOST_UNSEEN_RECEIVES);

	for (ptrdiff_t i = 0; i < channel->receive_count; i++) {
		const int64_t end_ns = end_time(draft, channel->receives[i]->completed);

		while (i - shift >= 0 && i - shift < channel->send_count &&
		       start_time(draft, channel->sends[i - shift]->posted) >
			       end_ns + channel->slack_ns)
			shift++;
	}
	return shift;
}

/* How much the time from a send to its receive's end varies. On a slow link it hardly does. */
static float unsteadiness(const struct draft *draft, const struct channel *channel, ptrdiff_t first,
			  ptrdiff_t end, ptrdiff_t shift)
{
	double sum = 0, squares = 0;

	for (ptrdiff_t i = first; i < end; i++) {
		const double flight =
			(double)(end_time(draft, channel->receives[i]->completed) -
				 start_time(draft, channel->sends[i - shift]->posted));

		sum += flight;
		squares += flight * flight;
	}
	return (float)sqrt(fmax(squares - sum * sum / (double)(end - first), 0) /
			   (double)(end - first));
}

/* Of an operation's messages, its time is put down to the steadiest that it receives. */
static void name_partner(struct draft *draft, float *doubts, const struct link *link,
			 const struct link *other, float doubt)
{
	struct op *op = &draft->model->ops[link->completed];

	if (are_apart(draft, link, other))
		op->flags |= OP_CROSSES_NODES;
	if (op->partner == NONE || doubt < doubts[link->completed]) {
		op->partner = other->rank;
		op->flags |= isinf(doubt) ? 0 : OP_RECEIVES;
		doubts[link->completed] = doubt;
	}
}

/* The last call to the library that a link's rank began by then, while the link was under way. */
static uint32_t last_visit(const struct draft *draft, const struct link *link, int64_t ns)
{
	const struct op *ops = draft->model->ops;
	uint32_t low = link->posted, high = link->completed;

	if (high == NONE || high < low || ops[high].lane != ops[low].lane)
		return low;
	while (low < high) {
		const uint32_t middle = low + (high - low + 1) / 2;

		if (start_time(draft, middle) <= ns)
			low = middle;
		else
			high = middle - 1;
	}
	for (high = low; low > link->posted && high - low < MOST_LOCAL_CALLS; low--)
		if (ops[low].flags & OP_TRANSFERS)
			return low;
	return link->posted;
}

/*
 * Without help from the network, a message moves only while both ranks are in the library. So a
 * call that ended just as the other rank came back to it had waited for that.
 */
static void await_visit(struct draft *draft, const struct link *link, const struct link *other)
{
	const int64_t start_ns = start_time(draft, link->completed);
	const int64_t end_ns = end_time(draft, link->completed);

	if (end_ns - start_ns <= NODE_SLACK_NS)
		return;

	const uint32_t visit = last_visit(draft, other, end_ns);
	const int64_t left_ns = end_ns - start_time(draft, visit);

	if (left_ns >= 0 && (link->size >= LARGE_SIZE ? 2 : 3) * left_ns < end_ns - start_ns)
		add_edge(draft, START_OF(visit), END_OF(link->completed));
}

static void hold_sender(struct draft *draft, const struct link *send, const struct link *receive,
			int64_t slack_ns)
{
	const bool must_wait = send->is_synchronous || send->size >= LARGE_SIZE;

	if (must_wait && receive->posted != send->completed &&
	    start_time(draft, receive->posted) <= end_time(draft, send->completed) + slack_ns)
		add_edge(draft, START_OF(receive->posted), END_OF(send->completed));
	if (!must_wait || receive->posted != receive->completed)
		await_visit(draft, send, receive);
}

static void pair(struct draft *draft, float *doubts, const struct channel *channel)
{
	const ptrdiff_t shift = find_shift(draft, channel);
	const ptrdiff_t first = MAX(shift, 0);
	const ptrdiff_t end = MAX(MIN(channel->receive_count, channel->send_count + shift), first);
	const float doubt = end > first ? unsteadiness(draft, channel, first, end, shift) : 0;

	for (ptrdiff_t i = first; i < end; i++) {
		const struct link *receive = channel->receives[i],
				  *send = channel->sends[i - shift];
		const uint32_t sent = START_OF(send->posted);

		if (send->posted != receive->completed)
			add_edge(draft, sent, END_OF(receive->completed));
		if (receive->probed != NONE &&
		    draft->model->time[sent] <=
			    end_time(draft, receive->probed) + channel->slack_ns)
			add_edge(draft, sent, END_OF(receive->probed));
		name_partner(draft, doubts, receive, send, doubt);
		if (send->completed == NONE)
			continue;
		name_partner(draft, doubts, send, receive, INFINITY);
		hold_sender(draft, send, receive, channel->slack_ns);
		if (send->posted != send->completed && send->size > INLINE_SIZE)
			await_visit(draft, receive, send);
	}
	for (ptrdiff_t i = end; i < channel->receive_count; i++)
		link_lacks_partner(draft, channel->receives[i]);
	for (ptrdiff_t i = end - shift; i < channel->send_count; i++)
		link_lacks_partner(draft, channel->sends[i]);
}

static uint32_t *number_channels(struct draft *draft, struct numbering *channels,
				 const struct links *links)
{
	struct model *model = draft->model;
	const bool are_sends = links == &draft->sends;
	uint32_t *channel_of = must_calloc(links->count + 1, sizeof(*channel_of));

	for (size_t i = 0; i < links->count; i++) {
		const struct link *link = &links->items[i];
		const uint64_t own = link->rank, other = rank_index(model, link->peer);

		channel_of[i] = NONE;
		model->world_size =
			(int32_t)clamp((int64_t)link->peer + 1, model->world_size, LIMIT_RANK);
		if (other == NONE)
			link_lacks_partner(draft, link);
		else if (!are_sends || !link->is_early)
			channel_of[i] = number_of(channels,
						  are_sends ? own << 32 | other : other << 32 | own,
						  (uint64_t)link->comm << 32 | link->tag);
	}
	return channel_of;
}

void messages_link(struct draft *draft)
{
	SCOPED struct numbering *channels = must_calloc(1, sizeof(*channels));
	SCOPED uint32_t *of_send = number_channels(draft, channels, &draft->sends);
	SCOPED uint32_t *of_receive = number_channels(draft, channels, &draft->receives);
	SCOPED float *doubts = must_calloc(draft->model->op_count + 1, sizeof(*doubts));
	const size_t count = channels->map.count;

	map_free(&channels->map);

	struct link_groups sends = link_groups_of(draft, &draft->sends, of_send, count);
	struct link_groups receives = link_groups_of(draft, &draft->receives, of_receive, count);

	for (size_t i = 0; i < count; i++) {
		struct channel channel = {&sends.links[sends.first[i]],
					  &receives.links[receives.first[i]],
					  sends.first[i + 1] - sends.first[i],
					  receives.first[i + 1] - receives.first[i], .slack_ns = 0};

		if (channel.send_count && channel.receive_count)
			channel.slack_ns = slack_between(draft, *channel.sends, *channel.receives);
		pair(draft, doubts, &channel);
	}
	link_groups_free(&sends);
	link_groups_free(&receives);
}
