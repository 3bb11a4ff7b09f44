/* `gputrace save`. The files are written by the user's own process, with the user's rights. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/batch/saving.h"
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

static int make_files(struct saving *saving)
{
	saving->has_made_folder = access(saving->path, F_OK) != 0;

	const int error = make_folders(saving->path, 0777);

	saving->folder = error ? -1 : open(saving->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (saving->folder < 0)
		return cannot_write(saving->path, error ?: -errno, &saving->why);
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
			return cannot_write(saving->path, -errno, &saving->why);
		saving->files[saving->file_count] = fd;
	}
	return 0;
}

static int write_frame(void *context, const struct frame *frame)
{
	struct saving *saving = context;
	const int error =
		write_all(saving->files[frame->kind], frame->body.at, reader_left(&frame->body));

	return cannot_write(saving->path, error, &saving->why);
}

static int seal(struct saving *saving)
{
	SCOPED_BUFFER manifest = {0};

	archive_format_manifest(&manifest, saving->invocation->session, &saving->nodes);

	int error = write_all(saving->files[ARCHIVE_MANIFEST], manifest.data, manifest.size);

	for (size_t i = 0; i < ARCHIVE_FILE_COUNT && !error; i++)
		error = flush_file(saving->files[i]);
	fsync(saving->folder);
	return cannot_write(saving->path, error, &saving->why);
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

	if (make_files(saving) ||
	    fetch_archive(&invocation->place, WORDS("save", invocation->session),
			  (struct archive_sink){write_frame, saving, &saving->nodes},
			  &saving->why) ||
	    seal(saving)) {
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
