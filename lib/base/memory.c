#include "lib/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *must_have(void *memory)
{
	if (!memory) {
		fputs("gputrace: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *must_calloc(size_t count, size_t size)
{
	return must_have(calloc(count ? count : 1, size ? size : 1));
}

void *must_realloc(void *old, size_t count, size_t size)
{
	return must_have(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *must_strdup(const char *text)
{
	return must_have(strdup(text));
}

char *must_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return must_have(length < 0 ? NULL : text);
}

void *array_extend(void *items, size_t count, size_t size)
{
	if ((count & (count - 1)) == 0)
		items = must_realloc(items, count ? 2 * count : 1, size);
	memset((char *)items + count * size, 0, size);
	return items;
}

size_t array_thin(void *items, size_t count, size_t size)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (i % 2 == 0 || i >= count / 2)
			memmove((char *)items + kept++ * size, (char *)items + i * size, size);
	return kept;
}

int compare_int32(const void *left, const void *right)
{
	return ORDER(*(const int32_t *)left, *(const int32_t *)right);
}

size_t sort_unique(int32_t *numbers, size_t count)
{
	size_t kept = 0;

	ARRAY_SORT(numbers, count, compare_int32);
	for (size_t i = 0; i < count; i++)
		if (!kept || numbers[i] != numbers[kept - 1])
			numbers[kept++] = numbers[i];
	return kept;
}
