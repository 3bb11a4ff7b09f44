#include <endian.h>
#include <errno.h>
#include <string.h>

#include "lib/abi/hash.h"
#include "lib/store/block.h"

/* The header is little-endian 64-bit words. The last is the checksum of the others. */
#define WORDS (BLOCK_HEADER_BYTES / 8)
#define MAGIC_WORD UINT64_C(0x4b425447)

static uint64_t pair(uint64_t low, uint64_t high)
{
	return low | high << 32;
}

static uint64_t checksum(const void *bytes)
{
	return hash_bytes(bytes, BLOCK_HEADER_BYTES - 8, 0);
}

void block_header_write(void *bytes, const struct block_header *header)
{
	uint64_t words[WORDS] = {
		pair(MAGIC_WORD, header->version),
		pair(header->payload_size, header->raw_size),
		pair(header->event_count, header->flags),
		header->sequence,
		header->origin,
		header->origin_sequence,
		(uint64_t)header->first_ns,
		(uint64_t)header->last_ns,
		(uint64_t)header->shift_ns,
		header->payload_checksum,
	};

	for (size_t i = 0; i < WORDS; i++)
		words[i] = htole64(words[i]);
	words[WORDS - 1] = htole64(checksum(words));
	memcpy(bytes, words, sizeof(words));
}

static bool is_time(int64_t ns)
{
	return ns > -EVENT_TIME_LIMIT && ns < EVENT_TIME_LIMIT;
}

int block_header_read(const void *bytes, struct block_header *header)
{
	uint64_t words[WORDS];

	memcpy(words, bytes, sizeof(words));
	for (size_t i = 0; i < WORDS; i++)
		words[i] = le64toh(words[i]);
	if ((uint32_t)words[0] != MAGIC_WORD || words[WORDS - 1] != checksum(bytes))
		return -EBADMSG;
	*header = (struct block_header){
		.version = (uint32_t)(words[0] >> 32),
		.payload_size = (uint32_t)words[1],
		.raw_size = (uint32_t)(words[1] >> 32),
		.event_count = (uint32_t)words[2],
		.flags = (uint32_t)(words[2] >> 32),
		.sequence = words[3],
		.origin = words[4],
		.origin_sequence = words[5],
		.first_ns = (int64_t)words[6],
		.last_ns = (int64_t)words[7],
		.shift_ns = (int64_t)words[8],
		.payload_checksum = words[9],
	};

	const bool is_sane = header->version > 0 && header->payload_size <= BLOCK_MAX_BYTES &&
			     header->raw_size <= BLOCK_MAX_BYTES && header->event_count > 0 &&
			     header->event_count <= header->raw_size &&
			     header->sequence < INT64_MAX / 2 &&
			     header->origin_sequence < INT64_MAX / 2 && is_time(header->first_ns) &&
			     is_time(header->last_ns) && is_time(header->shift_ns);

	return is_sane ? 0 : block_is_newer(header) ? -EPROTONOSUPPORT : -EBADMSG;
}

bool block_payload_is_whole(const struct block_header *header, const void *payload)
{
	return hash_bytes(payload, header->payload_size, 0) == header->payload_checksum;
}

int block_take(struct reader *in, struct block_header *header, struct buffer *block)
{
	const int error =
		reader_left(in) < BLOCK_HEADER_BYTES ? -EBADMSG : block_header_read(in->at, header);

	if (error)
		return error;
	if (reader_left(in) - BLOCK_HEADER_BYTES < header->payload_size ||
	    !block_payload_is_whole(header, in->at + BLOCK_HEADER_BYTES))
		return -EBADMSG;
	block->size = 0;
	buffer_append(block, in->at, BLOCK_HEADER_BYTES + header->payload_size);
	in->at += block->size;
	return 0;
}

void block_position_write(struct buffer *out, uint64_t process_key,
			  const struct stream_position *position)
{
	put_number(out, process_key);
	put_number(out, position->stream);
	put_number(out, position->generation);
	put_number(out, position->words);
	put_number(out, position->lost);
}

struct block_position block_position_read(struct reader *in)
{
	struct block_position entry;

	entry.process_key = get_number(in);
	entry.position.stream = (uint32_t)get_below(in, PROCESS_STREAM + 1);
	entry.position.generation = (uint32_t)get_number(in);
	entry.position.words = get_number(in);
	entry.position.lost = get_number(in);
	return entry;
}
