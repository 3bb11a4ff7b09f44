/*
 * Where graph.dot's boxes and arrows go, in points. Graphviz would take minutes to place a few
 * hundred ranks, and would place them differently at each look, so it is only asked to draw.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

/* A height that is below every box and arrow. */
double layout_bottom(const struct layout *layout);

/* A cubic Bezier curve, and the tip of the head that follows it. */
struct arrow {
	struct point points[4], tip;
};

struct arrow layout_arrow(const struct layout *layout, size_t from, size_t to, double head_length);

/* For a share of the way from 0 to 1. */
struct point arrow_point(const struct arrow *arrow, double share);
