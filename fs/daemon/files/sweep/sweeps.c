#include "fs/daemon/files/sweep/sweeps.h"

#include <string.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"

#define LIFE_NS (2 * NS_PER_S)
/* One that is out of date before so many ranks were read from it was not worth making. */
#define WORTHWHILE_READS 8

/* While these stay, so do the tables and the reports. */
struct version {
	uint64_t events, first_sequence, node_count;
};

struct sweep {
	struct version version;
	int32_t first_rank;
	bool is_being_made, has_begun, has_failed;
	bool was_in_vain; /* as in a job that runs; it stays so until the reading pauses */
	unsigned reads;
	/* Once it has begun, one of these: */
	struct summary *summary; /* with each table's rows in the order of their ranks */
	struct buffer texts;
	struct map text_by_rank; /* of struct reader, into those */
	uid_t payer;
	uint64_t charge;
};

struct sweeps {
	pthread_mutex_t lock; /* guards the rest; only the quotas' is taken under it */
	struct map by_file;   /* of struct sweep */
	unsigned makers;      /* who are making one, with the lock open */
	struct map ranks;
	int64_t used_ns, listed_ns; /* CLOCK_MONOTONIC */
};

struct sweeps *sweeps_new(void)
{
	struct sweeps *sweeps = must_calloc(1, sizeof(*sweeps));

	pthread_mutex_init(&sweeps->lock, NULL);
	return sweeps;
}

static void empty(struct sweep *sweep)
{
	if (sweep->summary)
		summary_free(sweep->summary);
	sweep->summary = NULL;
	buffer_free(&sweep->texts);
	map_free(&sweep->text_by_rank);
	quota_return(sweep->payer, QUOTA_COPY_BYTES, sweep->charge);
	sweep->charge = 0;
}

static void forget_all(struct sweeps *sweeps)
{
	for (size_t i = 0; i < sweeps->by_file.count; i++)
		empty(sweeps->by_file.values[i]);
	map_free(&sweeps->by_file);
	map_free(&sweeps->ranks);
}

void sweeps_free(struct sweeps *sweeps)
{
	forget_all(sweeps);
	pthread_mutex_destroy(&sweeps->lock);
	free(sweeps);
}

bool sweeps_expire(struct sweeps *sweeps)
{
	if (pthread_mutex_trylock(&sweeps->lock))
		return false;

	const bool is_over = !sweeps->makers && monotonic_ns() - sweeps->used_ns >= LIFE_NS;

	if (is_over)
		forget_all(sweeps);
	pthread_mutex_unlock(&sweeps->lock);
	return is_over;
}

static void unlock_used(struct sweeps *sweeps)
{
	sweeps->used_ns = monotonic_ns();
	pthread_mutex_unlock(&sweeps->lock);
}

static struct version version_of(struct session *session)
{
	struct summary *counts = nodes_summary(session->nodes, 0);
	const struct version version = {counts->events, store_totals(session->store).first_sequence,
					nodes_survey(session->nodes).count};

	summary_free(counts);
	return version;
}

static int32_t rank_of(const void *row)
{
	return ((const struct row *)row)->key.rank;
}

static int compare_ranks(const void *left, const void *right)
{
	return ORDER(rank_of(*(void *const *)left), rank_of(*(void *const *)right));
}

static size_t copy_totals(struct sweep *sweep, struct session *session,
			  const struct session_file *file)
{
	sweep->summary = nodes_summary(session->nodes, file->parts);
	for (enum summary_table table = 0; table < TABLE_COUNT; table++)
		ARRAY_SORT(sweep->summary->tables[table].values,
			   sweep->summary->tables[table].count, compare_ranks);
	return summary_bytes(sweep->summary);
}

static size_t make_texts(struct sweep *sweep, struct session *session, const struct caller *caller,
			 const struct session_file *file)
{
	const struct report report = {file->name, file->of_each_rank, .window = WHOLE_SESSION};
	struct failure why;

	sweep->has_failed = report_read(session, caller, &report, &sweep->texts, &why) != 0;
	for (struct reader in = reader_of(sweep->texts.data, sweep->texts.size);
	     reader_left(&in);) {
		const int32_t rank = (int32_t)get_number(&in);

		*(struct reader *)map_get(&sweep->text_by_rank, &rank, sizeof(rank),
					  sizeof(struct reader)) = get_bytes(&in);
	}
	return sweep->texts.capacity;
}

