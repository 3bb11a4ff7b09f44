/*
 * Aligning archives without a relay. No receive ends before its send began, and nobody leaves a
 * barrier before all have entered: each such fact bounds the difference of two archives' shifts.
 */
#include <sys/param.h>

#include "lib/archive/archive.h"
#include "lib/archive/shift_bounds.h"
#include "lib/base/memory.h"
#include "lib/base/runtime.h"

/* These bound the memory. What is past them only goes unused. */
#define MOST_ENVELOPES (256 * 1024)
#define MOST_MEETINGS (256 * 1024)
#define MOST_TIMES 256

/* One end of the messages that share a sender, a receiver, a communicator and a tag. */
struct envelope_end {
	size_t archive;
	bool is_split; /* over several archives */
	uint64_t count, bytes;
	int64_t latest_ns;
	unsigned stride_log; /* `times` has every message at first, then every second, and so on */
	int64_t *times;
	size_t time_count;
};

struct envelope {
	struct envelope_end sends, receives;
};

/* A collective, in the first archive that has it. */
struct meeting {
	size_t archive;
	int64_t last_entry_ns, first_exit_ns;
};

struct evidence {
	size_t archive;		       /* the one being read */
	const struct node_list *nodes; /* its own */
	int64_t error_ns; /* of the block's times within its archive; each span is widened by it */
	struct block_decoder decoder;
	struct map envelopes, meetings;
	struct shift_bounds bounds;
};

static int64_t earliest_start(const struct evidence *evidence, const struct event *event)
{
	return clock_clamp(event->ts - evidence->error_ns);
}

static int64_t latest_end(const struct evidence *evidence, const struct event *event)
{
	return clock_clamp(event->ts + event->dur + evidence->error_ns);
}

static void keep_time(struct envelope_end *end, int64_t ns)
{
	if (end->count++ % (UINT64_C(1) << end->stride_log))
		return;
	if (end->time_count == MOST_TIMES) {
		end->time_count /= 2;
		end->stride_log++;
		for (size_t i = 0; i < end->time_count; i++)
			end->times[i] = end->times[2 * i];
	}
	*ARRAY_PUSH(end->times, end->time_count) = ns;
}

/* However they pair up, n receives cannot have ended before n sends have begun. */
static void add_message(struct evidence *evidence, const struct event *event)
{
	const bool is_send = event->type == EVENT_SEND;
	const int64_t rank = event->process->rank, peer = event->field[MESSAGE_PEER].integer;
	const int64_t key[] = {(int64_t)event->process->job,
			       event->api,
			       event->field[MESSAGE_COMM].integer,
			       event->field[MESSAGE_TAG].integer,
			       is_send ? rank : peer,
			       is_send ? peer : rank};
	struct envelope *envelope =
		evidence->envelopes.count < MOST_ENVELOPES
			? map_get(&evidence->envelopes, key, sizeof(key), sizeof(*envelope))
			: map_find(&evidence->envelopes, key, sizeof(key));

	if (!envelope)
		return;

	struct envelope_end *end = is_send ? &envelope->sends : &envelope->receives;
	const int64_t ns = is_send ? earliest_start(evidence, event) : latest_end(evidence, event);

	end->is_split |= end->count && end->archive != evidence->archive;
	end->archive = evidence->archive;
	end->bytes += (uint64_t)event->field[MESSAGE_BYTES].integer;
	end->latest_ns = end->count ? MAX(end->latest_ns, ns) : ns;
	for (size_t i = end->time_count; is_send && i && end->times[i - 1] > ns; i--)
		end->times[i - 1] = ns;
	keep_time(end, is_send ? ns : end->latest_ns);
}

static bool needs_every_member(const struct event *event)
{
	return call_has_role(event->name, CALL_IS_BARRIER) ||
	       (call_has_role(event->name, CALL_SHARES_ALL_DATA) &&
		event->field[COLL_BYTES].integer > 0);
}

static void add_collective(struct evidence *evidence, const struct event *event)
{
	const int64_t key[] = {(int64_t)event->process->job, event->api,
			       event->field[COLL_COMM].integer, event->field[COLL_SEQ].integer};
	const int64_t entry_ns = earliest_start(evidence, event);
	const int64_t exit_ns = latest_end(evidence, event);
	struct meeting *first = map_find(&evidence->meetings, key, sizeof(key));

	if (!first) {
		if (evidence->meetings.count >= MOST_MEETINGS)
			return;
		first = map_add(&evidence->meetings, key, sizeof(key), sizeof(*first));
		*first = (struct meeting){evidence->archive, entry_ns, exit_ns};
	} else if (first->archive == evidence->archive) {
		first->last_entry_ns = MAX(first->last_entry_ns, entry_ns);
		first->first_exit_ns = MIN(first->first_exit_ns, exit_ns);
	} else {
		shift_bounds_order(&evidence->bounds, first->archive, first->last_entry_ns,
				   evidence->archive, exit_ns);
		shift_bounds_order(&evidence->bounds, evidence->archive, entry_ns, first->archive,
				   first->first_exit_ns);
	}
}

