#include "fs/daemon/mount/ctl_writer.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/files/lifetime.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"
#include "lib/ctl/command.h"
#include "lib/text/utf16.h"

#define QUIET_NS NS_PER_S
/* For a writer's buffers, which grow by doubling. */
#define WRITER_BYTES (8 * LIMIT_COMMAND_BYTES)

struct ctl_writer {
	struct session *session;
	uid_t opener;
	_Atomic uint64_t held_for; /* the descriptor table that `text` came from; 0 without text */

	pthread_mutex_t lock; /* guards the rest, and is held while commands run; outermost */
	pthread_cond_t closed;
	struct utf16_stream stream;
	struct buffer text;   /* held back, as UTF-8 */
	struct caller author; /* of the latest write */
	int64_t written_ns;   /* CLOCK_MONOTONIC of that write */
	off_t end;	      /* the file's position after it */
	bool follows_start;   /* a `start` has run before its line ended, so `for` may yet come */
	bool has_timer, is_closed;
};

/* What a line is so far. */
enum line {
	LINE_DONE,    /* nothing is gained by waiting for more */
	LINE_START,   /* the same, though a `for` may follow */
	LINE_COMMAND, /* whole, but it may go on */
	LINE_COMMENT,
	LINE_FRAGMENT, /* not a command yet */
};

static enum line judge_command(const struct command *command, const char *line)
{
	const bool is_bare = command->kind == COMMAND_STOP || command->kind == COMMAND_EXIT ||
			     command->kind == COMMAND_HEAL;
	/* An `m` may be the first half of `ms`. */
	const bool is_start =
		command->kind == COMMAND_START && !strchr("mM", line[strlen(line) - 1]);

	return strchr(line, '#') ? LINE_COMMAND
	       : is_start	 ? LINE_START
	       : is_bare	 ? LINE_DONE
				 : LINE_COMMAND;
}

/* Of the first line of `text`. `is_command` says whether it is one as it stands. */
static enum line judge(const char *text, bool *is_command)
{
	SCOPED char *line = must_format("%.*s", (int)strcspn(text, "\r\n"), text);
	struct command_list list;
	struct failure why;
	enum line verdict = strchr(line, '#') ? LINE_COMMENT : LINE_DONE;

	if (commands_parse(line, strlen(line), &list, &why))
		verdict = command_may_begin(line) ? LINE_FRAGMENT : LINE_DONE;
	else if (list.count)
		verdict = judge_command(list.commands, line);
	*is_command = list.count != 0;
	commands_free(&list);
	return verdict;
}

/* The size of the lines that have ended. */
static size_t whole_lines(const struct buffer *text)
{
	size_t size = text->size;

	while (size && text->data[size - 1] != '\n' && text->data[size - 1] != '\r')
		size--;
	return size;
}

static enum line judge_last(struct buffer *text)
{
	const char *line = buffer_text(text) + whole_lines(text);
	bool is_command;

	/* C programs often end with a NUL, and DOS editors with Ctrl-Z. */
	if (strlen(text->data) < text->size || strchr(line, '\x1a'))
		return LINE_DONE;
	return judge(line, &is_command);
}

/* Runs the first `size` bytes of the text. A refusal drops the rest too. */
static int run(struct ctl_writer *writer, const struct caller *caller, size_t size)
{
	struct buffer *text = &writer->text;
	/* The present request if it can be, so that a signal to its caller cancels an export. */
	struct caller author = caller->uid == writer->author.uid ? *caller : writer->author;
	struct failure why;

	if (!size)
		return 0;
	author.held_ns = monotonic_ns() - writer->written_ns;

	const int error = commands_run(writer->session, &author, text->data, size, &why);

	buffer_drop(text, error ? text->size : size);
	if (!text->size)
		writer->held_for = 0;
	return error;
}

static int run_to_end(struct ctl_writer *writer, const struct caller *caller)
{
	utf16_end(&writer->stream, &writer->text);
	return run(writer, caller, writer->text.size);
}

/* How much of the text can run if nothing more comes. */
static size_t runnable(struct ctl_writer *writer)
{
	return judge_last(&writer->text) == LINE_COMMAND && !writer->stream.rest.size
		       ? writer->text.size
		       : whole_lines(&writer->text);
}

static void destroy(struct ctl_writer *writer)
{
	run_to_end(writer, &writer->author);
	quota_return(writer->opener, QUOTA_OPEN_BYTES, WRITER_BYTES);
	session_release(writer->session);
	pthread_cond_destroy(&writer->closed);
	pthread_mutex_destroy(&writer->lock);
	buffer_free(&writer->text);
	free(writer);
}

/* The timer's thread. If the file is closed meanwhile, it frees the writer. */
static void *run_when_quiet(void *argument)
{
	struct ctl_writer *writer = argument;

	pthread_mutex_lock(&writer->lock);
	while (!writer->is_closed && monotonic_ns() < writer->written_ns + QUIET_NS) {
		const struct timespec until = timespec_of(writer->written_ns + QUIET_NS);

		pthread_cond_clockwait(&writer->closed, &writer->lock, CLOCK_MONOTONIC, &until);
	}

	const bool is_closed = writer->is_closed;

	if (!is_closed)
		run(writer, &writer->author, runnable(writer));
	writer->has_timer = false;
	pthread_mutex_unlock(&writer->lock);
	if (is_closed)
		destroy(writer);
	return NULL;
}

