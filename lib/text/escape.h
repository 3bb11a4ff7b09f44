/* Keeping a program's text as text. Every result is valid UTF-8 without control characters. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

/* For tables, logs and terminals: \n, \r, \t, \\ and \xNN. */
void escape_plain(struct buffer *out, const char *text);

/* For lines that another has escaped so, or should have: it keeps newlines and backslashes. */
void escape_rendered(struct buffer *out, const char *text);

/* The inside of a JSON string. Invalid UTF-8 becomes U+FFFD. */
void escape_json(struct buffer *out, const char *text);

/* The inside of a quoted DOT label, cut to `most` characters. */
void escape_dot(struct buffer *out, const char *text, size_t most);

/* Only replaces invalid UTF-8, for formats that carry any character. */
void escape_utf8(struct buffer *out, const char *text);

/* The size of its longest start that has at most `most` bytes, and ends between two characters. */
size_t whole_characters(const char *text, size_t most);