static int add_block(void *context, const struct block_header *header, struct buffer *block,
		     uint64_t missing, struct failure *why)
{
	struct evidence *evidence = context;
	const struct node_record *node = node_list_find(evidence->nodes, header->origin);
	struct event event;

	(void)missing, (void)why;
	evidence->error_ns = node ? node->error_ns : 0;
	if (block_open(&evidence->decoder, header, block->data + BLOCK_HEADER_BYTES))
		return 0;
	while (block_next_event(&evidence->decoder, &event) > 0) {
		if (!api_communicates_on_host(event.api) || (event.flags & EVENT_UNFINISHED))
			continue;
		if (event.type == EVENT_SEND || event.type == EVENT_RECV)
			add_message(evidence, &event);
		else if (event.type == EVENT_COLL && event.field[COLL_SEQ].integer > 0 &&
			 needs_every_member(&event))
			add_collective(evidence, &event);
	}
	return 0;
}

/* Unless both ends recorded the same messages, their places in its order cannot be compared. */
static void match_envelope(struct shift_bounds *bounds, const struct envelope *envelope)
{
	const struct envelope_end *sends = &envelope->sends, *receives = &envelope->receives;

	if (sends->count != receives->count || sends->bytes != receives->bytes || sends->is_split ||
	    receives->is_split)
		return;
	for (size_t i = 0; i < sends->time_count; i++)
		shift_bounds_order(bounds, sends->archive, sends->times[i], receives->archive,
				   receives->times[i]);
}

struct sighting {
	size_t archive;
	const struct node_record *node;
};

static void tie(struct shift_bounds *bounds, struct sighting a, struct sighting b)
{
	shift_bounds_order(bounds, a.archive, clock_clamp(a.node->shift_ns - a.node->error_ns),
			   b.archive, clock_clamp(b.node->shift_ns + b.node->error_ns));
}

/* A node that is in two archives ties them together. */
static void tie_shared_nodes(struct shift_bounds *bounds, struct archive *archives, size_t count)
{
	struct map firsts = {0};

	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < archives[i].nodes.count; j++) {
			const struct sighting this = {i, &archives[i].nodes.records[j]};
			struct sighting *first = map_get(&firsts, &this.node->origin,
							 sizeof(this.node->origin), sizeof(*first));

			if (!first->node) {
				*first = this;
				continue;
			}
			tie(bounds, *first, this);
			tie(bounds, this, *first);
			archives[i].alignment = ALIGNED_BY_ROUND_TRIPS;
		}
	}
	map_free(&firsts);
}

static void choose_shift(struct archive *archive, struct shift_range range, int64_t wall_shift_ns)
{
	if (range.low_ns == SHIFT_NO_LOW || range.high_ns == SHIFT_NO_HIGH) {
		archive->alignment = ALIGNED_BY_WALL_CLOCK;
		archive->shift_ns =
			clock_clamp(MIN(MAX(wall_shift_ns, range.low_ns), range.high_ns));
		return;
	}
	if (archive->alignment != ALIGNED_BY_ROUND_TRIPS)
		archive->alignment = ALIGNED_BY_MESSAGES;
	archive->shift_ns = clock_clamp((range.low_ns + range.high_ns) / 2);
	archive->error_ns = clock_clamp((range.high_ns - range.low_ns + 1) / 2 + range.slack_ns);
}

int archives_align(struct archive *archives, size_t count, struct failure *why)
{
	struct evidence evidence = {0};
	SCOPED struct shift_range *ranges = must_calloc(count, sizeof(*ranges));
	struct map seen = {0};
	int error = 0;

	for (; count > 1 && evidence.archive < count && !error; evidence.archive++) {
		evidence.nodes = &archives[evidence.archive].nodes;
		error = archive_walk(&archives[evidence.archive], &seen, add_block, &evidence, why);
	}
	for (size_t i = 0; i < evidence.envelopes.count; i++) {
		struct envelope *envelope = evidence.envelopes.values[i];

		match_envelope(&evidence.bounds, envelope);
		free(envelope->sends.times);
		free(envelope->receives.times);
	}
	tie_shared_nodes(&evidence.bounds, archives, count);
	shift_bounds_solve(&evidence.bounds, ranges, count);
	archives->alignment = ALIGNED_AS_REFERENCE;
	for (size_t i = 1; i < count; i++)
		choose_shift(&archives[i], ranges[i],
			     archives[i].nodes.epoch_ns - archives->nodes.epoch_ns);
	map_free(&seen);
	map_free(&evidence.envelopes);
	map_free(&evidence.meetings);
	map_free(&evidence.bounds.pairs);
	block_decoder_free(&evidence.decoder);
	return error;
}
