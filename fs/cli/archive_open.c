/* `gputrace open`: it reads and aligns the archives, and gives the daemon one session's worth. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/archive/parts.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/text/units.h"
#include "lib/totals/recount.h"

struct opening {
	struct archive *archives, *current;
	size_t count;
	struct channel daemon;
	struct map seen;
	uint64_t missing;	 /* from the current one */
	struct node_list merged; /* it borrows the archives' records */
};

/* The earliest session's epoch becomes the epoch of all, so that no time is negative. */
static void choose_epoch(struct opening *opening)
{
	int64_t earliest_ns = 0;

	for (size_t i = 0; i < opening->count; i++)
		earliest_ns = MIN(earliest_ns, opening->archives[i].shift_ns);
	for (size_t i = 0; i < opening->count; i++)
		opening->archives[i].shift_ns -= earliest_ns;
	opening->merged.epoch_ns = MAX(opening->archives->nodes.epoch_ns + earliest_ns, 0);
}

/* The daemon's refusal, if it has made one, says more than a broken pipe. */
static int await_verdict(struct opening *opening, struct failure *why)
{
	struct frame frame;

	while (channel_get(&opening->daemon, &frame) > 0)
		continue;
	return channel_result(&opening->daemon, why);
}

static int send_frame(struct opening *opening, enum archive_file file, struct buffer *body,
		      struct failure *why)
{
	if (body->size > FRAME_MAX_BYTES)
		return FAIL(why, E2BIG, "the archives' totals take more than %s: open fewer",
			    exact_size(FRAME_MAX_BYTES).text);
	channel_put(&opening->daemon, file, 0, buffer_text(body), body->size);
	return channel_flush(&opening->daemon) ? await_verdict(opening, why) : 0;
}

static int send_block(void *context, const struct block_header *header, struct buffer *block,
		      uint64_t missing, struct failure *why)
{
	struct opening *opening = context;
	struct block_header shifted = *header;

	opening->missing += missing;
	shifted.shift_ns = clock_clamp(header->shift_ns + opening->current->shift_ns);
	block_header_write(block->data, &shifted);
	return send_frame(opening, ARCHIVE_BLOCKS, block, why);
}

static void describe_alignment(const struct archive *archive, const char *first, struct buffer *out)
{
	const struct quantity error = readable_duration((double)archive->error_ns);

	buffer_printf(out, "%s is aligned with %s ", archive->path, first);
	if (archive->alignment == ALIGNED_BY_MESSAGES)
		buffer_printf(out, "by matched messages, to within %s", error.text);
	else if (archive->alignment == ALIGNED_BY_ROUND_TRIPS)
		buffer_puts(out, "by a node that is in more than one archive");
	else
		buffer_puts(out,
			    "by wall clocks, as no messages that went both ways could be matched");
}

static void add_note(struct buffer *log, struct buffer *note)
{
	cli_say("%s", buffer_text(note));
	buffer_printf(log, "%s\n", buffer_text(note));
	note->size = 0;
}

