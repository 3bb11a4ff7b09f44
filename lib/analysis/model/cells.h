#pragma once

#include "lib/analysis/model/model.h"

/* Sorts the points of a model that has its own times into activities and cells. */
void cells_make(struct model *model);

/* The time that this share of them does not exceed. It sorts them. */
int64_t quantile_of(int64_t *times, size_t count, double share);

/* Copies a cell's own times, or a spread of `most` of them. Returns how many. */
size_t cell_sample(const struct model *model, const struct cell *cell, int64_t *times, size_t most);

/* The quantile of such a spread. */
int64_t cell_quantile(const struct model *model, const struct cell *cell, double share);

/* A loop whose body sees each of a cell's points as `*member`. */
#define FOR_EACH_MEMBER(model, cell)                                    \
	for (const uint32_t *member = &(model)->members[(cell)->first]; \
	     member < &(model)->members[(cell)->first + (cell)->count]; member++)

#define FOR_EACH_CELL(model)                           \
	for (const struct cell *cell = (model)->cells; \
	     cell < (model)->cells + (model)->cell_count; cell++)

/* Whether a cell is too small to matter to any answer. */
static inline bool is_trifling(const struct model *model, const struct cell *cell)
{
	return cell->total_ns <= model->length_ns / 20000;
}
