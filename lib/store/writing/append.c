/* Adding blocks. Only the appending thread changes the list, so it reads that without the lock. */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/segments.h"
#include "lib/store/space.h"
#include "lib/store/times/runs.h"

#define RESERVE_STEP_BYTES (32 * KIB)

static struct segment *last_segment(const struct store *store)
{
	return store->count ? store->segments[store->count - 1] : NULL;
}

static int open_segment(const struct store *store, uint64_t first_sequence, int flags)
{
	const int fd = open(segment_path(store, first_sequence, SEGMENT_SUFFIX).text,
			    O_WRONLY | O_CLOEXEC | flags, 0600);

	return fd < 0 ? -errno : fd;
}

/* Where a filesystem cannot set space aside, an append may yet fail. */
static int set_aside(const struct store *store, int fd, uint64_t from, uint64_t to)
{
	if (to <= from)
		return 0;
	if (space_available(store->path) < to - from)
		return -ENOSPC;
	return fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)from, (off_t)(to - from)) &&
			       (errno == ENOSPC || errno == EDQUOT)
		       ? -errno
		       : 0;
}

void store_end_segment(struct store *store)
{
	store->wants_new_segment = true;
}

void store_finish(struct store *store)
{
	const struct segment *last = last_segment(store);
	struct stat file;

	if (store->append_fd < 0 && last)
		store->append_fd = open_segment(store, last->first_sequence, 0);
	/* The file's time is that of its last block, for `keep`. */
	if (last && !fstat(store->append_fd, &file) &&
	    (uint64_t)file.st_blocks * DEV_BSIZE > last->size + RESERVE_STEP_BYTES / 4 &&
	    !ftruncate(store->append_fd, (off_t)last->size))
		futimens(store->append_fd, (struct timespec[]){file.st_atim, file.st_mtim});
	if (store->append_fd >= 0)
		close(store->append_fd);
	store->append_fd = -1;
	store->reserved_end = 0;
	store->wants_new_segment = true;
}

/* The last one keeps its reserve until the new one has its own. */
static int begin_segment(struct store *store, uint64_t reserve)
{
	const struct segment *last = last_segment(store);
	const bool is_there = last && last->first_sequence == store->end_sequence;
	const int fd = open_segment(store, store->end_sequence, O_CREAT);
	const int error = fd < 0 ? fd : is_there ? 0 : set_aside(store, fd, 0, reserve);

	if (error && fd >= 0) {
		close(fd);
		unlink(segment_path(store, store->end_sequence, SEGMENT_SUFFIX).text);
	}
	if (error)
		return error;
	if (!is_there) {
		store_finish(store);
		pthread_mutex_lock(&store->lock);
		*ARRAY_PUSH(store->segments, store->count) = segment_new(store->end_sequence);
		pthread_mutex_unlock(&store->lock);
		store->reserved_end = reserve;
	} else if (store->append_fd >= 0) {
		close(store->append_fd);
	}
	store->append_fd = fd;
	store->wants_new_segment = false;
	return 0;
}

static bool is_deleted(int fd)
{
	struct stat file;

	return !fstat(fd, &file) && !file.st_nlink;
}

static int open_last_segment(struct store *store, uint64_t reserve)
{
	const struct segment *last = last_segment(store);

	if (store->append_fd >= 0 && is_deleted(store->append_fd))
		store_finish(store);
	if (last && !store->wants_new_segment && last->size < SEGMENT_BYTES)
		return 0;

	const int error =
		last && !space_available(store->path) ? -ENOSPC : begin_segment(store, reserve);

	if (!error || !last)
		return error;
	/* The disk has no room for a new one, but some may be set aside in the last. */
	if (store->append_fd < 0)
		store->append_fd = open_segment(store, last->first_sequence, 0);
	return store->append_fd < 0 ? error : 0;
}

int store_reserve(struct store *store, uint64_t bytes)
{
	store->reserve = roundup(bytes, RESERVE_STEP_BYTES);

	int error = open_last_segment(store, store->reserve);

	if (error)
		return error;

	const uint64_t size = last_segment(store)->size;
	const uint64_t end = roundup(size + bytes, RESERVE_STEP_BYTES);

	error = set_aside(store, store->append_fd, MAX(store->reserved_end, size), end);
	if (!error)
		store->reserved_end = MAX(store->reserved_end, end);
	return error;
}

int store_append(struct store *store, struct buffer *block)
{
	struct block_header header;
	int error =
		block_header_read(block->data, &header) ?: open_last_segment(store, store->reserve);

	if (error)
		return error;

	struct segment *last = last_segment(store);

	header.sequence = store->end_sequence;
	block_header_write(block->data, &header);
	error = write_all_at(store->append_fd, block->data, block->size, last->size);
	if (error) {
		/* If the part that was written stays, the next block overwrites it. */
		(void)!ftruncate(store->append_fd, (off_t)last->size);
		store->reserved_end = 0;
		return error;
	}
	pthread_mutex_lock(&store->lock);
	runs_extend(
		last,
		span_of((struct store_cursor){last->first_sequence, last->size, header.sequence},
			&header),
		false);
	last->written_ns = clock_ns(CLOCK_REALTIME);
	last->began_ns = last->size ? last->began_ns : last->written_ns;
	last->size += block->size;
	last->end_sequence = store->end_sequence += header.event_count;
	pthread_mutex_unlock(&store->lock);
	if (block_is_newer(&header))
		store_report_gap(store, STORE_NEWER, store->end_sequence, header.event_count);
	return 0;
}
