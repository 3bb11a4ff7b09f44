#include "lib/views/labels.h"

#include <math.h>

/* Between a label and its own arrow; and the least between it and anything else. */
#define DISTANCE 4
#define CLEARANCE 2
/* More between two labels, which would else read as one. */
#define LABEL_GAP 10
#define PLACES_TRIED 15

struct scene {
	const struct layout *layout;
	const struct arrow *arrows;
	const struct label *labels;
	size_t count;
};

static bool touches(const struct label *label, struct point centre, struct point size)
{
	return fabs(label->centre.x - centre.x) < (label->size.x + size.x) / 2 + CLEARANCE &&
	       fabs(label->centre.y - centre.y) < (label->size.y + size.y) / 2 + CLEARANCE;
}

static bool is_crossed(const struct label *label, const struct arrow *arrow)
{
	const struct point from = arrow->points[0];
	const int steps = 8 + (int)hypot(arrow->tip.x - from.x, arrow->tip.y - from.y) / 6;

	for (int step = 0; step <= steps; step++)
		if (touches(label, arrow_point(arrow, (double)step / steps), (struct point){0}))
			return true;
	return touches(label, arrow->tip, (struct point){2 * DISTANCE, 2 * DISTANCE});
}

static bool is_clear(const struct scene *scene, const struct label *label)
{
	for (size_t i = 0; i < scene->layout->count; i++)
		if (touches(label, layout_place(scene->layout, i), scene->layout->box))
			return false;
	for (size_t i = 0; i < scene->count; i++) {
		const struct label *other = &scene->labels[i];

		if ((other->is_placed && touches(label, other->centre,
						 (struct point){other->size.x + 2 * LABEL_GAP,
								other->size.y + 2 * LABEL_GAP})) ||
		    is_crossed(label, &scene->arrows[i]))
			return false;
	}
	return true;
}

/* On the outside of its bend, which is away from the arrow that goes the other way. */
static struct point beside(const struct arrow *arrow, double share, struct point size)
{
	const struct point at = arrow_point(arrow, share), on = arrow_point(arrow, share + 0.01);
	const struct point middle = arrow_point(arrow, 0.5), from = arrow->points[0];
	const double bend = (arrow->tip.x - from.x) * (middle.y - from.y) -
			    (arrow->tip.y - from.y) * (middle.x - from.x);
	const double length = copysign(hypot(on.x - at.x, on.y - at.y), bend);
	const struct point out = {(at.y - on.y) / length, (on.x - at.x) / length};
	const double aside = (fabs(out.x) * size.x + fabs(out.y) * size.y) / 2 + DISTANCE;

	return (struct point){at.x + out.x * aside, at.y + out.y * aside};
}

size_t labels_place(const struct layout *layout, const struct arrow *arrows, struct label *labels,
		    size_t count)
{
	const struct scene scene = {layout, arrows, labels, count};
	size_t left_out = 0;

	for (size_t i = 0; i < count; i++)
		labels[i].is_placed = false;
	for (size_t i = 0; i < count; i++) {
		/* From the middle outwards, and nearer the sender first. */
		for (int tried = 0; tried < PLACES_TRIED && !labels[i].is_placed; tried++) {
			const int steps = tried % 2 ? -(tried + 1) / 2 : tried / 2;

			labels[i].centre = beside(&arrows[i], 0.5 + 0.9 * steps / PLACES_TRIED,
						  labels[i].size);
			labels[i].is_placed = is_clear(&scene, &labels[i]);
		}
		left_out += !labels[i].is_placed;
	}
	return left_out;
}
