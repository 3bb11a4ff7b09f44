#include "fs/daemon/session/log.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"

#define LINE_TEXT_BYTES (2 * KIB)
#define RESTING_BYTES (16 * KIB)
#define SPARE_BYTES (8 * KIB)
#define DROPPED_NOTICE "(older lines were dropped)\n"

struct log {
	char *path;
	pthread_mutex_t lock; /* guards the text and the file; no other lock is taken under it */
	struct buffer text;
	bool is_loaded;
	_Atomic(const char *) owed; /* see log_later */
};

static void load(struct log *log)
{
	if (log->is_loaded)
		return;
	log->is_loaded = true;
	read_file(AT_FDCWD, log->path, 2 * LIMIT_LOG_BYTES, &log->text);
	if (log->text.size && log->text.data[log->text.size - 1] != '\n')
		buffer_putc(&log->text, '\n');
}

struct log *log_open(const char *folder)
{
	struct log *log = must_calloc(1, sizeof(*log));

	log->path = must_format("%s/log", folder);
	pthread_mutex_init(&log->lock, NULL);
	return log;
}

void log_close(struct log *log)
{
	pthread_mutex_destroy(&log->lock);
	buffer_free(&log->text);
	free(log->path);
	free(log);
}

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

static void add_line(struct log *log, const struct buffer *line)
{
	buffer_append(&log->text, line->data, line->size);
	if (log->text.size > LIMIT_LOG_BYTES) {
		drop_older_half(&log->text);
		replace_file(AT_FDCWD, log->path, log->text.data, log->text.size);
	} else {
		const int fd = open(log->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

		if (fd >= 0) {
			write_all(fd, line->data, line->size);
			/* So that the lines about a full disk fit on it. */
			if (log->text.size % SPARE_BYTES <= line->size)
				keep_room(fd, log->text.size + 2 * SPARE_BYTES);
			close(fd);
		}
	}
}

void log_line(struct log *log, const char *format, ...)
{
	SCOPED_BUFFER text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	if (text.size > LINE_TEXT_BYTES) {
		text.size = LINE_TEXT_BYTES;
		buffer_puts(&text, "...");
	}
	pthread_mutex_lock(&log->lock);
	load(log);
	put_time(&line);
	escape_plain(&line, buffer_text(&text));
	buffer_putc(&line, '\n');
	add_line(log, &line);
	pthread_mutex_unlock(&log->lock);
}

void log_later(struct log *log, const char *text)
{
	log->owed = text;
}

static void pay(struct log *log)
{
	const char *text = atomic_exchange(&log->owed, NULL);

	if (text)
		log_line(log, "%s", text);
}

void log_rest(struct log *log)
{
	struct stat file;

	pay(log);
	pthread_mutex_lock(&log->lock);
	if (log->text.size > RESTING_BYTES && !stat(log->path, &file) &&
	    (size_t)file.st_size == log->text.size) {
		buffer_free(&log->text);
		log->is_loaded = false;
	}
	pthread_mutex_unlock(&log->lock);
}

void log_read(struct log *log, struct buffer *out)
{
	pay(log);
	pthread_mutex_lock(&log->lock);
	load(log);
	buffer_append(out, log->text.data, log->text.size);
	pthread_mutex_unlock(&log->lock);
}
