/* The words for what a model holds. Each appends plain text, which is not yet escaped. */
#pragma once

#include "lib/analysis/state.h"
#include "lib/waits/render/rank_list.h"

extern const char *const kind_names[KIND_COUNT];

/* Its KIND in `causes`. */
const char *kind_of_cause(const struct model *model, const struct cause *cause);

/* "MPI_Recv (halo.c:41)". A very long name is cut. */
void put_place(struct buffer *out, const struct model *model, uint32_t place);

/* For a table's last two columns. `function` may be NULL. */
const char *site_of(const struct model *model, const struct activity *activity,
		    const struct function *function);
void put_activity(struct buffer *out, const struct model *model, const struct activity *activity,
		  const struct function *function);

/* "in kernel relax (solver.c:30)", "between clFinish (solver.c:31) and MPI_Send (halo.c:8)". */
void put_where(struct buffer *out, const struct model *model, const struct activity *activity,
	       const struct function *function);

/* The steps that lie within the time analysed. */
struct pace {
	size_t count;
	double step_ns;
};
struct pace pace_of(const struct analysis *analysis);

/* One sentence without its full stop, which begins in lower case. */
void put_cause(struct buffer *out, const struct analysis *analysis, size_t index);

struct rank_list ranks_of(const struct model *model, const struct cause *cause);
struct rank_list untraced_ranks(const struct model *model);

/* Moves a sentence from `line` to `out`, escaped and with its full stop, as a line of its own. */
void end_sentence(struct buffer *out, struct buffer *line);
