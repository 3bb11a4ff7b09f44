/* Numbers, durations, sizes and rank lists, as users type and read them. */
#pragma once

#include "lib/abi/rank_set.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

/* Each returns 0, or -EINVAL with the reason. `what` names the number in that reason. */
int parse_integer(const char *word, const char *what, int64_t least, int64_t most, int64_t *value,
		  struct failure *why);
int parse_duration(const char *word, int64_t *ns, struct failure *why);
int parse_size(const char *word, uint64_t *bytes, struct failure *why);
int parse_ranks(const char *word, struct rank_set *ranks, struct failure *why);

/* Returned by value, so that several fit in one printf: exact_size(n).text */
struct quantity {
	char text[32];
};

/* In the largest unit that loses nothing, so that they parse back: 1500ms, 8M. */
struct quantity exact_duration(int64_t ns);
struct quantity exact_size(uint64_t bytes);

/* To three digits: 1.50 s, 8.00 MiB, 12.3 k. */
struct quantity readable_duration(double ns);
struct quantity readable_size(double bytes);
struct quantity readable_count(double count);

void format_ranks(struct buffer *out, const struct rank_set *ranks);

/* Sorted ranks, as 0-3,8. After `most` items it says "...". */
void format_rank_list(struct buffer *out, const int32_t *ranks, size_t count, size_t most);
