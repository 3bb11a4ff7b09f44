#include "fs/cli/batch/saving.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/client/channel.h"

struct saving {
	const struct invocation *invocation;
	enum save_scope scope;
	const char *folder;
	struct failure *why;
	void (*pulse)(void);
	int blocks;
	bool has_blocks;
	struct node_list nodes;
};

int cannot_write(const char *folder, int error, struct failure *why)
{
	return error ? FAIL(why, -error, "cannot write to %s: %s", folder, strerror(-error)) : 0;
}

int flush_file(int fd)
{
	return fsync(fd) && errno != EINVAL ? -errno : 0;
}

char *archive_folder(const char *results)
{
	return must_format("%s/" ARCHIVE_FOLDER, results);
}

char *part_folder(const char *results, const char *host)
{
	return must_format("%s/" ARCHIVE_FOLDER "/" PART_PREFIX "%s", results, host);
}

int put_file(const char *folder, const char *name, const struct buffer *content,
	     struct failure *why)
{
	SCOPED char *path = must_format("%s/%s", folder, name);
	SCOPED char *draft = must_format("%s" DRAFT_SUFFIX, path);
	const int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	int error = fd < 0 ? -errno : write_all(fd, content->data, content->size) ?: flush_file(fd);

	if (fd >= 0)
		close(fd);
	if (!error && rename(draft, path))
		error = -errno;
	if (error)
		unlink(draft);
	return cannot_write(folder, error, why);
}

int put_text(const struct invocation *invocation, const char *file, const char *results,
	     struct failure *why)
{
	SCOPED char *name = must_format("%s.txt", file);
	SCOPED_BUFFER text = {0};
	const int error = cli_ask(invocation, "cat", file, &text, why);

	return error || !text.size ? error : put_file(results, name, &text, why);
}

static bool belongs_to_archive(const char *name)
{
	for (enum archive_file file = 0; file < ARCHIVE_FILE_COUNT; file++) {
		const size_t length = strlen(archive_file_names[file]);

		if (!strncmp(name, archive_file_names[file], length) &&
		    (!name[length] || !strcmp(name + length, DRAFT_SUFFIX)))
			return true;
	}
	return !strncmp(name, PART_PREFIX, strlen(PART_PREFIX));
}

static int list_earlier(const char *folder, struct listing *listing, struct failure *why)
{
	int error = cannot_write(
		folder, make_folders(folder, 0777) ?: list_folder(AT_FDCWD, folder, listing), why);

	for (size_t i = 0; i < listing->count && !error; i++)
		if (!belongs_to_archive(listing->names[i]))
			error = FAIL(why, EEXIST,
				     "%s is in the way and is not an earlier archive; move it, or "
				     "choose another folder with -o",
				     folder);
	return error;
}

int check_results(const char *results, struct failure *why)
{
	SCOPED char *folder = archive_folder(results);
	struct listing listing = {0};
	const int error = list_earlier(folder, &listing, why);

	listing_free(&listing);
	return error;
}

int clear_results(const char *results, struct failure *why)
{
	static const char *const texts[] = {"why", "alerts", "postmortem"};
	SCOPED char *folder = archive_folder(results);
	struct listing listing = {0};
	int error = list_earlier(folder, &listing, why);

	for (size_t i = 0; i < listing.count && !error; i++) {
		SCOPED char *path = must_format("%s/%s", folder, listing.names[i]);

		error = cannot_write(folder, remove_tree(AT_FDCWD, path), why);
	}
	for (size_t i = 0; i < COUNT_OF(texts) && listing.count && !error; i++) {
		SCOPED char *path = must_format("%s/%s.txt", results, texts[i]);

		unlink(path);
	}
	listing_free(&listing);
	return error;
}

static int put_manifest(const struct saving *saving, bool is_finished)
{
	SCOPED_BUFFER text = {0};

	archive_format_manifest(&text, saving->invocation->session, &saving->nodes);
	buffer_puts(&text, saving->scope == SAVE_WHOLE ? "" : MANIFEST_IN_PARTS " 1\n");
	buffer_puts(&text, is_finished ? "" : MANIFEST_UNFINISHED " 1\n");
	return put_file(saving->folder, archive_file_names[ARCHIVE_MANIFEST], &text, saving->why);
}

/* A part comes from its end backwards, so one that is saved again keeps its older blocks meanwhile.
 */
static int write_blocks(struct saving *saving, struct reader in)
{
	if (saving->scope != SAVE_PART)
		return write_all(saving->blocks, in.at, reader_left(&in));

	const uint64_t offset = get_number(&in);

	if (!saving->has_blocks && ftruncate(saving->blocks, (off_t)(offset + reader_left(&in))))
		return -errno;
	saving->has_blocks = true;
	return write_all_at(saving->blocks, in.at, reader_left(&in), offset);
}

static int take_frame(void *context, const struct frame *frame)
{
	struct saving *saving = context;
	const struct buffer body = {(char *)frame->body.at, .size = reader_left(&frame->body)};

	if (saving->pulse)
		saving->pulse();
	if (frame->kind == ARCHIVE_BLOCKS)
		return cannot_write(saving->folder, write_blocks(saving, frame->body), saving->why);

	const int error = frame->kind == ARCHIVE_NODES && saving->scope == SAVE_PART
				  ? put_manifest(saving, false)
				  : 0;

	return error
		       ?: put_file(saving->folder, archive_file_names[frame->kind], &body,
				   saving->why);
}

int fetch_archive(const struct daemon_place *place, const char *const *words,
		  struct archive_sink sink, struct failure *why)
{
	struct channel daemon = {.fd = client_begin(place, words, why)};
	struct frame frame;
	int error = 0;

	if (daemon.fd < 0)
		return daemon.fd;
	while (!error && channel_get(&daemon, &frame) > 0) {
		if (frame.kind > ARCHIVE_NODES ||
		    (frame.kind == ARCHIVE_NODES &&
		     node_list_decode(frame.body.at, reader_left(&frame.body), sink.nodes)))
			error = FAIL(why, EPROTO, "the daemon is of another version: restart it");
		error = error ?: sink.take(sink.context, &frame);
	}
	error = error ?: channel_result(&daemon, why);
	close(daemon.fd);
	channel_free(&daemon);
	return error;
}

int save_job(const struct invocation *invocation, enum save_scope scope, const char *folder,
	     void (*pulse)(void), struct failure *why)
{
	SCOPED char *path = must_format("%s/%s", folder, archive_file_names[ARCHIVE_BLOCKS]);
	struct saving saving = {invocation, scope, folder, why, .pulse = pulse};
	const char digit[] = {(char)('0' + scope), '\0'};

	/* Until `nodes` is replaced, which comes last, the blocks of a whole save are only extra.
	 */
	saving.blocks = open(
		path, O_WRONLY | O_CREAT | O_CLOEXEC | (scope == SAVE_PART ? 0 : O_TRUNC), 0666);
	if (saving.blocks < 0)
		return cannot_write(folder, -errno, why);

	const int error = fetch_archive(&invocation->place, WORDS("save-job", invocation->session, digit), (struct archive_sink){take_frame, &saving, &saving.nodes}, why)
				  ?: cannot_write(folder, flush_file(saving.blocks), why)
					     ?: put_manifest(&saving, true);

	close(saving.blocks);
	node_list_free(&saving.nodes);
	return error;
}
