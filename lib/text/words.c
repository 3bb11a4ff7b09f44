#include "lib/text/words.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/lines.h"

void words_open(struct words *words, const char *line)
{
	*words = (struct words){.text = must_strdup(line)};
	for (char *at = words->text; *at && *at != '#';) {
		if (!blank_size(at))
			*ARRAY_PUSH(words->list, words->count) = at;
		while (*at && !blank_size(at))
			at++;

		const size_t blank = blank_size(at);

		*at = '\0';
		at += blank;
	}
}

void words_close(struct words *words)
{
	free(words->text);
	free(words->list);
	buffer_free(&words->taken);
}

const char *words_peek(const struct words *words)
{
	return words->next < words->count ? words->list[words->next] : NULL;
}

/* Takes a word, and the following ones for as long as `continues` says they are part of it. */
static char *take_joined(struct words *words, bool (*continues)(const char *word, const char *next))
{
	if (!words_peek(words))
		return NULL;
	if (words->taken.size)
		buffer_putc(&words->taken, ' ');

	const size_t start = words->taken.size;

	do
		buffer_puts(&words->taken, words->list[words->next++]);
	while (continues && words_peek(words) &&
	       continues(words->list[words->next - 1], words_peek(words)));
	return buffer_text(&words->taken) + start;
}

const char *words_take(struct words *words)
{
	return take_joined(words, NULL);
}

static bool unit_follows(const char *word, const char *next)
{
	/* No unit is longer than "MiB", and "to" is the only keyword that short. */
	return !word[strspn(word, "0123456789.")] && strlen(next) <= 3 &&
	       !isdigit((unsigned char)*next) && strcasecmp(next, "to") != 0;
}

const char *words_take_quantity(struct words *words)
{
	return take_joined(words, unit_follows);
}

static bool comma_between(const char *word, const char *next)
{
	return word[strlen(word) - 1] == ',' || *next == ',';
}

const char *words_take_list(struct words *words)
{
	return take_joined(words, comma_between);
}

bool words_peek_is(const struct words *words, const char *keyword)
{
	return words_peek(words) && !strcasecmp(words_peek(words), keyword);
}

void words_take_keyword(struct words *words)
{
	for (char *at = take_joined(words, NULL); at && *at; at++)
		*at = (char)tolower((unsigned char)*at);
}

bool words_accept(struct words *words, const char *keyword)
{
	const bool matches = words_peek_is(words, keyword);

	if (matches)
		words_take_keyword(words);
	return matches;
}
