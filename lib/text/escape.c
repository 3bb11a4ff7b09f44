#include "lib/text/escape.h"

#include <stdbool.h>
#include <string.h>

#include "lib/base/memory.h"

#define INVALID UINT32_MAX
#define REPLACEMENT "\xef\xbf\xbd"

struct character {
	uint32_t code;
	size_t size;
};

static struct character decode(const char *text)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const struct character invalid = {INVALID, 1};
	const uint8_t *bytes = (const uint8_t *)text;

	if (bytes[0] < 0x80)
		return (struct character){bytes[0], 1};
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return invalid;

	const size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t code = bytes[0] & (0x7fU >> size);

	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return invalid;
	return (struct character){code, size};
}

/* What a terminal obeys or breaks a line at, what reorders a line, and what XML forbids. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
	       code == 0xfffe || code == 0xffff;
}

static const char *short_escape(uint32_t code)
{
	static const char *const escapes[] = {
		['\n'] = "\\n", ['\r'] = "\\r", ['\t'] = "\\t", ['\\'] = "\\\\"};

	return code < COUNT_OF(escapes) ? escapes[code] : NULL;
}

static void escape_but(struct buffer *out, const char *text, const char *spared)
{
	for (struct character next; *text; text += next.size) {
		next = decode(text);
		if (*spared && strchr(spared, *text))
			buffer_putc(out, *text);
		else if (short_escape(next.code))
			buffer_puts(out, short_escape(next.code));
		else if (next.code == INVALID || is_control(next.code))
			for (size_t i = 0; i < next.size; i++)
				buffer_printf(out, "\\x%02x", (uint8_t)text[i]);
		else
			buffer_append(out, text, next.size);
	}
}

void escape_plain(struct buffer *out, const char *text)
{
	escape_but(out, text, "");
}

void escape_rendered(struct buffer *out, const char *text)
{
	escape_but(out, text, "\n\\");
}

void escape_json(struct buffer *out, const char *text)
{
	for (struct character next; *text; text += next.size) {
		next = decode(text);
		if (short_escape(next.code))
			buffer_puts(out, short_escape(next.code));
		else if (next.code == '"')
			buffer_puts(out, "\\\"");
		else if (next.code == INVALID)
			buffer_puts(out, REPLACEMENT);
		else if (is_control(next.code))
			buffer_printf(out, "\\u%04x", next.code);
		else
			buffer_append(out, text, next.size);
	}
}

void escape_dot(struct buffer *out, const char *text, size_t most)
{
	SCOPED_BUFFER plain = {0};
	struct character next;

	escape_plain(&plain, text);
	for (text = buffer_text(&plain); *text && most; text += next.size, most--) {
		next = decode(text);
		if (next.code == '"' || next.code == '\\')
			buffer_putc(out, '\\');
		if (next.code == '&') /* Graphviz expands entities even in plain labels. */
			buffer_puts(out, "&amp;");
		else
			buffer_append(out, text, next.size);
	}
	if (*text)
		buffer_puts(out, "...");
}

void escape_utf8(struct buffer *out, const char *text)
{
	for (struct character next; *text; text += next.size) {
		next = decode(text);
		if (next.code == INVALID)
			buffer_puts(out, REPLACEMENT);
		else
			buffer_append(out, text, next.size);
	}
}

size_t whole_characters(const char *text, size_t most)
{
	size_t size = strnlen(text, most);

	while (size && (text[size] & 0xc0) == 0x80)
		size--;
	return size;
}
