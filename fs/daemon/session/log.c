/* A session's `log`. It is kept in memory too, so that it can still say that the disk is full. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/session/session.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/text/escape.h"

#define LOG_FILE "log"
#define LINE_TEXT_BYTES (2 * KIB)
#define DROPPED_NOTICE "(older lines were dropped)\n"

static void put_time(struct buffer *out)
{
	const struct timespec now = timespec_of(clock_ns(CLOCK_REALTIME));
	char text[32];
	struct tm parts;

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	buffer_printf(out, "%s.%03ldZ ", text, now.tv_nsec / NS_PER_MS);
}

static void drop_older_half(struct buffer *log)
{
	const char *cut = strchrnul(buffer_text(log) + log->size / 2, '\n');
	struct buffer rest = {0};

	buffer_puts(&rest, DROPPED_NOTICE);
	buffer_puts(&rest, *cut ? cut + 1 : cut);
	buffer_free(log);
	*log = rest;
}

static void add_line(struct session *session, const struct buffer *line)
{
	char *path = session_file(session, LOG_FILE);

	buffer_append(&session->log, line->data, line->size);
	if (session->log.size > LIMIT_LOG_BYTES) {
		drop_older_half(&session->log);
		replace_file(AT_FDCWD, path, session->log.data, session->log.size);
	} else {
		const int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

		if (fd >= 0) {
			write_all(fd, line->data, line->size);
			close(fd);
		}
	}
	free(path);
}

void session_log(struct session *session, const char *format, ...)
{
	struct buffer text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	if (text.size > LINE_TEXT_BYTES) {
		text.size = LINE_TEXT_BYTES;
		buffer_puts(&text, "...");
	}
	pthread_mutex_lock(&session->log_lock);
	put_time(&line);
	escape_plain(&line, buffer_text(&text));
	buffer_putc(&line, '\n');
	add_line(session, &line);
	pthread_mutex_unlock(&session->log_lock);
	buffer_free(&text);
	buffer_free(&line);
}

void session_read_log(struct session *session, struct buffer *out)
{
	pthread_mutex_lock(&session->log_lock);
	buffer_append(out, session->log.data, session->log.size);
	pthread_mutex_unlock(&session->log_lock);
}

void session_load_log(struct session *session)
{
	char *path = session_file(session, LOG_FILE);
	struct buffer *log = &session->log;

	read_file(AT_FDCWD, path, 2 * LIMIT_LOG_BYTES, log);
	if (log->size && log->data[log->size - 1] != '\n')
		buffer_putc(log, '\n');
	free(path);
}
