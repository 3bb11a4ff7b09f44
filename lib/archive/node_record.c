#include "lib/archive/node_record.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/store/sealed.h"

#define NODE_LIST_MAGIC "GTND"
#define SESSION_STATES 4
/* From the stored forms in a record to what they take in memory. */
#define USUAL_GROWTH 8

void node_record_put(struct buffer *out, const struct node_record *record)
{
	put_number(out, record->origin);
	put_bytes(out, record->host, strlen(record->host));
	put_number(out, record->state);
	put_number(out, record->session_state);
	put_number(out, record->apis_seen);
	put_number(out, record->is_full);
	put_number(out, record->is_behind);
	put_number(out, record->is_dropped);
	put_signed(out, record->epoch_monotonic_ns);
	put_number(out, record->sequence);
	put_number(out, record->fetched);
	put_number(out, record->unreadable);
	put_number(out, record->untold_loss);
	put_number(out, record->alignment);
	put_signed(out, record->shift_ns);
	put_signed(out, record->block_error_ns);
	put_signed(out, record->error_ns);
	put_clock_track(out, &record->clock);
	put_bytes(out, record->summary.data, record->summary.size);
	put_bytes(out, record->live.data, record->live.size);
	put_bytes(out, record->rules.data, record->rules.size);
	put_bytes(out, record->alerts.data, record->alerts.size);
	put_bytes(out, record->stacks.data, record->stacks.size);
	put_number(out, record->holds_scene);
	put_number(out, record->scene_has_stacks);
}

static void get_buffer(struct reader *in, struct buffer *out)
{
	const struct reader bytes = get_bytes(in);

	buffer_append(out, bytes.at, reader_left(&bytes));
}

void node_record_get(struct reader *in, struct node_record *record)
{
	*record = (struct node_record){.origin = get_number(in)};

	const struct reader host = get_bytes(in);

	snprintf(record->host, sizeof(record->host), "%.*s", (int)reader_left(&host), host.at);
	record->state = (enum node_state)get_below(in, NODE_STATE_COUNT);
	record->session_state = (unsigned)get_below(in, SESSION_STATES);
	record->apis_seen = (uint32_t)get_number(in);
	record->is_full = get_number(in);
	record->is_behind = get_number(in);
	record->is_dropped = get_number(in);
	record->epoch_monotonic_ns = get_clock_time(in);
	record->sequence = get_below(in, SEQUENCE_LIMIT);
	record->fetched = get_below(in, SEQUENCE_LIMIT);
	record->unreadable = get_number(in);
	record->untold_loss = get_number(in);
	record->alignment = (enum alignment)get_below(in, ALIGNMENT_COUNT);
	record->shift_ns = get_clock_time(in);
	record->block_error_ns = get_between(in, 0, CLOCK_LIMIT);
	record->error_ns = get_between(in, 0, CLOCK_LIMIT);
	get_clock_track(in, &record->clock);
	get_buffer(in, &record->summary);
	get_buffer(in, &record->live);
	get_buffer(in, &record->rules);
	if (reader_left(in))
		get_buffer(in, &record->alerts);
	if (reader_left(in))
		get_buffer(in, &record->stacks);
	record->holds_scene = reader_left(in) && get_number(in);
	record->scene_has_stacks = reader_left(in) && get_number(in);
}

void node_record_free(struct node_record *record)
{
	free(record->clock.samples);
	buffer_free(&record->summary);
	buffer_free(&record->live);
	buffer_free(&record->rules);
	buffer_free(&record->stacks);
	buffer_free(&record->alerts);
	*record = (struct node_record){0};
}

void node_list_encode(const struct node_list *list, struct buffer *out)
{
	SCOPED_BUFFER raw = {0}, record = {0};

	put_signed(&raw, list->epoch_ns);
	put_number(&raw, list->first_sequence);
	put_number(&raw, list->end_sequence);
	put_number(&raw, list->count);
	for (size_t i = 0; i < list->count; i++) {
		record.size = 0;
		node_record_put(&record, &list->records[i]);
		put_bytes(&raw, record.data, record.size);
	}
	sealed_pack(NODE_LIST_MAGIC, &raw, out);
}

int node_list_decode(const void *bytes, size_t size, struct node_list *list)
{
	SCOPED_BUFFER raw = {0};
	const int error =
		sealed_unpack(NODE_LIST_MAGIC, bytes, size,
			      MIN(LIMIT_NODE_BYTES, LIMIT_UNPACKED(size) / USUAL_GROWTH), &raw);
	struct reader in = reader_of(raw.data, raw.size);

	*list = (struct node_list){.epoch_ns = get_between(&in, 0, INT64_MAX / 2),
				   .packed_bytes = size};
	list->first_sequence = get_below(&in, SEQUENCE_LIMIT);
	list->end_sequence = get_below(&in, SEQUENCE_LIMIT);
	for (uint64_t left = get_below(&in, LIMIT_NODES + 1); left && !in.failed; left--) {
		/* A later release may add to the end of a record. */
		struct reader record = get_bytes(&in);

		node_record_get(&record, ARRAY_PUSH(list->records, list->count));
		if (record.failed)
			reader_fail(&in);
	}
	if (in.failed)
		node_list_free(list);
	return error ? error : in.failed ? -EBADMSG : 0;
}

struct node_record *node_list_find(const struct node_list *list, uint64_t origin)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->records[i].origin == origin)
			return &list->records[i];
	return NULL;
}

void node_list_free(struct node_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		node_record_free(&list->records[i]);
	free(list->records);
	*list = (struct node_list){0};
}
