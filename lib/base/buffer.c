#include "lib/base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"

void buffer_grow(struct buffer *buffer, size_t more)
{
	const size_t needed = buffer->size + more + 1;

	buffer->capacity = needed > 2 * buffer->capacity ? needed + 63 : 2 * buffer->capacity;
	buffer->data = must_realloc(buffer->data, buffer->capacity, 1);
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (!size)
		return;
	memcpy(buffer_reserve(buffer, size), bytes, size);
	buffer->size += size;
}

void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_putc(struct buffer *buffer, char byte)
{
	*buffer_reserve(buffer, 1) = byte;
	buffer->size++;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
	for (size_t room = 128;;) {
		va_list copy;

		va_copy(copy, arguments);
		const int length = vsnprintf(buffer_reserve(buffer, room), room + 1, format, copy);
		va_end(copy);
		if (length < 0)
			return;
		if ((size_t)length <= room) {
			buffer->size += (size_t)length;
			return;
		}
		room = (size_t)length;
	}
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return buffer->data;
}

void buffer_drop(struct buffer *buffer, size_t size)
{
	buffer->size -= size;
	if (size)
		memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_swap(struct buffer *a, struct buffer *b)
{
	const struct buffer was_a = *a;

	*a = *b;
	*b = was_a;
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}
