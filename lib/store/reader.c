/* Walking a snapshot's blocks, and stepping over damage. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/store/block_encode.h"
#include "lib/store/name_pool.h"
#include "lib/store/segments.h"

#define MAGIC_BYTES (sizeof(BLOCK_MAGIC) - 1)

/* Moves *offset to the next place that could start a block, or near to the end. */
static int skip_to_magic(int fd, uint64_t size, uint64_t *offset)
{
	char window[16384];
	const size_t length = size - *offset < sizeof(window) ? size - *offset : sizeof(window);
	const int error = read_all_at(fd, window, length, *offset);

	if (error)
		return error;

	const char *magic = memmem(window + 1, length - 1, BLOCK_MAGIC, MAGIC_BYTES);

	*offset += magic ? (size_t)(magic - window) : length - MAGIC_BYTES + 1;
	return 0;
}

int segment_find_block(int fd, uint64_t size, uint64_t *offset, struct block_header *header)
{
	while (*offset + BLOCK_HEADER_BYTES <= size) {
		char bytes[BLOCK_HEADER_BYTES];
		int error = read_all_at(fd, bytes, sizeof(bytes), *offset);

		if (!error)
			error = block_header_read(bytes, header);
		if (!error)
			return 1;
		if (error == -EBADMSG)
			error = skip_to_magic(fd, size, offset);
		if (error)
			return error == -ENODATA ? 0 : error;
	}
	return 0;
}