static int send_log(struct opening *opening, struct failure *why)
{
	struct archive *archive = opening->current;
	SCOPED_BUFFER log = {0}, note = {0};
	char *rest;

	buffer_printf(&log, "opened %s, whose log follows\n", archive->path);
	for (const char *line = strtok_r(buffer_text(&archive->log), "\r\n", &rest);
	     line && log.size < 3 * LIMIT_LOG_BYTES; line = strtok_r(NULL, "\r\n", &rest))
		buffer_printf(&log, "| %.4000s\n", line);
	if (archive != opening->archives) {
		describe_alignment(archive, opening->archives->path, &note);
		add_note(&log, &note);
	}
	for (char *line = strtok_r(buffer_text(&archive->absences), "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		buffer_printf(&note, "in %s, %s", archive->path, line);
		add_note(&log, &note);
	}
	if (archive->damage.size) {
		buffer_printf(&note, "%s is damaged: %s", archive->path,
			      buffer_text(&archive->damage));
		add_note(&log, &note);
	}

	return send_frame(opening, ARCHIVE_LOG, &log, why);
}

/* Of a node that is in several archives, the record that reaches furthest is kept. */
static void merge_record(struct node_list *merged, const struct archive *archive,
			 struct node_record record)
{
	struct node_record *known = node_list_find(merged, record.origin);

	record.shift_ns = clock_clamp(record.shift_ns + archive->shift_ns);
	record.error_ns = clock_clamp(record.error_ns + archive->error_ns);
	record.clock.count = 0;
	record.alignment = MAX(record.alignment, archive->alignment);
	if (!known) {
		*ARRAY_PUSH(merged->records, merged->count) = record;
		return;
	}
	record.error_ns = known->error_ns = MAX(record.error_ns, known->error_ns);
	record.fetched = known->fetched = MAX(record.fetched, known->fetched);
	record.unreadable = known->unreadable += record.unreadable;
	record.alignment = known->alignment;
	if (record.sequence > known->sequence ||
	    (record.sequence == known->sequence && known->state != NODE_ARCHIVED))
		*known = record;
}

/* `holder` is the archive, or one of its parts. */
static void note_unread(struct archive *archive, const struct archive *holder)
{
	const char *host = holder->nodes.count ? holder->nodes.records->host : "?";

	if (!holder->unread_events)
		return;
	if (holder->is_unfinished)
		buffer_printf(&archive->absences,
			      "the part of node %s was cut short: its oldest %" PRIu64
			      " events are lost, and its totals are whole\n",
			      host, holder->unread_events);
	else if (holder == archive)
		archive_note_damage(archive,
				    "%" PRIu64 " events in its file `blocks` cannot be read",
				    holder->unread_events);
	else
		archive_note_damage(archive, "%" PRIu64 " events in %s/blocks cannot be read",
				    holder->unread_events, basename(holder->path));
}

static int send_archive(struct opening *opening, struct archive *archive, struct failure *why)
{
	opening->current = archive;
	opening->missing = 0;

	const int error = archive_walk(archive, &opening->seen, send_block, opening, why);

	if (error)
		return error;
	note_unread(archive, archive);
	for (size_t i = 0; i < archive->part_count; i++)
		note_unread(archive, &archive->parts[i]);
	archive->nodes.records->unreadable += opening->missing;
	opening->merged.first_sequence =
		MIN(opening->merged.first_sequence + archive->nodes.first_sequence +
			    archive->trimmed_in_parts % SEQUENCE_LIMIT,
		    SEQUENCE_LIMIT - 1);
	for (size_t i = 0; i < archive->nodes.count; i++)
		merge_record(&opening->merged, archive, archive->nodes.records[i]);
	if (opening->merged.count > LIMIT_NODES)
		return FAIL(why, E2BIG, "a session takes at most %d nodes", LIMIT_NODES);
	return send_log(opening, why);
}

static int send_all(struct opening *opening, const struct invocation *invocation,
		    struct failure *why)
{
	struct buffer nodes = {0};
	int error = client_ensure_daemon(&invocation->place, why);

	if (error)
		return error;
	opening->daemon.fd =
		client_begin(&invocation->place, WORDS("open", invocation->session), why);
	if (opening->daemon.fd < 0)
		return opening->daemon.fd;
	choose_epoch(opening);
	for (size_t i = 0; i < opening->count && !error; i++)
		error = send_archive(opening, &opening->archives[i], why);
	if (!error) {
		node_list_encode(&opening->merged, &nodes);
		error = send_frame(opening, ARCHIVE_NODES, &nodes, why);
	}
	/* Without its last frame the daemon removes the session, and that is waited for too. */
	shutdown(opening->daemon.fd, SHUT_WR);

	struct failure verdict;
	const int refusal = opening->daemon.is_done ? 0 : await_verdict(opening, &verdict);

	if (!error && refusal)
		error = FAIL(why, -refusal, "%s", verdict.text);
	close(opening->daemon.fd);
	buffer_free(&nodes);
	return error;
}

int open_archives(const struct invocation *invocation, char *const *paths, size_t count)
{
	if (!count)
		return cli_usage(invocation, "give the folder of at least one archive");

	struct opening opening = {0};
	struct failure why;
	bool is_damaged = false;
	int error = archives_add(&opening.archives, &opening.count, paths[0], &why);

	for (size_t i = 1; i < count && !error; i++)
		error = archives_add(&opening.archives, &opening.count, paths[i], &why);
	for (size_t i = 0; i < opening.count && !error; i++)
		error = recount_archive(&opening.archives[i], &why);
	if (!error)
		error = archives_align(opening.archives, opening.count, &why);
	if (!error)
		error = send_all(&opening, invocation, &why);
	for (size_t i = 0; i < opening.count; i++) {
		is_damaged |= opening.archives[i].damage.size > 0;
		archive_close(&opening.archives[i]);
	}
	free(opening.archives);
	free(opening.merged.records);
	map_free(&opening.seen);
	channel_free(&opening.daemon);
	if (error)
		return cli_fail("%s", why.text);
	return is_damaged ? cli_fail("session %s shows what is whole", invocation->session)
			  : EXIT_SUCCESS;
}

int verb_open(struct invocation *invocation)
{
	cli_option(invocation, "", NULL);
	return open_archives(invocation, invocation->argv, (size_t)invocation->argc);
}
