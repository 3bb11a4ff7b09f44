/* How much longer each rank takes over its own work than its peers, and making it like them. */
#pragma once

#include "lib/analysis/model/cells.h"

struct standing {
	int64_t excess_ns;
	uint32_t peer;	   /* the cell to be like, or NONE if only the excess is known */
	int64_t serial_ns; /* of work that no other rank does: how much they all seem to wait for */
	/* Where ranks take tasks as they become free, a slow one takes fewer: how many, or 0. */
	double tasks_missed;
};

/* One for each cell; the caller frees them. */
struct standing *peers_compare(const struct model *model);

/* What has been taken from a replay's times. */
struct mending {
	int64_t *own;
	int64_t largest_cut_ns;
};

void mend_like_peers(const struct model *model, const struct cell *cell,
		     const struct standing *standing, struct mending *mending);

/* Shortens a cell's longest times, by this much in all. */
void mend_longest(const struct model *model, const struct cell *cell, int64_t cut_ns,
		  struct mending *mending);
