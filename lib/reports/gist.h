/* A quick analysis of the latest events, for the files and screens that must not be slow. */
#pragma once

#include "lib/views/views.h"

uint64_t gist_most_events(size_t node_count);

/* Appends a struct gist, and then the text of `why` with its NUL. Returns 0 or -errno. */
int report_gist(struct task *task, const struct window *window, struct buffer *out,
		struct failure *why);

/* That, within the buffer; NULL if it is empty. */
static inline const struct gist *gist_in(const struct buffer *made)
{
	return made->size > sizeof(struct gist) ? (const void *)made->data : NULL;
}

/* The text of a view's gist, for `top`. */
void render_gist(const struct view *view, struct buffer *out);
