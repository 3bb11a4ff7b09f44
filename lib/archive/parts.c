#include "lib/archive/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/io.h"

static int64_t latest_measurement(const struct node_record *record)
{
	return record->clock.count ? record->clock.samples[record->clock.count - 1].at_ns
				   : INT64_MIN;
}

/* `news` is the node's record in a part. Only the head's part has measured clocks. */
static void update_record(struct node_record *record, struct node_record *news, bool is_own)
{
	if (latest_measurement(news) > latest_measurement(record)) {
		const struct clock_track older = record->clock;

		record->clock = news->clock;
		news->clock = older;
		record->shift_ns = news->shift_ns;
		record->error_ns = MAX(record->error_ns, news->error_ns);
	}
	record->fetched = MAX(record->fetched, news->fetched);
	if (news->alerts.size > record->alerts.size)
		buffer_swap(&record->alerts, &news->alerts);
	if (news->sequence < record->sequence || (news->sequence == record->sequence && !is_own))
		return;
	record->sequence = news->sequence;
	record->state = news->state;
	record->session_state = news->session_state;
	record->apis_seen = news->apis_seen;
	record->is_full = news->is_full;
	record->untold_loss = news->untold_loss;
	buffer_swap(&record->summary, &news->summary);
	buffer_swap(&record->rules, &news->rules);
	/* A daemon that was started again has forgotten it. */
	if (record->scene_has_stacks && !news->holds_scene)
		return;
	record->holds_scene = news->holds_scene;
	record->scene_has_stacks = news->scene_has_stacks;
	buffer_swap(&record->live, &news->live);
	buffer_swap(&record->stacks, &news->stacks);
}

static void fold(struct archive *whole, struct archive *part)
{
	struct node_list *nodes = &part->nodes;
	const bool is_heads = nodes->records->origin == whole->nodes.records->origin;

	for (size_t i = 0; i < (is_heads ? nodes->count : 1); i++) {
		struct node_record *record =
			node_list_find(&whole->nodes, nodes->records[i].origin);

		if (record)
			update_record(record, &nodes->records[i], i == 0);
	}
	if (is_heads && part->log.size > whole->log.size)
		buffer_swap(&whole->log, &part->log);
	whole->trimmed_in_parts += nodes->first_sequence;
	if (part->damage.size)
		archive_note_damage(whole, "in %s, %s", basename(part->path),
				    buffer_text(&part->damage));
	*ARRAY_PUSH(whole->parts, whole->part_count) = *part;
}

static bool is_known(const struct archive *whole, const struct archive *part)
{
	return part->nodes.count && node_list_find(&whole->nodes, part->nodes.records->origin);
}

static void add_other_logs(struct archive *whole)
{
	for (struct archive *part = whole->parts; part < whole->parts + whole->part_count; part++) {
		char *rest;

		if (part->nodes.records->origin == whole->nodes.records->origin)
			continue;
		for (const char *line = strtok_r(buffer_text(&part->log), "\n", &rest);
		     line && whole->log.size < 2 * LIMIT_LOG_BYTES;
		     line = strtok_r(NULL, "\n", &rest))
			buffer_printf(&whole->log, "%s: %s\n", part->nodes.records->host, line);
	}
}

static bool has_part(const struct archive *whole, const struct node_record *record)
{
	for (size_t i = 0; i < whole->part_count; i++)
		if (whole->parts[i].nodes.records->origin == record->origin)
			return true;
	return false;
}

static void settle(struct archive *whole)
{
	struct node_record *const first = whole->nodes.records;

	for (struct node_record *record = first; record < first + whole->nodes.count; record++) {
		/* The scene has every node's processes. */
		if (first->holds_scene && record != first)
			record->live.size = 0;
		if (first->scene_has_stacks && record != first)
			record->stacks.size = 0;
		if (record->fetched >= record->sequence || !whole->is_in_parts)
			continue;
		const uint64_t absent = record->sequence - record->fetched;

		if (has_part(whole, record)) {
			buffer_printf(&whole->absences,
				      "the part of node %s was saved before its last %" PRIu64
				      " events, which are lost\n",
				      record->host, absent);
		} else {
			buffer_printf(
				&whole->absences,
				"the part of node %s is missing: its totals are those that it "
				"last reported, and at least %" PRIu64 " of its events are lost\n",
				record->host, absent);
			record->state = NODE_STALE;
		}
		whole->absent_events = MIN(whole->absent_events + absent, SEQUENCE_LIMIT - 1);
		record->fetched = record->sequence;
	}
	add_other_logs(whole);
}

