/*
 * Each segment has a list of pieces: runs of blocks, with the place and size of their frames.
 * With one roster a block always gives the same frames, so a piece that the disk had no room for is
 * made again when it is read, and the file never changes under a reader.
 */
#include "lib/jsonl/json_zst.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/compress.h"
#include "lib/store/segments.h"
#include "lib/store/space.h"

#define PIECE_TEXT_BYTES (2 * MIB)
/* The cache must never be what fills the disk. */
#define CACHE_HEADROOM (256 * MIB)

/* The file begins with this, since zstdcat takes a file of no frames for a broken one. */
static const uint8_t empty_frame[] = {0x28, 0xb5, 0x2f, 0xfd, 0x20, 0x00, 0x01, 0x00, 0x00};

struct piece {
	struct store_cursor from;
	int64_t last_ns; /* the writer's, at `from` */
	uint64_t end_sequence;
	uint64_t offset, size;
	bool is_cached;
	/* What its maker's roster said. They never change, and last as long as the cache. */
	struct place_answer *answers;
	size_t answer_count;
};

struct json_cache {
	pthread_mutex_t lock; /* guards the rest; held while a piece is made, so it is made once */
	struct piece *pieces;
	size_t count;
	struct piece next; /* where the next one begins */
};

struct json_zst {
	struct store_snapshot snapshot;
	struct json_writer writer;
	ZSTD_CCtx *zstd;
	struct buffer text;

	size_t segment;	      /* the reader is in this one, */
	size_t next_piece;    /* before this piece, */
	uint64_t next_offset; /* which begins at this offset after the empty frame */
	struct buffer frames; /* if loaded, of the piece that ends at next_offset */
};

struct json_cache *json_cache_new(void)
{
	struct json_cache *cache = must_calloc(1, sizeof(*cache));

	pthread_mutex_init(&cache->lock, NULL);
	return cache;
}

void json_cache_free(struct json_cache *cache)
{
	pthread_mutex_destroy(&cache->lock);
	for (size_t i = 0; i < cache->count; i++)
		free(cache->pieces[i].answers);
	free(cache->pieces);
	free(cache);
}

struct json_zst *json_zst_open(struct store *store, struct roster_source roster)
{
	struct json_zst *file = must_calloc(1, sizeof(*file));

	file->writer.roster.source = roster;
	store_snapshot(store, 0, SIZE_MAX, &file->snapshot);
	return file;
}

void json_zst_close(struct json_zst *file)
{
	store_snapshot_free(&file->snapshot);
	json_writer_free(&file->writer);
	ZSTD_freeCCtx(file->zstd);
	buffer_free(&file->text);
	buffer_free(&file->frames);
	free(file);
}

/*
 * Fills `frames` with the blocks from the piece's start up to `end_sequence`, or fewer if they
 * pass `enough` bytes of text. `after` gets where that ended.
 */
static int render(struct json_zst *file, const struct piece *piece, uint64_t end_sequence,
		  size_t enough, struct piece *after)
{
	struct store_reader reader;
	size_t text_bytes = 0;
	int result = 1;

	store_reader_open(&reader, &file->snapshot, piece->from);
	file->writer.last_ns = piece->last_ns;
	map_free(&file->writer.roster.answers);
	file->frames.size = 0;
	while (result > 0 && (json_is_mid_block(&file->writer) ||
			      (reader.cursor.sequence < end_sequence && text_bytes < enough))) {
		file->text.size = 0;
		result = json_write(&file->writer, &reader, FRAME_TEXT_BYTES, &file->text);
		if (result > 0 && file->text.size)
			compress_frame(&file->zstd, &file->text, FRAME_LEVEL, &file->frames);
		text_bytes += file->text.size;
	}
	*after = (struct piece){.from = reader.cursor,
				.last_ns = file->writer.last_ns,
				.offset = piece->offset + file->frames.size};
	store_reader_close(&reader);
	return result < 0 ? result : 0;
}

static int open_cache(const struct json_zst *file, int flags)
{
	const uint64_t name = file->snapshot.segments[file->segment].segment->first_sequence;

	return open(segment_path(file->snapshot.store, name, CACHE_SUFFIX).text, flags | O_CLOEXEC,
		    0600);
}

static bool save_frames(const struct json_zst *file, uint64_t offset)
{
	if (space_available(file->snapshot.store->path) < CACHE_HEADROOM)
		return false;

	const int fd = open_cache(file, O_WRONLY | O_CREAT);

	if (fd < 0)
		return false;

	const int error = write_all_at(fd, file->frames.data, file->frames.size, offset);

	return !close(fd) && !error;
}

