#include "lib/alerts/alert.h"

#include <stdlib.h>
#include <string.h>

#include "lib/abi/hash.h"

const char *const alert_kind_names[ALERT_KIND_COUNT] = {
	"hang",	  "resumed", "died",	 "mismatch",  "unreceived", "leak",
	"unsafe", "error",   "slowdown", "recovered", "device",	    "blind",
};

uint64_t alert_key(const char *format, ...)
{
	SCOPED_BUFFER text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	return hash_bytes(text.data, text.size, 0) | 1;
}

/* Takes one of escape_plain's escapes, after its backslash. */
static char unescape(const char **at)
{
	const char letter = *(*at)++;

	if (letter != 'x' || strspn(*at, "0123456789abcdefABCDEF") < 2)
		return (char)(letter == 'n'   ? '\n'
			      : letter == 'r' ? '\r'
			      : letter == 't' ? '\t'
					      : letter);

	const char digits[] = {(*at)[0], (*at)[1], '\0'};

	*at += 2;
	return (char)strtoul(digits, NULL, 16);
}

void alert_text_of_lines(struct buffer *out, const char *lines)
{
	for (const char *at = lines; *at;) {
		const char byte = *at++;

		if (byte == '\\' && *at)
			buffer_putc(out, unescape(&at));
		else if (byte != '\n')
			buffer_putc(out, byte);
		else if (*at && out->size)
			buffer_puts(out, out->data[out->size - 1] == '.' ? " " : ". ");
	}
}