int store_copy_backwards(const struct store_snapshot *snapshot, size_t segment, uint64_t *end,
			 size_t most, struct buffer *out)
{
	const uint64_t name = snapshot->segments[segment].segment->first_sequence;
	const size_t size = *end < most ? *end : most;
	const int fd = open(segment_path(snapshot->store, name, SEGMENT_SUFFIX).text,
			    O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	const int error = read_all_at(fd, buffer_reserve(out, size), size, *end -= size);

	out->size += error ? 0 : size;
	close(fd);
	return error;
}

void store_reader_open(struct store_reader *reader, const struct store_snapshot *snapshot,
		       struct store_cursor from)
{
	*reader = (struct store_reader){.snapshot = snapshot, .cursor = from, .fd = -1};
}

void store_reader_close(struct store_reader *reader)
{
	if (reader->fd >= 0)
		close(reader->fd);
	reader->fd = -1;
	buffer_free(&reader->payload);
}

static int open_segment(struct store_reader *reader, uint64_t name)
{
	const struct store *store = reader->snapshot->store;

	if (reader->fd >= 0 && reader->fd_segment == name)
		return 0;
	if (reader->fd >= 0)
		close(reader->fd);
	reader->fd_segment = name;
	reader->fd = open(segment_path(store, name, SEGMENT_SUFFIX).text, O_RDONLY | O_CLOEXEC);
	if (reader->fd < 0 && errno == ENOENT)
		reader->fd =
			open(segment_path(store, name, TRIMMED_SUFFIX).text, O_RDONLY | O_CLOEXEC);
	return reader->fd < 0 ? -errno : 0;
}

/* Moves the cursor's offset to a block that it has not passed. Returns its item, 0, or -errno. */
static int load_next_block(struct store_reader *reader, const struct snapshot_segment *part)
{
	struct block_header *header = &reader->header;
	uint64_t *offset = &reader->cursor.offset;
	int found = open_segment(reader, part->segment->first_sequence);

	if (found)
		return found == -ENOENT ? 0 : found;
	for (; (found = segment_find_block(reader->fd, part->size, offset, header)) > 0;
	     ++*offset) {
		if (header->sequence < reader->cursor.sequence ||
		    header->sequence + header->event_count > part->end_sequence)
			continue;
		reader->payload.size = 0;
		if (reader->wants && !reader->wants(reader->context, header)) {
			reader->has_skipped = true;
			return STORE_SKIPPED;
		}

		char *payload = buffer_reserve(&reader->payload, header->payload_size);
		const int error = read_all_at(reader->fd, payload, header->payload_size,
					      *offset + BLOCK_HEADER_BYTES);

		if (error && error != -ENODATA)
			return error;
		if (!error && block_payload_is_whole(header, payload)) {
			reader->payload.size = header->payload_size;
			return STORE_BLOCK;
		}
	}
	return found;
}

static int pass_gap(struct store_reader *reader, enum store_item item, uint64_t end_sequence,
		    uint64_t *missing)
{
	*missing = end_sequence - reader->cursor.sequence;
	/* Past a block that was not checked, a run of damage may be longer than it seems. */
	if (item == STORE_DAMAGED && !reader->has_skipped)
		store_report_gap(reader->snapshot->store, item, end_sequence, *missing);
	reader->cursor.sequence = end_sequence;
	return (int)item;
}

int store_read(struct store_reader *reader, uint64_t *missing)
{
	struct store_cursor *cursor = &reader->cursor;
	const struct snapshot_segment *part = reader->snapshot->segments;
	size_t left = reader->snapshot->count;

	for (; left && part->end_sequence <= cursor->sequence; left--)
		part++;
	if (!left)
		return STORE_END;

	const uint64_t first_sequence = part->segment->first_sequence;

	if (cursor->segment != first_sequence) {
		cursor->segment = first_sequence;
		cursor->offset = 0;
	}
	if (cursor->sequence < first_sequence)
		return pass_gap(reader, STORE_TRIMMED, first_sequence, missing);

	const int found = load_next_block(reader, part);

	if (found < 0)
		return found;
	if (!found) {
		cursor->offset = part->size;
		return pass_gap(reader, STORE_DAMAGED, part->end_sequence, missing);
	}
	if (reader->header.sequence > cursor->sequence)
		return pass_gap(reader, STORE_DAMAGED, reader->header.sequence, missing);
	cursor->offset += BLOCK_HEADER_BYTES + reader->header.payload_size;
	cursor->sequence += reader->header.event_count;
	return found;
}

const char *store_gap_name(enum store_item item)
{
	static const char *const names[] = {[STORE_DAMAGED] = "damaged",
					    [STORE_TRIMMED] = "trimmed",
					    [STORE_NEWER] = "newer",
					    [STORE_FULL] = "store full"};

	return names[item];
}

void store_gap_block(enum store_item item, uint64_t missing, int64_t after_ns, uint64_t origin,
		     uint64_t end_sequence, struct buffer *out)
{
	const struct process_info nobody = {
		.rank = -1, .host = &name_empty, .command = &name_empty};
	struct block_encoder encoder = {0};
	struct name_pool names = {0};

	block_add_event(&encoder,
			&(struct event){.type = EVENT_LOST,
					.ts = after_ns,
					.name = name_pool_text(&names, store_gap_name(item)),
					.process = &nobody,
					.field[LOST_COUNT].integer = (int64_t)missing});
	block_finish(&encoder, origin, end_sequence - 1, out);
	block_encoder_free(&encoder);
	name_pool_free(&names);
}

/* What the decoder left of the block before. Returns STORE_END for nothing. */
static int take_leftovers(struct store_reader *reader, struct block_decoder *decoder)
{
	const enum store_item item = decoder->error == -EBADMSG ? STORE_DAMAGED : STORE_NEWER;

	reader->missing = decoder->passed_over + (decoder->error ? decoder->events_left : 0);
	if (!reader->missing)
		return STORE_END;
	store_report_gap(reader->snapshot->store, item, reader->cursor.sequence,
			 decoder->error ? decoder->events_left : reader->missing);
	return (int)item;
}

int store_decode_next(struct store_reader *reader, struct block_decoder *decoder)
{
	int item = take_leftovers(reader, decoder);

	if (!item && (item = store_read(reader, &reader->missing)) <= STORE_END)
		return item;
	if (item == STORE_BLOCK || item == STORE_SKIPPED) {
		const int64_t end_ns = reader->header.last_ns + reader->header.shift_ns;

		reader->reached_ns = llabs(end_ns) < EVENT_TIME_LIMIT ? end_ns : reader->reached_ns;
		if (item == STORE_BLOCK)
			block_open(decoder, &reader->header, reader->payload.data);
		return item;
	}

	struct block_header header;

	store_gap_block((enum store_item)item, reader->missing, reader->reached_ns, 0, 1,
			&reader->payload);
	block_header_read(reader->payload.data, &header);
	block_open(decoder, &header, reader->payload.data + BLOCK_HEADER_BYTES);
	return item;
}
