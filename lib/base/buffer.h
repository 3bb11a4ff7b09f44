/* Growing bytes. A zeroed buffer is empty. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

struct buffer {
	char *data;
	size_t size;
	size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);

/* The end of the data, with room for `more` bytes. The caller adds what it used to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
	if (buffer->capacity - buffer->size <= more)
		buffer_grow(buffer, more);
	return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_putc(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

/* The data with a NUL after it, until the next change. */
char *buffer_text(struct buffer *buffer);
/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);

void buffer_swap(struct buffer *a, struct buffer *b);
void buffer_free(struct buffer *buffer);

/* The type of a local buffer that is freed when its block is left. */
#define SCOPED_BUFFER __attribute__((cleanup(buffer_free))) struct buffer
