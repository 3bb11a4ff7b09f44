#include "lib/archive/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/store/segments.h"
#include "lib/text/lines.h"
#include "lib/text/units.h"

const char *const archive_file_names[ARCHIVE_FILE_COUNT] = {"blocks", "log", NODE_LIST_FILE,
							    "manifest"};

void archive_format_manifest(struct buffer *out, const char *session, const struct node_list *nodes)
{
	buffer_printf(out, ARCHIVE_MARK " %d\nrelease " GPUTRACE_VERSION "\nsession %s\n",
		      ARCHIVE_VERSION, session);
	buffer_printf(out, "nodes %zu\nepoch %" PRId64 "\nfirst %" PRIu64 "\nend %" PRIu64 "\n",
		      nodes->count, nodes->epoch_ns, nodes->first_sequence, nodes->end_sequence);
}

void archive_note_damage(struct archive *archive, const char *format, ...)
{
	va_list arguments;

	if (archive->damage.size)
		buffer_puts(&archive->damage, "; ");
	va_start(arguments, format);
	buffer_vprintf(&archive->damage, format, arguments);
	va_end(arguments);
}

/* Returns a descriptor or -errno. A pipe or a device could keep a reader for ever. */
static int open_part(const struct archive *archive, enum archive_file file, uint64_t *size)
{
	SCOPED char *path = must_format("%s/%s", archive->path, archive_file_names[file]);
	struct stat found;
	int fd = stat(path, &found) ? -errno : S_ISREG(found.st_mode) ? 0 : -ENOENT;

	if (!fd && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		fd = -errno;
	*size = fd < 0 ? 0 : (uint64_t)found.st_size;
	return fd;
}

static int read_part(const struct archive *archive, enum archive_file file, size_t most,
		     struct buffer *out)
{
	uint64_t size;
	const int fd = open_part(archive, file, &size);

	if (fd < 0)
		return fd;

	const int error =
		size > most ? -EBADMSG : read_all_at(fd, buffer_reserve(out, size), size, 0);

	out->size += error ? 0 : size;
	close(fd);
	return error;
}

static void note_unreadable(struct archive *archive, enum archive_file file, int error)
{
	archive_note_damage(archive, "its file `%s` %s%s", archive_file_names[file],
			    error == -ENOENT	? "is missing"
			    : error == -EBADMSG ? "is corrupt"
						: "cannot be read: ",
			    error == -ENOENT || error == -EBADMSG ? "" : strerror(-error));
}

static int refuse_newer(const struct archive *archive, struct failure *why)
{
	return FAIL(why, EPROTONOSUPPORT,
		    "%s holds data from a newer gputrace than this " GPUTRACE_VERSION
		    ", which reads format %d: upgrade to open it",
		    archive->path, ARCHIVE_VERSION);
}

static void take_value(const char *line, const char *key, uint64_t *value)
{
	if (!strncasecmp(line, key, strlen(key)) && line[strlen(key)] == ' ')
		*value = strtoull(line + strlen(key), NULL, 10) % (INT64_MAX / 2);
}

/* Its numbers have no checksum, so they serve only where `nodes` is lost. */
static int read_manifest(struct archive *archive, struct node_list *fallback)
{
	SCOPED_BUFFER text = {0};
	struct lines lines = {0};
	struct failure why;
	uint64_t version = 0, epoch = 0, in_parts = 0, unfinished = 0;
	const int error = read_part(archive, ARCHIVE_MANIFEST, MIB, &text);

	if (!error && !lines_open(&lines, buffer_text(&text), text.size, &why)) {
		for (const char *line; (line = lines_next(&lines));) {
			take_value(line, ARCHIVE_MARK, &version);
			take_value(line, "epoch", &epoch);
			take_value(line, MANIFEST_IN_PARTS, &in_parts);
			take_value(line, MANIFEST_UNFINISHED, &unfinished);
			take_value(line, "first", &fallback->first_sequence);
			take_value(line, "end", &fallback->end_sequence);
		}
	}
	fallback->epoch_ns = (int64_t)epoch;
	archive->is_in_parts = in_parts;
	archive->is_unfinished = unfinished;
	lines_close(&lines);
	return error			   ? error
	       : !version		   ? -EBADMSG
	       : version > ARCHIVE_VERSION ? -EPROTONOSUPPORT
					   : 0;
}

static int read_nodes(struct archive *archive)
{
	SCOPED_BUFFER bytes = {0};
	int error = read_part(archive, ARCHIVE_NODES, LIMIT_NODE_BYTES, &bytes);

	if (!error)
		error = node_list_decode(bytes.data, bytes.size, &archive->nodes);
	if (!error && !archive->nodes.count)
		error = -EBADMSG;
	if (error)
		node_list_free(&archive->nodes);
	archive->nodes.packed_bytes = bytes.size;
	return error;
}

int archive_refuse_excess(const char *archive, enum archive_file file, uint64_t packed_bytes,
			  struct failure *why)
{
	return FAIL(
		why, E2BIG,
		"%s asks for too much memory: its file `%s` has %s, and may unpack to %s and %d "
		"times that",
		archive, archive_file_names[file], readable_size((double)packed_bytes).text,
		readable_size(LIMIT_UNPACKED_FLOOR).text, LIMIT_UNPACKED_FACTOR);
}

/* By their headers alone, which takes no time to speak of. */
static int weigh_blocks(struct archive *archive, struct failure *why)
{
	const int fd = open_part(archive, ARCHIVE_BLOCKS, &archive->blocks_bytes);
	const uint64_t size = archive->blocks_bytes;
	struct block_header header;
	uint64_t unpacked = 0;

	for (uint64_t at = 0; fd >= 0 && segment_find_block(fd, size, &at, &header) > 0;
	     at += BLOCK_HEADER_BYTES + header.payload_size)
		unpacked += header.raw_size;
	if (fd >= 0)
		close(fd);
	return unpacked > LIMIT_UNPACKED(size)
		       ? archive_refuse_excess(archive->path, ARCHIVE_BLOCKS, size, why)
		       : 0;
}

int archive_open(struct archive *archive, const char *path, struct failure *why)
{
	struct node_list fallback = {0};

	*archive = (struct archive){.path = must_strdup(path)};
	if (access(path, F_OK))
		return FAIL(why, errno, "cannot open %s: %s", path, strerror(errno));

	const int manifest_error = read_manifest(archive, &fallback);
	const int nodes_error = read_nodes(archive);

	if (manifest_error == -EPROTONOSUPPORT || nodes_error == -EPROTONOSUPPORT)
		return refuse_newer(archive, why);
	if (nodes_error == -E2BIG)
		return archive_refuse_excess(path, ARCHIVE_NODES, archive->nodes.packed_bytes, why);
	if (manifest_error == -EACCES)
		return FAIL(why, EACCES, "cannot read %s: %s", path, strerror(EACCES));
	if (manifest_error && nodes_error)
		return FAIL(why, EINVAL,
			    "%s is not an archive: give a folder that `gputrace save` wrote", path);
	if (manifest_error)
		note_unreadable(archive, ARCHIVE_MANIFEST, manifest_error);

	const int log_error = read_part(archive, ARCHIVE_LOG, 2 * LIMIT_LOG_BYTES, &archive->log);

	if (log_error)
		note_unreadable(archive, ARCHIVE_LOG, log_error);
	if (nodes_error) {
		note_unreadable(archive, ARCHIVE_NODES, nodes_error);
		archive->nodes = fallback;
	}
	return weigh_blocks(archive, why);
}

static void close_files(struct archive *archive)
{
	free(archive->path);
	node_list_free(&archive->nodes);
	buffer_free(&archive->log);
	buffer_free(&archive->damage);
	buffer_free(&archive->absences);
}

void archive_close(struct archive *archive)
{
	for (size_t i = 0; i < archive->part_count; i++)
		close_files(&archive->parts[i]);
	free(archive->parts);
	close_files(archive);
}

struct walk {
	int fd;
	uint64_t size, offset, sequence;
	uint64_t unpacked;
	uint64_t wasted; /* bytes read for blocks that were not whole */
	uint64_t missing;
	int64_t last_ns;
	struct block_header header;
	struct buffer block;
};

/* Returns 1 with the next whole block, 0, or -errno. */
static int find_whole_block(struct walk *walk)
{
	struct block_header *header = &walk->header;
	int found;

	while ((found = segment_find_block(walk->fd, walk->size, &walk->offset, header)) > 0) {
		const size_t size = BLOCK_HEADER_BYTES + header->payload_size;

		if (block_is_newer(header))
			return -EPROTONOSUPPORT;
		walk->block.size = 0;

		char *block = buffer_reserve(&walk->block, size);
		const int error = read_all_at(walk->fd, block, size, walk->offset);

		if (error && error != -ENODATA)
			return error;
		if (!error && header->sequence >= walk->sequence &&
		    block_payload_is_whole(header, block + BLOCK_HEADER_BYTES)) {
			walk->unpacked += header->raw_size;
			if (walk->unpacked > LIMIT_UNPACKED(walk->size))
				return -E2BIG; /* as they lie within false ones, weigh_blocks missed
						  them */
			walk->block.size = size;
			walk->offset += size;
			return 1;
		}
		/*
		 * If bytes were cut out, the next block starts within this one. But a file of false
		 * headers would then be read over and over, so that is tried only so often.
		 */
		walk->wasted += size;
		walk->offset += walk->wasted < 4 * walk->size + BLOCK_MAX_BYTES ? 1 : size;
	}
	return found;
}

static int visit_gap(struct walk *walk, uint64_t end_sequence, archive_visit_fn *visit,
		     void *context, struct failure *why)
{
	if (end_sequence <= walk->sequence)
		return 0;

	const uint64_t missing = end_sequence - walk->sequence;
	SCOPED_BUFFER block = {0};
	struct block_header header;

	walk->missing += missing;
	store_gap_block(STORE_DAMAGED, missing, walk->last_ns, random_id(), end_sequence, &block);
	block_header_read(block.data, &header);

	return visit(context, &header, &block, missing, why);
}

static bool is_new(struct map *seen, const struct block_header *header)
{
	const uint64_t key[] = {header->origin, header->origin_sequence, header->event_count};
	const size_t before = seen->count;

	map_get(seen, key, sizeof(key), 1);
	return seen->count > before;
}

/* A part's blocks are in its node's own time. `node` is the head's record of it, or NULL. */
static void shift_by_clock(struct walk *walk, struct node_record *node)
{
	struct block_header *header = &walk->header;

	if (!node || !node->clock.count || header->origin != node->origin)
		return;

	const struct clock_estimate clock =
		clock_track_estimate(&node->clock, header->first_ns, header->last_ns);

	header->shift_ns = clock.shift_ns;
	block_header_write(walk->block.data, header);
	node->error_ns = MAX(node->error_ns, clock.error_ns);
}

static int walk_blocks(struct archive *archive, struct node_record *node, struct map *seen,
		       archive_visit_fn *visit, void *context, struct failure *why)
{
	struct walk walk = {.sequence = archive->nodes.first_sequence};
	int error = 0, found = 0;

	walk.fd = open_part(archive, ARCHIVE_BLOCKS, &walk.size);
	while (!error && (found = find_whole_block(&walk)) > 0) {
		shift_by_clock(&walk, node);
		/* What was never written ends where the rest begins. */
		if (archive->is_unfinished && walk.sequence == archive->nodes.first_sequence)
			walk.last_ns = clock_clamp(walk.header.first_ns + walk.header.shift_ns);
		error = visit_gap(&walk, walk.header.sequence, visit, context, why);
		walk.sequence = walk.header.sequence + walk.header.event_count;
		walk.last_ns = clock_clamp(walk.header.last_ns + walk.header.shift_ns);
		if (!error && (!seen || is_new(seen, &walk.header)))
			error = visit(context, &walk.header, &walk.block, 0, why);
	}
	if (walk.fd < 0 && walk.fd != -ENOENT)
		found = walk.fd;
	if (found == -EPROTONOSUPPORT)
		error = refuse_newer(archive, why);
	else if (found == -E2BIG)
		error = archive_refuse_excess(archive->path, ARCHIVE_BLOCKS, walk.size, why);
	else if (found < 0)
		error = FAIL(why, -found, "cannot read %s/%s: %s", archive->path,
			     archive_file_names[ARCHIVE_BLOCKS], strerror(-found));
	if (!error)
		error = visit_gap(&walk, archive->nodes.end_sequence, visit, context, why);
	if (walk.fd >= 0)
		close(walk.fd);
	buffer_free(&walk.block);
	archive->unread_events = walk.missing;
	return error;
}

int archive_walk(struct archive *archive, struct map *seen, archive_visit_fn *visit, void *context,
		 struct failure *why)
{
	int error = walk_blocks(archive, NULL, seen, visit, context, why);

	for (size_t i = 0; i < archive->part_count && !error; i++) {
		struct archive *part = &archive->parts[i];

		error = walk_blocks(part,
				    node_list_find(&archive->nodes, part->nodes.records->origin),
				    seen, visit, context, why);
	}
	return error ?: visit_gap(&(struct walk){0}, archive->absent_events, visit, context, why);
}