static bool has_record(const struct archive *archives, size_t count, const char *host)
{
	const size_t length = strlen(host);

	for (const struct archive *archive = archives; archive < archives + count; archive++)
		for (size_t i = 0; i < archive->nodes.count; i++) {
			const char *known = archive->nodes.records[i].host;

			if (!strncmp(known, host, length) &&
			    (!known[length] || known[length] == '.'))
				return true;
		}
	return false;
}

/* What is in a folder, opened. */
struct contents {
	struct archive *archives;
	size_t count;
	struct listing names; /* of which those of the parts that are there are emptied */
};

static int open_parts(struct contents *contents, const char *path, struct failure *why)
{
	for (size_t i = 0; i < contents->names.count; i++) {
		char *name = contents->names.names[i];
		SCOPED char *folder = must_format("%s/%s", path, name);
		struct failure reason;
		struct archive part;

		if (strncmp(name, PART_PREFIX, strlen(PART_PREFIX)) != 0) {
			*name = '\0';
			continue;
		}

		int error = archive_open(&part, folder, &reason);

		/* Its writer was ended between its first two files. */
		if (!error && part.is_unfinished && !part.nodes.count)
			error = -EINVAL;
		if (error) {
			archive_close(&part);
		} else {
			*ARRAY_PUSH(contents->archives, contents->count) = part;
			*name = '\0';
		}
		if (error && error != -EINVAL)
			return FAIL(why, -error, "%s", reason.text);
	}
	return 0;
}

/* Without the head's own files, its part serves: it alone has other nodes' records. */
static void put_head_first(struct contents *contents)
{
	for (size_t i = 1; i < contents->count; i++) {
		const struct archive other = contents->archives[i];

		if (other.nodes.count > contents->archives->nodes.count) {
			contents->archives[i] = contents->archives[0];
			contents->archives[0] = other;
		}
	}
}

static void join(struct contents *contents)
{
	struct archive *whole = contents->archives;
	size_t left = 1;

	for (size_t i = 1; i < contents->count; i++) {
		if (is_known(whole, &contents->archives[i]))
			fold(whole, &contents->archives[i]);
		else
			contents->archives[left++] = contents->archives[i];
	}
	contents->count = left;
	if (whole->nodes.count)
		settle(whole);
	for (size_t i = 0; i < contents->names.count; i++) {
		const char *name = contents->names.names[i];

		if (*name && !has_record(whole, left, name + strlen(PART_PREFIX)))
			buffer_printf(
				&whole->absences,
				"the part of node %s is missing, and nothing is known of it\n",
				name + strlen(PART_PREFIX));
	}
}

int archives_add(struct archive **archives, size_t *count, const char *given, struct failure *why)
{
	SCOPED char *inner = must_format("%s/" ARCHIVE_FOLDER, given);
	SCOPED char *manifest = must_format("%s/%s", given, archive_file_names[ARCHIVE_MANIFEST]);
	const char *path = access(manifest, F_OK) && !access(inner, F_OK) ? inner : given;
	struct contents contents = {0};
	struct archive *whole = ARRAY_PUSH(contents.archives, contents.count);
	int error = archive_open(whole, path, why);
	const bool lacks_head = error == -EINVAL;

	if (lacks_head)
		archive_close(&contents.archives[--contents.count]);
	if ((!error || lacks_head) && !list_folder(AT_FDCWD, path, &contents.names))
		error = open_parts(&contents, path, why) ?: contents.count ? 0 : error;
	if (!error && lacks_head)
		put_head_first(&contents);
	if (!error)
		join(&contents);
	for (size_t i = 0; i < contents.count; i++)
		*ARRAY_PUSH(*archives, *count) = contents.archives[i];
	free(contents.archives);
	listing_free(&contents.names);
	return error;
}