static int load_frames(struct json_zst *file, const struct piece *piece)
{
	const int fd = piece->is_cached ? open_cache(file, O_RDONLY) : -1;
	struct piece after;

	if (fd >= 0) {
		file->frames.size = 0;

		const int error = read_all_at(fd, buffer_reserve(&file->frames, piece->size),
					      piece->size, piece->offset);

		close(fd);
		file->frames.size = piece->size;
		if (!error)
			return 0;
	}

	const int error = render(file, piece, piece->end_sequence, SIZE_MAX, &after);

	return error ? error : file->frames.size == piece->size ? 0 : -EIO;
}

/* Makes the segment's next piece, and leaves its frames loaded. The caller holds the lock. */
static int add_piece(struct json_zst *file, const struct snapshot_segment *part)
{
	struct json_cache *cache = part->segment->json;
	const struct map *answers = &file->writer.roster.answers;
	struct piece piece = cache->next, after;

	if (!cache->count)
		piece.from.segment = piece.from.sequence = part->segment->first_sequence;

	const int error = render(file, &piece, part->end_sequence, PIECE_TEXT_BYTES, &after);

	if (error)
		return error;
	piece.end_sequence = after.from.sequence;
	piece.size = file->frames.size;
	piece.is_cached = save_frames(file, piece.offset);
	for (size_t i = 0; i < answers->count; i++)
		*ARRAY_PUSH(piece.answers, piece.answer_count) =
			*(struct place_answer *)answers->values[i];
	*ARRAY_PUSH(cache->pieces, cache->count) = piece;
	cache->next = after;
	return 0;
}

static bool fits_roster(struct json_zst *file, const struct piece *piece)
{
	map_free(&file->writer.roster.answers);
	for (size_t i = 0; i < piece->answer_count; i++)
		if (roster_ask(&file->writer.roster, &piece->answers[i].query) !=
		    piece->answers[i].rank)
			return false;
	return true;
}

/* Finds the next piece of this segment. Returns 1, 0 if the snapshot has no more, or -errno. */
static int find_piece(struct json_zst *file, struct piece *piece)
{
	const struct snapshot_segment *part = &file->snapshot.segments[file->segment];
	struct json_cache *cache = part->segment->json;
	int result = 0;

	pthread_mutex_lock(&cache->lock);
	if (file->next_piece == cache->count && cache->next.from.sequence < part->end_sequence)
		result = add_piece(file, part);
	if (!result && file->next_piece < cache->count) {
		*piece = cache->pieces[file->next_piece];
		result = piece->from.sequence < part->end_sequence;
	}
	pthread_mutex_unlock(&cache->lock);
	if (result <= 0 || (piece->end_sequence <= part->end_sequence && fits_roster(file, piece)))
		return result;

	/* Another reader made this piece: it goes past our snapshot, or had other members known. */
	struct piece after;

	result =
		render(file, piece, MIN(piece->end_sequence, part->end_sequence), SIZE_MAX, &after);
	piece->size = file->frames.size;
	return result ? result : 1;
}

/* Steps over a piece, loading it if it holds `wanted`. Returns 1, 0 at the end, or -errno. */
static int step(struct json_zst *file, uint64_t wanted)
{
	struct piece piece = {0};
	int result = 0;

	file->frames.size = 0;
	while (file->segment < file->snapshot.count && !(result = find_piece(file, &piece))) {
		file->segment++;
		file->next_piece = 0;
	}
	if (result > 0 && !file->frames.size && wanted < file->next_offset + piece.size) {
		const int error = load_frames(file, &piece);

		result = error ? error : 1;
	}
	if (result > 0) {
		file->next_piece++;
		file->next_offset += piece.size;
	} else {
		file->frames.size = 0;
	}
	return result;
}

ssize_t json_zst_read(struct json_zst *file, void *bytes, size_t size, uint64_t offset)
{
	size_t done = 0;

	for (; done < size && offset < sizeof(empty_frame); done++)
		((uint8_t *)bytes)[done] = empty_frame[offset++];
	if (done == size)
		return (ssize_t)done;
	offset -= sizeof(empty_frame);
	if (offset < file->next_offset - file->frames.size)
		file->segment = file->next_piece = file->next_offset = file->frames.size = 0;
	while (done < size) {
		if (offset >= file->next_offset) {
			const int result = step(file, offset);

			if (result < 0 && !done)
				return result;
			if (result <= 0)
				break;
			continue;
		}

		const uint64_t left = file->next_offset - offset;
		const size_t count = left < size - done ? left : size - done;

		memcpy((char *)bytes + done, file->frames.data + file->frames.size - left, count);
		done += count;
		offset += count;
	}
	return (ssize_t)done;
}

int json_zst_size(struct json_zst *file, int64_t patience_ns, uint64_t *size)
{
	const int64_t start = monotonic_ns();
	int result;

	do
		result = step(file, UINT64_MAX);
	while (result > 0 && monotonic_ns() - start < patience_ns);
	*size = sizeof(empty_frame) + file->next_offset;
	return result > 0 ? -EAGAIN : result;
}
