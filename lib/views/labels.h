/* Where the labels of graph.dot's arrows go. */
#pragma once

#include "lib/views/layout.h"

struct label {
	struct point size;
	bool is_placed;
	struct point centre;
};

/*
 * Puts each label beside its arrow, where it covers no box, arrow or other label. The first ones
 * choose first. Returns how many found no such place.
 */
size_t labels_place(const struct layout *layout, const struct arrow *arrows, struct label *labels,
		    size_t count);
