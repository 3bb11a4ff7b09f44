#include "lib/views/layout.h"

#include <math.h>

#define LOOP_REACH 26
#define ELLIPSE_BEND 16

/* A parabola from one box's centre to another's. */
struct curve {
	struct point start, control, end;
};

static struct point between(struct point a, struct point b, double share)
{
	return (struct point){a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share};
}

static bool is_within(struct point a, struct point b, struct point reach)
{
	return fabs(a.x - b.x) < reach.x && fabs(a.y - b.y) < reach.y;
}

struct point layout_place(const struct layout *layout, size_t index)
{
	if (layout->columns) {
		const size_t row = index / layout->columns, column = index % layout->columns;
		const size_t last_row = (layout->count - 1) / layout->columns;

		return (struct point){((double)column - (double)(layout->columns - 1) / 2) *
					      layout->step.x,
				      ((double)last_row / 2 - (double)row) * layout->step.y};
	}

	/* Clockwise, with the first two side by side at the top. */
	const double angle = M_PI * (2 * (double)index - 1) / (double)layout->count;

	return (struct point){layout->step.x * sin(angle), layout->step.y * cos(angle)};
}

static bool is_crowded(const struct layout *layout, struct point gap)
{
	const struct point reach = {layout->box.x + gap.x, layout->box.y + gap.y};

	for (size_t i = 0; i < layout->count; i++)
		for (size_t j = 0; j < i; j++)
			if (is_within(layout_place(layout, i), layout_place(layout, j), reach))
				return true;
	return false;
}

struct layout layout_ellipse(size_t count, struct point box, struct point gap)
{
	struct layout layout = {.box = box, .count = count};

	while (is_crowded(&layout, gap)) {
		layout.step.x += (box.x + gap.x) / 32;
		layout.step.y += (box.y + gap.y) / 32;
	}
	return layout;
}

struct layout layout_rows(size_t count, size_t columns, struct point box, struct point gap)
{
	/* Rows that are few have room to spare, in which arrows of different lengths lie apart. */
	const double spread = fmin(fmax((double)(columns * columns) / (double)count, 1), 3);

	return (struct layout){box, {box.x + gap.x, box.y + gap.y * spread}, count, columns};
}

double layout_bottom(const struct layout *layout)
{
	double lowest = 0;

	for (size_t i = 0; i < layout->count; i++)
		lowest = fmin(lowest, layout_place(layout, i).y);
	return lowest - layout->box.y / 2 -
	       fmax(LOOP_REACH, layout->columns ? (layout->step.y - layout->box.y) / 2 : 0) - 8;
}

/*
 * The curve's blossom, or polar form, for shares of the way from 0 to 1. With a = b it is the point
 * at a; otherwise it is the control point of the part from a to b.
 */
static struct point blossom(const struct curve *curve, double a, double b)
{
	return between(between(curve->start, curve->control, a),
		       between(curve->control, curve->end, a), b);
}

/* How far along the curve it comes out of the box at one of its ends (0 or 1). */
static double leaves_box(const struct curve *curve, double end, struct point box)
{
	const struct point centre = blossom(curve, end, end);
	const struct point reach = {box.x / 2, box.y / 2};
	double inside = end, outside = 0.5;

	for (int i = 0; i < 12; i++) {
		const double middle = (inside + outside) / 2;

		if (is_within(blossom(curve, middle, middle), centre, reach))
			inside = middle;
		else
			outside = middle;
	}
	return outside;
}

struct point arrow_point(const struct arrow *arrow, double share)
{
	const struct point *points = arrow->points;
	const struct curve inner = {between(points[0], points[1], share),
				    between(points[1], points[2], share),
				    between(points[2], points[3], share)};

	return blossom(&inner, share, share);
}

/* An arrow that leaves and arrives upright, by the top (side 1) or the bottom (-1) of each box. */
static struct arrow hook(struct point start, double start_side, struct point tip, double tip_side,
			 double reach, double head_length)
{
	return (struct arrow){{start,
			       {start.x, start.y + start_side * reach},
			       {tip.x, tip.y + tip_side * reach},
			       {tip.x, tip.y + tip_side * head_length}},
			      tip};
}

static struct point port(const struct layout *layout, struct point centre, double side,
			 double aside)
{
	return (struct point){centre.x + aside, centre.y + side * layout->box.y / 2};
}

/* It faces outwards, away from the other arrows. */
static struct arrow loop(const struct layout *layout, struct point centre, double head_length)
{
	const double side = centre.y < -1 ? -1 : 1,
		     shift = layout->box.x / 4 * (centre.x < 0 ? -1 : 1);

	return hook(port(layout, centre, side, shift - 6), side,
		    port(layout, centre, side, shift + 6), side,
		    layout->columns ? LOOP_REACH / 2.0 : LOOP_REACH, head_length);
}

/* One that would hide behind a row of boxes runs in the gutter beside it, the further out the
 * longer it is. */
static struct arrow in_gutter(const struct layout *layout, struct point start, struct point end,
			      double head_length)
{
	const bool is_level = fabs(end.y - start.y) < 1;
	const double side = (is_level ? end.x > start.x : end.y > start.y) ? 1 : -1;
	const double tip_side = is_level ? side : -side, aside = side * layout->box.x / 4;
	const double length = fabs(end.x - start.x) / (layout->step.x * (double)layout->columns);

	return hook(port(layout, start, side, aside), side, port(layout, end, tip_side, aside),
		    tip_side, (layout->step.y - layout->box.y) * (0.2 + 0.5 * sqrt(length)),
		    head_length);
}

struct arrow layout_arrow(const struct layout *layout, size_t from, size_t to, double head_length)
{
	struct curve curve = {.start = layout_place(layout, from), .end = layout_place(layout, to)};
	const struct point way = {curve.end.x - curve.start.x, curve.end.y - curve.start.y};

	if (from == to)
		return loop(layout, curve.start, head_length);
	if (layout->columns && fabs(way.x) > 1.5 * layout->step.x &&
	    fabs(way.y) < 1.5 * layout->step.y)
		return in_gutter(layout, curve.start, curve.end, head_length);

	const double length = hypot(way.x, way.y);
	const struct point left = {-way.y / length, way.x / length};
	/* Arrows keep left, so the two of a pair lie apart. Long ones swing clear of their row. */
	const double bend = layout->columns ? fmin(length / 7, layout->step.y) : ELLIPSE_BEND;

	curve.control = between(curve.start, curve.end, 0.5);
	curve.control.x += left.x * bend;
	curve.control.y += left.y * bend;

	const double first = leaves_box(&curve, 0, layout->box);
	const double tip = leaves_box(&curve, 1, layout->box), last = tip - head_length / length;
	const struct point start = blossom(&curve, first, first), end = blossom(&curve, last, last);
	const struct point control = blossom(&curve, first, last);

	return (struct arrow){
		{start, between(start, control, 2.0 / 3), between(end, control, 2.0 / 3), end},
		blossom(&curve, tip, tip)};
}
