#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/segments.h"

#define SEQUENCE_DIGITS 16
#define GAP_REPORTS_MAX 1024 /* lines in the log; the count goes on */

struct segment_path segment_path(const struct store *store, uint64_t first_sequence,
				 const char *suffix)
{
	struct segment_path path;

	snprintf(path.text, sizeof(path.text), "%s/%016" PRIx64 "%s", store->path, first_sequence,
		 suffix);
	return path;
}

struct segment *segment_new(uint64_t first_sequence)
{
	struct segment *segment = must_calloc(1, sizeof(*segment));

	segment->first_sequence = segment->end_sequence = first_sequence;
	segment->references = 1;
	segment->json = json_cache_new();
	return segment;
}

void segment_release(struct store *store, struct segment *segment)
{
	pthread_mutex_lock(&store->lock);
	const bool was_last = --segment->references == 0;
	pthread_mutex_unlock(&store->lock);

	if (!was_last)
		return;
	if (segment->is_trimmed)
		unlink(segment_path(store, segment->first_sequence, TRIMMED_SUFFIX).text);
	unlink(segment_path(store, segment->first_sequence, CACHE_SUFFIX).text);
	json_cache_free(segment->json);
	free(segment->runs);
	free(segment);
}

static void load_segment(struct store *store, const char *name)
{
	struct stat file;

	if (strspn(name, "0123456789abcdef") != SEQUENCE_DIGITS)
		return;

	const uint64_t first_sequence = strtoull(name, NULL, 16);
	const struct segment_path path =
		segment_path(store, first_sequence, name + SEQUENCE_DIGITS);

	if (!strcmp(name + SEQUENCE_DIGITS, CACHE_SUFFIX) ||
	    !strcmp(name + SEQUENCE_DIGITS, TRIMMED_SUFFIX) ||
	    !strcmp(name + SEQUENCE_DIGITS, SEGMENT_SUFFIX DRAFT_SUFFIX))
		unlink(path.text);
	if (strcmp(name + SEQUENCE_DIGITS, SEGMENT_SUFFIX) != 0 || stat(path.text, &file))
		return;

	struct segment *segment = segment_new(first_sequence);

	if (store->count) {
		store->segments[store->count - 1]->end_sequence = first_sequence;
		segment->began_ns = store->segments[store->count - 1]->written_ns;
	}
	*ARRAY_PUSH(store->segments, store->count) = segment;
	segment->size = (uint64_t)file.st_size;
	segment->written_ns = file.st_mtim.tv_sec * NS_PER_S + file.st_mtim.tv_nsec;
}

/* A torn block was never acknowledged, so an agent that still runs will send its events again. */
static int cut_torn_end(struct store *store, int fd, struct segment *last, uint64_t whole_size)
{
	SCOPED char *text = must_format("the store ended in %" PRIu64
					" bytes of a torn block, which were cut off",
					last->size - whole_size);

	store->on_damage(store->context, text);
	last->size = whole_size;
	return ftruncate(fd, (off_t)whole_size) ? -errno : 0;
}

static int find_end(struct store *store, const struct store_cursor *known_end)
{
	struct segment *last = store->segments[store->count - 1];
	const int fd = open(segment_path(store, last->first_sequence, SEGMENT_SUFFIX).text,
			    O_RDWR | O_CLOEXEC);
	uint64_t end = 0;
	struct block_header header;
	int found;

	if (fd < 0)
		return -errno;
	if (known_end->segment == last->first_sequence && known_end->offset <= last->size)
		end = known_end->offset;
	for (uint64_t at = end; (found = segment_find_block(fd, last->size, &at, &header)) > 0;) {
		at += BLOCK_HEADER_BYTES + header.payload_size;
		if (at > last->size)
			break;
		end = at;
		if (header.sequence + header.event_count > last->end_sequence)
			last->end_sequence = header.sequence + header.event_count;
	}
	if (found >= 0 && end < last->size)
		found = cut_torn_end(store, fd, last, end);
	/* After a power cut the checkpoint can be ahead of the blocks: readers see that gap. */
	if (known_end->sequence > last->end_sequence)
		last->end_sequence = known_end->sequence;
	store->end_sequence = last->end_sequence;
	close(fd);
	return found < 0 ? found : 0;
}

