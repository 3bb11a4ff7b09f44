/* `gputrace save`. The files are written by the user's own process, with the user's rights. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/archive/archive.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"

struct saving {
	const struct invocation *invocation;
	const char *path;
	bool has_made_folder;
	int folder, files[ARCHIVE_FILE_COUNT];
	size_t file_count;
	struct node_list nodes;
	struct failure why;
};

static int cannot_write(struct saving *saving, int error)
{
	return FAIL(&saving->why, -error, "cannot write to %s: %s", saving->path, strerror(-error));
}

static int make_files(struct saving *saving)
{
	saving->has_made_folder = access(saving->path, F_OK) != 0;

	const int error = make_folders(saving->path, 0777);

	saving->folder = error ? -1 : open(saving->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (saving->folder < 0)
		return cannot_write(saving, error ? error : -errno);
	for (; saving->file_count < ARCHIVE_FILE_COUNT; saving->file_count++) {
		const char *name = archive_file_names[saving->file_count];
		const int fd =
			openat(saving->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

		if (fd < 0 && errno == EEXIST)
			return FAIL(
				&saving->why, EEXIST,
				"%s/%s exists, and `save` replaces nothing: give another folder",
				saving->path, name);
		if (fd < 0)
			return cannot_write(saving, -errno);
		saving->files[saving->file_count] = fd;
	}
	return 0;
}

static int write_frame(struct saving *saving, const struct frame *frame)
{
	const size_t size = reader_left(&frame->body);

	if (frame->kind > ARCHIVE_NODES || (frame->kind == ARCHIVE_NODES &&
					    node_list_decode(frame->body.at, size, &saving->nodes)))
		return FAIL(&saving->why, EPROTO, "the daemon is of another version: restart it");

	const int error = write_all(saving->files[frame->kind], frame->body.at, size);

	return error ? cannot_write(saving, error) : 0;
}

static int receive(struct saving *saving)
{
	const struct invocation *invocation = saving->invocation;
	struct channel daemon = {.fd = client_begin(&invocation->place,
						    WORDS("save", invocation->session),
						    &saving->why)};
	struct frame frame;
	int error = 0;

	if (daemon.fd < 0)
		return daemon.fd;
	while (!error && channel_get(&daemon, &frame) > 0)
		error = write_frame(saving, &frame);
	if (!error)
		error = channel_result(&daemon, &saving->why);
	close(daemon.fd);
	channel_free(&daemon);
	return error;
}

/* The user may remove the session next, so all must be on the disk. */
static int seal(struct saving *saving)
{
	SCOPED_BUFFER manifest = {0};

	archive_format_manifest(&manifest, saving->invocation->session, &saving->nodes);

	int error = write_all(saving->files[ARCHIVE_MANIFEST], manifest.data, manifest.size);

	for (size_t i = 0; i < ARCHIVE_FILE_COUNT && !error; i++)
		error = fsync(saving->files[i]) && errno != EINVAL ? -errno : 0;
	fsync(saving->folder);
	return error ? cannot_write(saving, error) : 0;
}

static void remove_files(const struct saving *saving)
{
	for (size_t i = 0; i < saving->file_count; i++)
		unlinkat(saving->folder, archive_file_names[i], 0);
	if (saving->has_made_folder)
		rmdir(saving->path);
}

/* Static for the signal handler. */
static struct saving this_saving;

static void give_up(int number)
{
	remove_files(&this_saving);
	signal(number, SIG_DFL);
	raise(number);
}

static void catch_signals(void)
{
	static const int endings[] = {SIGINT, SIGTERM, SIGHUP};

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (signal(endings[i], give_up) == SIG_IGN)
			signal(endings[i], SIG_IGN);
	/* So that `ulimit -f` is an error like another. */
	signal(SIGXFSZ, SIG_IGN);
}

int verb_save(struct invocation *invocation)
{
	cli_option(invocation, "", NULL);
	if (invocation->argc != 1)
		return cli_usage(invocation, "give one folder to save into");

	struct saving *saving = &this_saving;

	*saving = (struct saving){.invocation = invocation, .path = invocation->argv[0]};
	catch_signals();

	int error = make_files(saving);

	if (!error)
		error = receive(saving);
	if (!error)
		error = seal(saving);
	if (error) {
		remove_files(saving);
		return cli_fail("%s", saving->why.text);
	}
	for (size_t i = 0; i < saving->nodes.count; i++) {
		const struct node_record *record = &saving->nodes.records[i];

		if (record->state == NODE_STALE)
			cli_say("node %s is stale, so its latest events may not be in the archive",
				record->host);
		else if (record->is_full)
			cli_say("the store of %s is full, so the archive lacks events; its `lost` "
				"events count them",
				record->host);
	}
	return EXIT_SUCCESS;
}
