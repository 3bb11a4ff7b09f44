#include "lib/client/remote.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static void put_field(struct buffer *word, const char *text)
{
	for (; text && *text; text++) {
		if (strchr(SHELL_SAFE, *text))
			buffer_putc(word, *text);
		else if (*text == ' ')
			buffer_putc(word, '+');
		else
			buffer_printf(word, "%%%02x", (unsigned char)*text);
	}
	buffer_putc(word, ',');
}

static const char *get_field(const char *at, struct buffer *text)
{
	for (text->size = 0; *at && *at != ','; at++) {
		if (*at == '%' && isxdigit((unsigned char)at[1]) &&
		    isxdigit((unsigned char)at[2])) {
			buffer_putc(text, (char)strtol((const char[]){at[1], at[2], 0}, NULL, 16));
			at += 2;
		} else {
			buffer_putc(text, (char)(*at == '+' ? ' ' : *at));
		}
	}
	return *at ? at + 1 : at;
}

char *remote_word(const struct daemon_place *place, const char *setup)
{
	const char *store = environment_value("GPUTRACE_STORE");
	SCOPED char *absolute = store && store[0] != '/' ? realpath(store, NULL) : NULL;
	struct buffer word = {0};

	put_field(&word, environment_value("GPUTRACE_ROOT") ? place->root : NULL);
	put_field(&word, absolute ? absolute : store);
	put_field(&word, environment_value("GPUTRACE_FAULTS"));
	put_field(&word, setup);
	/* The nodes may run another release, so a new field goes last. */
	put_field(&word, environment_value("GPUTRACE_LAUNCH_TIMEOUT"));
	return buffer_text(&word);
}

static const char *take_variable(const char *at, const char *name)
{
	SCOPED_BUFFER value = {0};

	at = get_field(at, &value);
	if (value.size && !environment_value(name))
		setenv(name, buffer_text(&value), 1);
	return at;
}

void remote_arrive(const char *word, struct buffer *setup)
{
	word = take_variable(take_variable(word, "GPUTRACE_ROOT"), "GPUTRACE_STORE");
	word = take_variable(word, "GPUTRACE_FAULTS");
	take_variable(get_field(word, setup), "GPUTRACE_LAUNCH_TIMEOUT");
}