int ctl_open(struct ctl_writer **opened, struct session *session, const struct caller *caller,
	     struct failure *why)
{
	if (quota_take(caller->uid, QUOTA_OPEN_BYTES, WRITER_BYTES, why))
		return -EDQUOT;

	struct ctl_writer *writer = *opened = must_calloc(1, sizeof(*writer));

	writer->session = session_hold(session);
	writer->opener = caller->uid;
	pthread_mutex_init(&writer->lock, NULL);
	pthread_cond_init(&writer->closed, NULL);
	return 0;
}

static bool begins_with(const char *line, const char *letters)
{
	return !strncasecmp(line + strspn(line, " \t"), letters, strlen(letters));
}

/* Whether `piece` is a command of its own, from a writer that puts nothing between its commands. */
static bool begins_anew(struct buffer *text, const char *piece)
{
	const enum line last = judge_last(text);
	const char *line = text->data + whole_lines(text);
	bool is_command;

	if ((last != LINE_COMMAND && last != LINE_COMMENT) ||
	    isblank((uint8_t)text->data[text->size - 1]) || isblank((uint8_t)*piece))
		return false;
	judge(piece, &is_command);
	/* In a mark, a # is text. */
	return is_command || (*piece == '#' && !begins_with(line, "mark"));
}

/* Gives a `for` the `start` that has run without it. No keyword begins with `fo`. */
static void restore_start(struct buffer *text)
{
	if (!begins_with(buffer_text(text), "fo"))
		return;

	struct buffer whole = {0};

	buffer_puts(&whole, "start ");
	buffer_append(&whole, text->data, text->size);
	buffer_free(text);
	*text = whole;
}

/* Runs the text, or else checks as much as can be checked while this write can still fail. */
static int run_or_hold(struct ctl_writer *writer, const struct caller *caller)
{
	struct buffer *text = &writer->text;
	struct failure why;

	if (writer->follows_start)
		restore_start(text);

	const enum line last = judge_last(text);

	if (last == LINE_START || whole_lines(text))
		writer->follows_start = last == LINE_START;
	if (last == LINE_DONE || last == LINE_START || text->size > LIMIT_COMMAND_BYTES)
		return run(writer, caller, text->size);

	const size_t size = runnable(writer);
	const int error =
		size ? commands_check(writer->session, caller, text->data, size, &why) : 0;

	if (error) {
		text->size = 0;
		return error;
	}
	if (size && !writer->has_timer)
		writer->has_timer = !daemon_spawn(run_when_quiet, writer);
	return writer->has_timer ? 0 : run(writer, caller, size);
}

int ctl_write(struct ctl_writer *writer, const struct caller *caller, struct ctl_piece piece)
{
	struct buffer *text = &writer->text;
	SCOPED_BUFFER added = {0};
	struct failure why;

	/* The parser refuses it by its size alone. */
	if (piece.size > LIMIT_COMMAND_BYTES)
		return commands_run(writer->session, caller, piece.bytes, piece.size, &why);
	pthread_mutex_lock(&writer->lock);
	utf16_take(&writer->stream, piece.bytes, piece.size, !text->size, &added);

	/* What one user has begun, another who shares the descriptor does not finish. */
	const bool is_new = text->size && (caller->uid != writer->author.uid ||
					   begins_anew(text, buffer_text(&added)));
	int error = run(writer, caller, is_new ? text->size : whole_lines(text));

	writer->author = *caller;
	writer->author.progress = NULL; /* its request will be gone */
	writer->written_ns = monotonic_ns();
	writer->end = piece.offset + (off_t)piece.size;
	if (!error) {
		buffer_append(text, buffer_text(&added), added.size);
		error = run_or_hold(writer, caller);
	}
	if (error)
		writer->stream.rest.size = 0;
	writer->held_for = text->size || writer->stream.rest.size ? piece.descriptor_table : 0;
	pthread_mutex_unlock(&writer->lock);
	return error;
}

bool ctl_holds_line_of(const struct ctl_writer *writer, uint64_t descriptor_table)
{
	return writer->held_for && writer->held_for == descriptor_table;
}

int ctl_flush(struct ctl_writer *writer, const struct caller *caller)
{
	pthread_mutex_lock(&writer->lock);

	/* A shell closes a copy of its descriptor after each `printf ... >&3`. */
	const int error =
		pid_has_open(caller->pid, "ctl", writer->end) ? 0 : run_to_end(writer, caller);

	pthread_mutex_unlock(&writer->lock);
	return error;
}

void ctl_close(struct ctl_writer *writer)
{
	pthread_mutex_lock(&writer->lock);

	const bool has_timer = writer->has_timer;

	writer->is_closed = true;
	pthread_cond_signal(&writer->closed);
	pthread_mutex_unlock(&writer->lock);
	if (!has_timer)
		destroy(writer);
}
