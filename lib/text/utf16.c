#include "lib/text/utf16.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

static const char not_text[] = {'\0', '?'};

static void set_encoding(struct utf16_stream *stream, const char *name)
{
	if (stream->is_utf16)
		iconv_close(stream->converter);
	if (name)
		stream->converter = iconv_open("UTF-8", name);
	stream->is_utf16 = name && (intptr_t)stream->converter != -1;
}

void utf16_take(struct utf16_stream *stream, const char *bytes, size_t size, bool is_between_lines,
		struct buffer *out)
{
	struct buffer *rest = &stream->rest;

	buffer_append(rest, bytes, size);

	char *from = rest->data;
	size_t left = rest->size;

	if (is_between_lines && left == 1 && (uint8_t)*from >= 0xfe)
		return;
	if (is_between_lines && left >= 2) {
		if (!memcmp(from, "\xff\xfe", 2) || !memcmp(from, "\xfe\xff", 2))
			set_encoding(stream, *from == '\xff' ? "UTF-16LE" : "UTF-16BE");
		else if ((int8_t)from[0] > 0 && (int8_t)from[1] > 0)
			set_encoding(stream, NULL);
	}
	if (!stream->is_utf16) {
		buffer_append(out, from, left);
		rest->size = 0;
		return;
	}

	size_t room = 2 * left;
	char *to = buffer_reserve(out, room);
	const bool is_valid =
		iconv(stream->converter, &from, &left, &to, &room) != (size_t)-1 || errno == EINVAL;

	out->size = (size_t)(to - out->data);
	rest->size = is_valid ? left : 0;
	memmove(rest->data, from, rest->size);
	if (!is_valid)
		buffer_append(out, not_text, sizeof(not_text));
}

void utf16_end(struct utf16_stream *stream, struct buffer *out)
{
	if (stream->rest.size)
		buffer_append(out, not_text, sizeof(not_text));
	set_encoding(stream, NULL);
	buffer_free(&stream->rest);
}
