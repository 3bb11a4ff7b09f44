/*
 * A question is five numbers: the first sequence wanted and the end, two times, and the most events
 * or 0. An answer is the time from which it goes, the next sequence, and blocks.
 */
#include "fs/daemon/cluster/excerpt/pages.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "fs/daemon/cluster/self.h"
#include "lib/base/memory.h"
#include "lib/store/times/spans.h"

#define PAGE_BYTES (2 * MIB)

int paging_store(struct paging *paging, struct buffer *block)
{
	if (block->size > paging->room)
		return -ENOSPC;
	paging->room -= block->size;
	return store_append(paging->store, block);
}

void paging_begin(struct head *head, struct paging *paging)
{
	struct paging **last = &head->pagings;

	while (*last)
		last = &(*last)->next;
	paging->number = ++head->round;
	*last = paging;
}

void paging_end(struct head *head, const struct paging *paging)
{
	for (struct paging **at = &head->pagings; *at; at = &(*at)->next) {
		if (*at == paging) {
			*at = paging->next;
			return;
		}
	}
}

/* `side` is -1 for a time that is surely no later on the node, and 1 for one no earlier. */
static int64_t on_node(const struct node_record *record, int64_t ns, int side)
{
	const int64_t about_ns = clock_clamp(clock_clamp(ns) - record->shift_ns);
	const struct clock_estimate clock =
		clock_track_estimate(&record->clock, about_ns, about_ns);

	if (ns != clock_clamp(ns))
		return clock_clamp(ns);
	return clock_clamp(ns - clock.shift_ns + side * (clock.error_ns + NS_PER_MS));
}

void paging_ask(struct head *head, struct relay *relay, struct buffer *question)
{
	struct paging *chosen = NULL;

	for (struct paging *paging = head->pagings; paging; paging = paging->next)
		if (paging->parts[relay - head->relays].is_wanted && !paging->error &&
		    (!chosen ||
		     (chosen->number <= relay->paging && paging->number > relay->paging)))
			chosen = paging;
	if (!chosen)
		return;

	struct node_part *part = &chosen->parts[relay - head->relays];

	relay->paging = chosen->number;
	if (!part->has_begun)
		part->from_ns = on_node(record_of(head, relay), chosen->from_ns, -1);
	part->has_begun = true;
	buffer_printf(question, "%" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64 " %" PRIu64,
		      part->next, part->end, part->from_ns,
		      on_node(record_of(head, relay), chosen->to_ns, 1), part->most_events);
}

static int take_page(struct paging *paging, struct node_part *part,
		     const struct node_record *record, struct reader *in)
{
	const int64_t from_ns = get_clock_time(in);
	const uint64_t next = get_below(in, SEQUENCE_LIMIT);
	SCOPED_BUFFER block = {0};
	struct block_header header;
	int error = in->failed || next <= part->next ? -EBADMSG : 0;

	while (!error && reader_left(in)) {
		if (block_take(in, &header, &block))
			return -EBADMSG;

		const struct clock_estimate clock =
			clock_track_estimate(&record->clock, header.first_ns, header.last_ns);

		header.shift_ns = clock.shift_ns;
		block_header_write(block.data, &header);
		paging->clock_error_ns = MAX(paging->clock_error_ns, clock.error_ns);
		error = paging_store(paging, &block);
	}
	if (from_ns > part->from_ns)
		paging->held_from_ns = MAX(paging->held_from_ns, from_ns + record->shift_ns);
	*part = (struct node_part){next < part->end, true, next, part->end, 0, from_ns};
	return error;
}

void paging_take(struct head *head, struct relay *relay, struct reader *in, const char *refusal)
{
	const struct node_record *record = record_of(head, relay);
	struct paging *paging = head->pagings;

	while (paging && paging->number != relay->paging)
		paging = paging->next;
	if (!paging || paging->error)
		return;
	paging->error =
		refusal ? FAIL(paging->why, EREMOTEIO, "node %s gave no events: %s", record->host,
			       refusal)
			: take_page(paging, &paging->parts[relay - head->relays], record, in);
}

/* Blocks that this node has from others are theirs to send. Returns the next sequence, or -errno.
 */
static int64_t gather(struct session *session, const struct store_snapshot *snapshot,
		      const struct block_spans *spans, uint64_t first, uint64_t end,
		      struct buffer *blocks)
{
	SCOPED_BUFFER block = {0};
	struct block_header header;
	struct store_reader reader;
	int result = 0;

	store_reader_open(&reader, snapshot, store_snapshot_start(snapshot));
	for (size_t i = 0; i < spans->count && result >= 0; i++) {
		reader.cursor = spans->items[i].cursor;
		if (reader.cursor.sequence < first || reader.cursor.sequence >= end)
			continue;
		if (blocks->size >= PAGE_BYTES) {
			end = reader.cursor.sequence;
			break;
		}
		result = self_next_block(session, &reader, &block);
		if (result > 0 && !block_header_read(block.data, &header) &&
		    !(header.flags & BLOCK_IMPORTED))
			buffer_append(blocks, block.data, block.size);
	}
	store_reader_close(&reader);
	return result < 0 ? result : (int64_t)end;
}

int paging_answer(struct session *session, const char *question, struct buffer *answer)
{
	char *rest;
	const uint64_t first = strtoull(question, &rest, 10);
	const uint64_t end = (uint64_t)clamp(strtoll(rest, &rest, 10), 0, SEQUENCE_LIMIT - 1);
	int64_t from_ns = clock_clamp(strtoll(rest, &rest, 10));
	const int64_t to_ns = clock_clamp(strtoll(rest, &rest, 10));
	const uint64_t most_events = strtoull(rest, NULL, 10);
	struct block_spans spans = {0};
	struct store_snapshot snapshot;
	SCOPED_BUFFER blocks = {0};

	store_snapshot(session->store, first, SIZE_MAX, &snapshot);

	int64_t result = most_events ? store_narrow(&snapshot, &from_ns, to_ns, most_events) : 0;

	result = result ?: store_spans(&snapshot, from_ns, to_ns, &spans);
	result = result ?: gather(session, &snapshot, &spans, first, end, &blocks);
	store_snapshot_free(&snapshot);
	free(spans.items);
	put_signed(answer, from_ns);
	put_number(answer, (uint64_t)MAX(result, 0));
	buffer_append(answer, blocks.data, blocks.size);
	return (int)MIN(result, 0);
}
