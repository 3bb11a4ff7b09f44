/* The timeline: what each rank did in the time analysed, and the critical path through that. */
#pragma once

#include "lib/export/html/grid.h"

/* Adds `timeline` to the data, unless nothing was analysed. Returns 1 if it did, 0, or -errno. */
int put_lanes(struct sheet *sheet, const struct grid_rows *rows);
