#include "lib/views/collectives.h"

#include <inttypes.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/views/sums.h"

#define MOST_COMMUNICATORS 8
#define MOST_OPERATIONS 6
#define MOST_RANK_RANGES 6
#define NAME_CHARACTERS 40

static bool is_on(const struct row *row, const struct row_key *communicator)
{
	return row->key.detail == communicator->detail && row->key.api == communicator->api;
}

static void put_heading(struct buffer *out, const struct map *rows,
			const struct row_key *communicator)
{
	int32_t *ranks = NULL;
	size_t count = 0;

	for (size_t i = 0; i < rows->count; i++) {
		const struct row *row = rows->values[i];

		if (is_on(row, communicator))
			*ARRAY_PUSH(ranks, count) = row->key.rank;
	}
	ARRAY_SORT(ranks, count, compare_int32);
	if (comm_is_world(communicator->api, (uint64_t)communicator->detail))
		buffer_puts(out, WORLD_NAME);
	else if ((uint64_t)communicator->detail == FOLDED_COMMS)
		buffer_printf(out, "other %s communicators", api_names[communicator->api]);
	else
		buffer_printf(out, "%s comm %" PRId64, api_names[communicator->api],
			      communicator->detail);
	buffer_puts(out, ", ranks ");
	format_rank_list(out, ranks, count, MOST_RANK_RANGES);
	buffer_puts(out, "\\l");
	free(ranks);
}

static size_t put_operations(struct buffer *out, const struct sums *operations,
			     const struct row_key *communicator)
{
	size_t count = 0;

	for (size_t i = 0; i < operations->count; i++) {
		const struct row *row = &operations->sorted[i]->row;
		const double ranks = (double)operations->sorted[i]->merged;

		if (!is_on(row, communicator) || ++count > MOST_OPERATIONS)
			continue;
		buffer_puts(out, "    ");
		escape_dot(out, row->key.name->text, NAME_CHARACTERS);
		buffer_printf(out, " \xc3\x97%s: %s, %s\\l",
			      readable_count((double)row->count / ranks).text,
			      readable_duration((double)row->total_ns / ranks).text,
			      readable_size((double)row->bytes / ranks).text);
	}
	if (count <= MOST_OPERATIONS)
		return count;
	buffer_printf(out, "    and %zu more\\l", count - MOST_OPERATIONS);
	return MOST_OPERATIONS + 1;
}

size_t describe_collectives(struct buffer *out, const struct view *view)
{
	struct sums communicators = sums_collect(view, TABLE_COLLECTIVES, BY_API | BY_DETAIL);
	struct sums operations =
		sums_collect(view, TABLE_COLLECTIVES, BY_API | BY_DETAIL | BY_NAME);
	size_t lines = 0;

	if (communicators.count) {
		buffer_puts(out, "Collectives, for the mean rank\\l");
		lines++;
	}
	for (size_t i = 0; i < communicators.count && i < MOST_COMMUNICATORS; i++) {
		const struct row_key *key = &communicators.sorted[i]->row.key;

		put_heading(out, &view->summary->tables[TABLE_COLLECTIVES], key);
		lines += 1 + put_operations(out, &operations, key);
	}
	if (communicators.count > MOST_COMMUNICATORS) {
		buffer_printf(out, "and %zu more communicators, which took less time\\l",
			      communicators.count - MOST_COMMUNICATORS);
		lines++;
	}
	sums_free(&operations);
	sums_free(&communicators);
	return lines;
}
