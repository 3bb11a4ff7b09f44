/*
 * Where graph.dot's boxes and arrows go, in points. Graphviz would take minutes to place a few
 * hundred ranks, and would place them differently at each look, so it is only asked to draw.
 */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

struct point {
	double x, y;
};

/* Equal boxes, on an ellipse or in rows. The drawing is centred on the origin. */
struct layout {
	struct point box;  /* width and height */
	struct point step; /* the ellipse's radii, or the distance between columns and rows */
	size_t count;
	size_t columns; /* 0 for an ellipse */
};

/* `gap` is the least room between two boxes. */
struct layout layout_ellipse(size_t count, struct point box, struct point gap);
struct layout layout_rows(size_t count, size_t columns, struct point box, struct point gap);

struct point layout_place(const struct layout *layout, size_t index);

/* Whether an arrow crosses the inside of an ellipse of `count` boxes. */
bool layout_is_chord(size_t count, size_t from, size_t to);

/* A height that is below every box and arrow. */
double layout_bottom(const struct layout *layout);

/* Appends an edge's `pos` attribute, and returns the middle for a label of the given size. */
struct point layout_arrow(struct buffer *out, const struct layout *layout, size_t from, size_t to,
			  double head_length, struct point label);