int store_open(struct store **opened, const char *path, const struct store_cursor *known_end,
	       store_damage_fn *on_damage, void *context, struct failure *why)
{
	struct store *store = must_calloc(1, sizeof(*store));
	struct listing listing;
	int error = list_folder(AT_FDCWD, path, &listing);

	store->path = must_strdup(path);
	store->on_damage = on_damage;
	store->context = context;
	store->append_fd = -1;
	store->wants_new_segment = true;
	store->end_sequence = known_end->sequence;
	pthread_mutex_init(&store->lock, NULL);
	for (size_t i = 0; i < listing.count; i++)
		load_segment(store, listing.names[i]);
	listing_free(&listing);
	if (store->count)
		error = find_end(store, known_end);
	if (!error) {
		*opened = store;
		return 0;
	}
	store_close(store);
	if (error == -EPROTONOSUPPORT)
		return FAIL(why, -error, "a newer gputrace wrote the blocks in %s", path);
	return FAIL(why, -error, "cannot read %s: %s", path, strerror(-error));
}

void store_close(struct store *store)
{
	if (store->append_fd >= 0)
		close(store->append_fd);
	for (size_t i = 0; i < store->count; i++)
		segment_release(store, store->segments[i]);
	pthread_mutex_destroy(&store->lock);
	free(store->segments);
	map_free(&store->gaps);
	free(store->path);
	free(store);
}

int store_sync(struct store *store)
{
	struct store_snapshot all;
	int error = 0;

	store_snapshot(store, 0, SIZE_MAX, &all);
	for (size_t i = 0; i < all.count; i++) {
		const uint64_t name = all.segments[i].segment->first_sequence;
		const int fd =
			open(segment_path(store, name, SEGMENT_SUFFIX).text, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || fdatasync(fd))
			error = -errno;
		if (fd >= 0)
			close(fd);
	}
	store_snapshot_free(&all);
	return error;
}

struct store_totals store_totals(struct store *store)
{
	struct store_totals totals = {0};

	pthread_mutex_lock(&store->lock);
	totals.first_sequence = totals.end.segment = totals.end.sequence = store->end_sequence;
	totals.damaged_events = store->damaged_events;
	totals.newer_events = store->newer_events;
	for (size_t i = 0; i < store->count; i++)
		totals.bytes += store->segments[i]->size;
	if (store->count) {
		totals.first_sequence = store->segments[0]->first_sequence;
		totals.end.segment = store->segments[store->count - 1]->first_sequence;
		totals.end.offset = store->segments[store->count - 1]->size;
	}
	pthread_mutex_unlock(&store->lock);
	return totals;
}

void store_snapshot(struct store *store, uint64_t from_sequence, size_t most,
		    struct store_snapshot *snapshot)
{
	*snapshot = (struct store_snapshot){.store = store};
	pthread_mutex_lock(&store->lock);
	for (size_t i = 0; i < store->count && snapshot->count < most; i++) {
		struct segment *segment = store->segments[i];

		if (segment->end_sequence <= from_sequence)
			continue;
		segment->references++;
		*ARRAY_PUSH(snapshot->segments, snapshot->count) =
			(struct snapshot_segment){segment, segment->size, segment->end_sequence};
	}
	pthread_mutex_unlock(&store->lock);
}

void store_snapshot_free(struct store_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++)
		segment_release(snapshot->store, snapshot->segments[i].segment);
	free(snapshot->segments);
	*snapshot = (struct store_snapshot){0};
}

struct store_cursor store_snapshot_start(const struct store_snapshot *snapshot)
{
	const uint64_t first = snapshot->count ? snapshot->segments[0].segment->first_sequence : 0;

	return (struct store_cursor){.segment = first, .sequence = first};
}

void store_report_gap(struct store *store, enum store_item item, uint64_t end_sequence,
		      uint64_t count)
{
	const uint64_t key[] = {item, end_sequence};
	uint64_t *total = item == STORE_NEWER ? &store->newer_events : &store->damaged_events;

	pthread_mutex_lock(&store->lock);
	const bool is_new = !map_find(&store->gaps, key, sizeof(key));
	/* A newer node makes a gap of each of its blocks, and one line says as much as many. */
	const bool is_told =
		is_new && (item == STORE_NEWER ? !*total : store->gaps.count < GAP_REPORTS_MAX);

	if (is_new) {
		map_add(&store->gaps, key, sizeof(key), 1);
		*total += count;
	}
	pthread_mutex_unlock(&store->lock);
	if (!is_told)
		return;

	char *text = item == STORE_NEWER
			     ? must_strdup("a newer gputrace recorded some events, which are kept; "
					   "`status` counts them, and an upgrade shows them whole")
			     : must_format("the store is damaged: %" PRIu64
					   " events after the first %" PRIu64 " cannot be read",
					   count, end_sequence - count);

	store->on_damage(store->context, text);
	free(text);
}
