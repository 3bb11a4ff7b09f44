#include "fs/cli/common/download.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/ctl/command.h"
#include "lib/export/results.h"
#include "lib/text/units.h"

#define BAR_WIDTH 30
#define BYTES_PER_REDRAW (32 * MIB)

struct download {
	struct results_receiver receiver;
	int error; /* of writing here */
	bool is_on_terminal;
	int percent_shown;
	uint64_t next_redraw;
};

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
static volatile sig_atomic_t caught_signal, connection = -1;

/* Hanging up cancels the export, and wakes the wait for it, so that the draft can be removed. */
static void hang_up(int number)
{
	const int saved_errno = errno;

	if (number == SIGXFSZ)
		return; /* The write fails, and says why. */
	caught_signal = number;
	shutdown(connection, SHUT_RDWR);
	errno = saved_errno;
}

static void catch_signals(struct sigaction *before)
{
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
		sigaction(ending_signals[i], NULL, &before[i]);
		if (before[i].sa_handler != SIG_IGN)
			sigaction(ending_signals[i], &(struct sigaction){.sa_handler = hang_up},
				  NULL);
	}
}

static void release_signals(const struct sigaction *before)
{
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
		sigaction(ending_signals[i], &before[i], NULL);
	if (caught_signal)
		raise(caught_signal);
}

/* Replaces the terminal's last line. */
static void show_line(const struct download *download, const char *doing, const char *detail)
{
	if (download->is_on_terminal)
		fprintf(stderr, "\r%s%s\033[K", doing, detail);
}

static void show_progress(void *context, int thousandths)
{
	struct download *download = context;
	char bar[BAR_WIDTH + 32] = "[";

	if (thousandths / 10 == download->percent_shown)
		return;
	download->percent_shown = thousandths / 10;
	for (int i = 0; i < BAR_WIDTH; i++)
		bar[1 + i] = i < thousandths * BAR_WIDTH / 1000 ? '#' : ' ';
	sprintf(bar + 1 + BAR_WIDTH, "] %3d%%", download->percent_shown);
	show_line(download, "exporting ", bar);
}

static int take_bytes(void *context, const void *bytes, size_t size)
{
	struct download *download = context;
	const uint64_t received = download->receiver.received;

	if (received >= download->next_redraw) {
		download->next_redraw += BYTES_PER_REDRAW;
		show_line(download, "copying ", readable_size((double)received).text);
	}
	return download->error = results_receive(&download->receiver, bytes, size);
}

static int cannot_write(const char *folder, int error, struct failure *why)
{
	return FAIL(why, -error, "cannot write in %s: %s; choose another folder with -o", folder,
		    strerror(-error));
}

static int download_into(const struct invocation *invocation, const char *line, const char *draft,
			 const char *folder, struct failure *why)
{
	struct download download = {.receiver.draft = draft,
				    .is_on_terminal = isatty(STDERR_FILENO),
				    .percent_shown = -1};
	const struct answer_sink sink = {take_bytes, show_progress, &download};
	const int fd =
		client_begin(&invocation->place, WORDS("export", invocation->session, line), why);

	if (fd < 0)
		return fd;
	connection = fd;
	if (caught_signal)
		hang_up(caught_signal);

	const int error = client_finish(fd, &sink, why);
	const bool is_cut = results_end(&download.receiver) != 0;

	connection = -1;
	show_line(&download, "", "");
	if (caught_signal)
		return FAIL(why, EINTR, "the export was cancelled");
	if (download.error)
		return cannot_write(folder, download.error, why);
	return error || !is_cut ? error : FAIL(why, EPROTO, "the daemon's answer broke off");
}

static int check_replaceable(const char *folder, unsigned row, struct failure *why)
{
	SCOPED char *path = must_format("%s/%s", folder, export_formats[row].result);
	const int error =
		results_may_replace(path, row)
			? 0
			: FAIL(why, EEXIST,
			       "%s is in the way and is not an earlier export; move it, or choose another folder with -o",
			       path);

	return error;
}

static int prepare_folder(const char *folder, uint32_t formats, struct failure *why)
{
	int error = make_folders(folder, 0777);

	if (!error && access(folder, W_OK | X_OK))
		error = -errno;
	if (error)
		return cannot_write(folder, error, why);
	for (unsigned row = 0; row < export_format_count && !error; row++)
		if (formats >> row & 1)
			error = check_replaceable(folder, row, why);
	return error;
}

static int export_line(const struct invocation *invocation, const char *line, uint32_t formats,
		       const char *folder, struct failure *why)
{
	struct sigaction before[COUNT_OF(ending_signals)];
	SCOPED char *draft = must_format("%s/.gputrace-XXXXXX", folder);

	catch_signals(before);

	int error = mkdtemp(draft) ? 0 : cannot_write(folder, -errno, why);

	if (!error) {
		error = download_into(invocation, line, draft, folder, why);
		if (!error && (error = results_publish(draft, folder, formats)))
			cannot_write(folder, error, why);
		remove_tree(AT_FDCWD, draft);
	}
	release_signals(before);
	return error;
}

/* The daemon would refuse a mistake too, but not as one of usage, nor before a job has run. */
static int check_line(const char *line, uint32_t *formats, struct failure *why)
{
	struct command_list list = {0};
	int error = strpbrk(line, "\r\n") ? FAIL(why, EINVAL, "an argument holds a line break")
					  : commands_parse(line, strlen(line), &list, why);

	if (!error)
		*formats = list.commands[0].export.formats;
	commands_free(&list);
	return error;
}

int export_check(const struct invocation *invocation, const char *format_list, const char *folder)
{
	struct failure why;
	uint32_t formats;

	if (export_parse_formats(format_list, &formats, &why))
		return cli_usage(invocation, "%s", why.text);
	return prepare_folder(folder, formats, &why) ? cli_fail("%s", why.text) : EXIT_SUCCESS;
}

int export_to_folder(const struct invocation *invocation, const char *format_list,
		     const char *window, const char *folder)
{
	SCOPED char *line = must_format("export %s %s", format_list, window);
	const bool is_new = access(folder, F_OK) != 0;
	struct failure why;
	uint32_t formats = 0;
	int status = EXIT_SUCCESS;

	if (check_line(line, &formats, &why))
		status = cli_usage(invocation, "%s", why.text);
	else if (prepare_folder(folder, formats, &why) ||
		 export_line(invocation, line, formats, folder, &why))
		status = cli_fail("%s", why.text);
	if (status && is_new)
		rmdir(folder);
	for (unsigned row = 0; row < export_format_count && !status; row++)
		if (formats >> row & 1)
			cli_say("wrote %s/%s", folder, export_formats[row].result);
	return status;
}
