/* The times of single steps: from the totals, and from the store where those have only some. */
#pragma once

#include "lib/steps/pace.h"
#include "lib/timeline/task.h"

/* Of more, a list has the latest. */
#define MOST_LISTED_STEPS (1U << 20)

struct step {
	uint64_t number;
	int64_t start_ns, end_ns;
};

/* In order. It lacks those whose events are gone. The caller frees `steps`. */
struct step_list {
	struct step *steps;
	size_t count;
};

/* These read the task's totals. Each returns 0 or -errno. */
int steps_by_number(struct task *task, uint64_t first, uint64_t last, struct step_list *list);
int steps_within(struct task *task, int64_t from_ns, int64_t to_ns, struct step_list *list);

/* Times between which those two read events for these steps, which the pacer has counted. */
void steps_bracket(const struct pacer *pacer, uint64_t first, uint64_t last, int64_t *from_ns,
		   int64_t *to_ns);
