/* Text that comes in pieces, cut at any byte, and may be UTF-16. */
#pragma once

#include <iconv.h>
#include <stdbool.h>

#include "lib/base/buffer.h"

/* Zeroed at first. */
struct utf16_stream {
	bool is_utf16;
	iconv_t converter;
	struct buffer rest; /* the first bytes of a character, or of a BOM */
};

/*
 * Appends a piece to `out` as UTF-8. Between lines, a BOM begins UTF-16 and ASCII ends it. What is
 * not valid UTF-16 gives a NUL and a ?, which no reader takes for text.
 */
void utf16_take(struct utf16_stream *stream, const char *bytes, size_t size, bool is_between_lines,
		struct buffer *out);

/* Ends the text, in which a character that is cut short is not valid. The stream is as new. */
void utf16_end(struct utf16_stream *stream, struct buffer *out);
