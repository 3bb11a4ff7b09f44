#include "lib/store/writing/trim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/block_encode.h"
#include "lib/store/segments.h"
#include "lib/store/times/runs.h"

/* The newer part of a segment: whole blocks, of which the first may have been written anew. */
struct remnant {
	struct buffer bytes;
	uint64_t first_sequence;
};

/* A block that is being cut. */
struct cut {
	const struct block_header *header;
	const void *payload;
	struct block_decoder decoder;
};

/*
 * Replaces `out` with the block less its first `skipped` events, and less those after them that
 * ended before `since_ts`. False if this release does not know all of its events.
 */
static bool encode_rest(struct cut *cut, uint32_t skipped, int64_t since_ts, struct buffer *out)
{
	struct block_header header = *cut->header, made;
	struct block_encoder encoder = {0};
	struct event event;

	header.shift_ns = 0;
	block_open(&cut->decoder, &header, cut->payload);
	for (uint32_t i = 0; block_next_event(&cut->decoder, &event) > 0; i++)
		if (encoder.event_count || i + 1 == header.event_count ||
		    (i >= skipped && event.ts + event.dur >= since_ts))
			block_add_event(&encoder, &event);

	const uint32_t dropped = header.event_count - encoder.event_count;
	const bool is_known =
		encoder.event_count && !cut->decoder.error && !cut->decoder.passed_over;

	if (is_known) {
		block_finish(&encoder, header.origin, header.origin_sequence + dropped, out);
		block_header_read(out->data, &made);
		made.sequence = header.sequence + dropped;
		made.flags = header.flags;
		made.shift_ns = cut->header->shift_ns;
		block_header_write(out->data, &made);
	}
	block_encoder_free(&encoder);
	return is_known;
}

/* Bisects for a rest of at most `room` bytes, and not `slack` less. It stays empty if none fits. */
static void encode_to_fit(struct cut *cut, uint64_t room, uint64_t slack, struct buffer *out)
{
	SCOPED_BUFFER trial = {0};

	for (uint32_t too_few = 0, enough = cut->header->event_count;
	     enough - too_few > 1 && out->size + slack < room;) {
		const uint32_t skipped = too_few + (enough - too_few) / 2;

		if (!encode_rest(cut, skipped, INT64_MIN, &trial))
			return;
		*(trial.size > room ? &too_few : &enough) = skipped;
		if (trial.size <= room) {
			out->size = 0;
			buffer_append(out, trial.data, trial.size);
		}
	}
}

static void begin_with_rest(const struct store_reader *reader, const struct trim_limit *limit,
			    uint64_t room, struct buffer *out)
{
	struct cut cut = {&reader->header, reader->payload.data, {.error = 0}};
	const int64_t shift_ns = clamp(cut.header->shift_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);

	if (limit->bytes) {
		encode_to_fit(&cut, room, limit->bytes / TRIM_PARTS / 4, out);
	} else if (!encode_rest(&cut, 0, limit->since_ts - shift_ns, out)) {
		block_header_write(buffer_reserve(out, BLOCK_HEADER_BYTES), cut.header);
		out->size = BLOCK_HEADER_BYTES;
		buffer_append(out, reader->payload.data, reader->payload.size);
	}
	block_decoder_free(&cut.decoder);
}

/* What the reader needs to tell the block in which the remnant begins. */
struct search {
	const struct store_reader *reader;
	const struct trim_limit *limit;
	uint64_t from_offset;
};

static bool reaches_remnant(const void *context, const struct block_header *header)
{
	const struct search *search = context;

	if (search->limit->bytes)
		return search->reader->cursor.offset + BLOCK_HEADER_BYTES + header->payload_size >
		       search->from_offset;
	return span_of(search->reader->cursor, header).last_ns >= search->limit->since_ts;
}

