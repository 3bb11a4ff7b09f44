/* Lists of ranks, as the diagnosis prints them. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

struct group;
struct job;

struct rank_list {
	int32_t *ranks;
	size_t count;
};

void rank_list_add(struct rank_list *list, int32_t rank);
void rank_list_add_group(struct rank_list *list, const struct group *group);

/*
 * These two print the list in order and without repeats, and free it.
 * For scripts: 0,1,2. A very long list has ranges, and after `most` of them it says "...".
 */
void rank_list_plain(struct buffer *out, struct rank_list *list, size_t most);

/* For people: "rank 2", "ranks 0-2,7"; capitalised on request. Returns how many there were. */
size_t rank_list_phrase(struct buffer *out, struct rank_list *list, bool capital);

/* "deadlock: ranks 0,1", "blocked by: ranks 2" or "stalled: ranks 0,1", for a job that has a
 * verdict. */
void put_verdict(struct buffer *out, const struct job *job, size_t most);