/* One that fails, or is too large, leaves each rank to be made alone. */
static void begin(struct sweep *sweep, struct session *session, const struct caller *caller,
		  const struct session_file *file)
{
	const size_t bytes = file->of_totals ? copy_totals(sweep, session, file)
					     : make_texts(sweep, session, caller, file);
	struct failure why;

	sweep->has_begun = true;
	sweep->payer = access_get(session->access).owner;
	sweep->has_failed = sweep->has_failed || bytes > LIMIT_MERGED_BYTES ||
			    quota_take(sweep->payer, QUOTA_COPY_BYTES, bytes, &why);
	if (sweep->has_failed)
		empty(sweep);
	else
		sweep->charge = bytes;
}

/* Other readers meanwhile make their own ranks, so that none waits for a slow report. */
static void begin_apart(struct sweep *sweep, struct session *session, const struct caller *caller,
			const struct session_file *file)
{
	struct sweeps *sweeps = session->sweeps;
	struct sweep made = *sweep;

	sweep->is_being_made = true;
	sweeps->makers++;
	pthread_mutex_unlock(&sweeps->lock);
	begin(&made, session, caller, file);
	pthread_mutex_lock(&sweeps->lock);
	sweeps->makers--;
	*sweep = made;
}

static size_t count_rows_below(const struct map *table, int32_t rank)
{
	size_t low = 0;

	for (size_t high = table->count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (rank_of(table->values[middle]) < rank)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void render(const struct sweep *sweep, const struct session *session,
		   const struct session_file *file, int32_t rank, struct buffer *out)
{
	if (!sweep->summary) {
		const struct reader *text = map_find(&sweep->text_by_rank, &rank, sizeof(rank));

		if (text)
			buffer_append(out, text->at, reader_left(text));
		return;
	}

	struct summary narrowed = *sweep->summary;

	for (struct map *table = narrowed.tables; table < narrowed.tables + TABLE_COUNT; table++) {
		const size_t first = count_rows_below(table, rank);

		table->count = count_rows_below(table, rank + 1) - first;
		table->values = table->count ? table->values + first : NULL;
	}
	file_render_totals(file, session, (struct view){.summary = &narrowed, rank}, out);
}

bool sweep_read(struct session *session, const struct caller *caller,
		const struct session_file *file, int32_t rank, struct buffer *out)
{
	struct sweeps *sweeps = session->sweeps;
	const struct version version = version_of(session);

	pthread_mutex_lock(&sweeps->lock);

	struct sweep *sweep = map_get(&sweeps->by_file, &file, sizeof(file), sizeof(*sweep));

	if (!sweep->is_being_made && memcmp(&sweep->version, &version, sizeof(version)) != 0) {
		empty(sweep);
		*sweep = (struct sweep){
			version, .first_rank = rank,
			.was_in_vain = sweep->was_in_vain ||
				       (sweep->has_begun && sweep->reads < WORTHWHILE_READS)};
	}
	if (!sweep->is_being_made && !sweep->has_begun && !sweep->was_in_vain &&
	    rank != sweep->first_rank)
		begin_apart(sweep, session, caller, file);

	const bool has_it = sweep->has_begun && !sweep->has_failed;

	sweep->reads += has_it;
	if (has_it)
		render(sweep, session, file, rank, out);
	unlock_used(sweeps);
	return has_it;
}

int32_t *sweep_list_ranks(struct session *session, size_t *count)
{
	struct summary *summary = nodes_summary(session->nodes, PART_PROCESSES);
	struct sweeps *sweeps = session->sweeps;
	struct map found = {0};
	int32_t *ranks = NULL;

	*count = 0;
	for (size_t i = 0; i < summary->processes.count; i++) {
		const int32_t rank =
			((const struct process_row *)summary->processes.values[i])->info.rank;

		if (rank >= 0 && !map_find(&found, &rank, sizeof(rank))) {
			map_add(&found, &rank, sizeof(rank), 1);
			*ARRAY_PUSH(ranks, *count) = rank;
		}
	}
	summary_free(summary);
	ARRAY_SORT(ranks, *count, compare_int32);
	pthread_mutex_lock(&sweeps->lock);
	map_free(&sweeps->ranks);
	sweeps->ranks = found;
	sweeps->listed_ns = monotonic_ns();
	unlock_used(sweeps);
	return ranks;
}

bool sweep_has_rank(struct session *session, int32_t rank)
{
	struct sweeps *sweeps = session->sweeps;
	size_t count;

	pthread_mutex_lock(&sweeps->lock);

	const bool was_listed = monotonic_ns() - sweeps->listed_ns < LIFE_NS &&
				map_find(&sweeps->ranks, &rank, sizeof(rank));

	unlock_used(sweeps);
	if (was_listed)
		return true;

	SCOPED int32_t *ranks = sweep_list_ranks(session, &count);

	return count && bsearch(&rank, ranks, count, sizeof(rank), compare_int32);
}
