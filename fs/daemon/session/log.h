/* A session's `log`. It is kept in memory too, so that it can still say that the disk is full. */
#pragma once

#include "lib/base/buffer.h"

struct log;

/* Goes on from the lines that the session's folder holds. */
struct log *log_open(const char *folder);
void log_close(struct log *log);

/* It adds the time and escapes the text. */
void log_line(struct log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_read(struct log *log, struct buffer *out);

/* For one who must not wait: the line is added, once, when the log is next read or rests. */
void log_later(struct log *log, const char *lasting_text);

/* Frees a long text that the file holds whole, until it is next needed. */
void log_rest(struct log *log);