/* It says nothing about the disk, so it is no reason to give up events that should stay. */
static bool is_shortage(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

/* Of the oldest segment; by size, at most `room` bytes. After -errno, the rest is left out. */
static int read_remnant(struct store *store, const struct trim_limit *limit, uint64_t room,
			struct remnant *remnant)
{
	const struct segment *oldest = store->segments[0];
	struct store_snapshot snapshot;
	struct store_reader reader;
	const struct search search = {&reader, limit, oldest->size - room};
	struct buffer *bytes = &remnant->bytes;
	struct block_header first;
	uint64_t missing;
	int item;

	store_snapshot(store, 0, 1, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	reader.wants = reaches_remnant;
	reader.context = &search;
	while ((item = store_read(&reader, &missing)) > STORE_BLOCK)
		continue;
	if (item == STORE_BLOCK) {
		const uint64_t after = oldest->size - reader.cursor.offset;

		begin_with_rest(&reader, limit, room - MIN(room, after), bytes);
		remnant->first_sequence = bytes->size && !block_header_read(bytes->data, &first)
						  ? first.sequence
						  : reader.cursor.sequence;
		item = read_all_at(reader.fd, buffer_reserve(bytes, after), after,
				   reader.cursor.offset);
		bytes->size += item ? 0 : after;
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	return MIN(item, 0);
}

/* `heir` may be NULL. */
static void replace_oldest(struct store *store, struct segment *heir)
{
	struct segment *oldest = store->segments[0];

	/* Under this name readers still find it, and a new daemon deletes it. */
	rename(segment_path(store, oldest->first_sequence, SEGMENT_SUFFIX).text,
	       segment_path(store, oldest->first_sequence, TRIMMED_SUFFIX).text);
	pthread_mutex_lock(&store->lock);
	oldest->is_trimmed = true;
	if (heir)
		store->segments[0] = heir;
	else
		memmove(store->segments, store->segments + 1, --store->count * sizeof(oldest));
	pthread_mutex_unlock(&store->lock);
	segment_release(store, oldest);
}

/* On a full disk the space must come from the segment itself, at its open readers' cost. */
static int write_remnant(struct store *store, const struct remnant *remnant)
{
	const struct segment *oldest = store->segments[0];
	const struct segment_path path =
		segment_path(store, remnant->first_sequence, SEGMENT_SUFFIX);
	const struct timespec written = timespec_of(oldest->written_ns);
	const struct buffer *bytes = &remnant->bytes;
	int error = replace_file(AT_FDCWD, path.text, bytes->data, bytes->size);

	if (error && !is_shortage(error) &&
	    !truncate(segment_path(store, oldest->first_sequence, SEGMENT_SUFFIX).text, 0))
		error = replace_file(AT_FDCWD, path.text, bytes->data, bytes->size);
	if (!error)
		utimensat(AT_FDCWD, path.text, (struct timespec[]){written, written}, 0);
	return error;
}

static void cut_oldest(struct store *store, const struct trim_limit *limit, uint64_t room)
{
	struct segment *oldest = store->segments[0], *heir = NULL;
	struct remnant remnant = {.first_sequence = oldest->end_sequence};
	int error = read_remnant(store, limit, room, &remnant);
	const bool cuts = !is_shortage(error) && remnant.first_sequence > oldest->first_sequence &&
			  (remnant.bytes.size || store->count > 1);

	oldest->began_ns = limit->ns ? limit->since_wall_ns : oldest->began_ns;
	if (cuts && store->count == 1)
		store_finish(store);
	if (cuts && remnant.bytes.size && !(error = write_remnant(store, &remnant))) {
		heir = segment_new(remnant.first_sequence);
		heir->size = remnant.bytes.size;
		heir->end_sequence = oldest->end_sequence;
		heir->began_ns = oldest->began_ns;
		heir->written_ns = oldest->written_ns;
	}
	if (cuts && !is_shortage(error))
		replace_oldest(store, heir);
	buffer_free(&remnant.bytes);
}

bool store_trim(struct store *store, const struct trim_limit *limit, uint64_t counted_sequence)
{
	for (uint64_t total = store_totals(store).bytes; store->count;) {
		const struct segment *oldest = store->segments[0];
		const uint64_t rest = total - oldest->size;
		const bool is_needless = limit->bytes ? rest >= limit->bytes - limit->bytes / 8
						      : oldest->written_ns < limit->since_wall_ns;
		/* The last one stays, so that the store always says where it ends. */
		const bool goes = is_needless && store->count > 1;

		if (limit->bytes
			    ? total <= limit->bytes
			    : !goes && (!oldest->size ||
					oldest->began_ns >= limit->since_wall_ns - limit->ns / 4))
			return false;
		if (oldest->end_sequence > counted_sequence) {
			store->wants_new_segment |= store->count == 1;
			return true;
		}
		if (!goes) {
			const uint64_t aim = limit->bytes - limit->bytes / TRIM_PARTS;

			cut_oldest(store, limit, limit->bytes ? aim - rest : 0);
			return false;
		}
		replace_oldest(store, NULL);
		total = rest;
	}
	return false;
}
