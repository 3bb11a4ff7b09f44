#include "lib/views/sums.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"

const char *const process_state_names[PROCESS_STATE_COUNT] = {
	[STATE_RUNNING] = "running",
	[STATE_EXITED] = "exited",
	[STATE_DIED] = "died",
	[STATE_DETACHED] = "detached",
};

static bool is_in_view(const struct view *view, int32_t rank)
{
	return view->rank == ALL_RANKS || view->rank == rank;
}

static int compare_rows_by_key(const void *left, const void *right)
{
	const struct row_key *a = &(*(const struct row *const *)left)->key;
	const struct row_key *b = &(*(const struct row *const *)right)->key;

	if (a->rank != b->rank)
		return ORDER(a->rank, b->rank);
	if (a->detail != b->detail)
		return ORDER(a->detail, b->detail);
	return a->name != b->name ? strcmp(a->name->text, b->name->text) : ORDER(a->api, b->api);
}

/* The longest first, and ties in a fixed order. */
static int compare_rows_by_time(const void *left, const void *right)
{
	const struct row *a = *(const struct row *const *)left;
	const struct row *b = *(const struct row *const *)right;

	return a->total_ns != b->total_ns ? ORDER(b->total_ns, a->total_ns)
					  : compare_rows_by_key(left, right);
}

struct sums sums_collect(const struct view *view, enum summary_table table, unsigned grouping)
{
	const struct map *rows = &view->summary->tables[table];
	struct sums sums = {0};

	for (size_t i = 0; i < rows->count; i++) {
		const struct row *row = rows->values[i];
		const struct row_key key = {
			.name = grouping & BY_NAME ? row->key.name : &name_empty,
			.detail = grouping & BY_DETAIL ? row->key.detail : 0,
			.rank = grouping & BY_RANK ? row->key.rank : 0,
			.api = grouping & BY_API ? row->key.api : API_NONE,
		};

		if (!row->count || !is_in_view(view, row->key.rank))
			continue;

		struct sum *sum = map_get(&sums.map, &key, sizeof(key), sizeof(*sum));

		sum->merged += row->rank_count ? row->rank_count : 1;
		sum->row.key = key;
		row_merge(&sum->row, row);
		sums.total_ns += row->total_ns;
	}
	sums.sorted = (struct sum **)sums.map.values;
	sums.count = sums.map.count;
	/* A sum begins with its row, so the rows' comparisons fit. */
	ARRAY_SORT(sums.sorted, sums.count,
		   grouping & BY_API ? compare_rows_by_time : compare_rows_by_key);
	return sums;
}

void sums_free(struct sums *sums)
{
	for (size_t i = 0; i < sums->count; i++)
		histogram_free(&sums->sorted[i]->row.histogram);
	map_free(&sums->map);
}

static int compare_processes(const void *left, const void *right)
{
	const struct process_info *a = &(*(const struct process_row *const *)left)->info;
	const struct process_info *b = &(*(const struct process_row *const *)right)->info;

	if (a->rank != b->rank)
		return ORDER(a->rank, b->rank);
	if (a->host != b->host)
		return strcmp(a->host->text, b->host->text);
	return a->pid != b->pid ? ORDER(a->pid, b->pid) : ORDER(a->key, b->key);
}

const struct process_row **sorted_processes(const struct view *view, size_t *count)
{
	const struct map *processes = &view->summary->processes;
	const struct process_row **sorted = NULL;

	*count = 0;
	for (size_t i = 0; i < processes->count; i++) {
		const struct process_row *row = processes->values[i];

		if (is_in_view(view, row->info.rank))
			*ARRAY_PUSH(sorted, *count) = row;
	}
	ARRAY_SORT(sorted, *count, compare_processes);
	return sorted;
}

static void add_process(struct rank_sum *sum, const struct process_row *row, int64_t now_ns)
{
	sum->rank = row->info.rank;
	sum->host = row->info.host;
	sum->processes[row->state]++;
	sum->events += row->events;
	sum->lost += row->lost;
	sum->mpi_ns += row->mpi_ns;
	sum->recorded_ns += row->recorded_ns;
	if (row->recorded_since != NOT_RECORDING && now_ns > row->recorded_since)
		sum->recorded_ns += (uint64_t)(now_ns - row->recorded_since);
}

static void add_kernel(struct rank_sum *sum, const struct row *row)
{
	sum->device_ns += row->total_ns;
	for (size_t i = 0; row && i < TOP_KERNELS; i++) {
		const struct row *held = sum->top_kernels[i];

		if (!held || compare_rows_by_time(&row, &held) < 0) {
			sum->top_kernels[i] = row;
			row = held;
		}
	}
}

static void set_setup_apart(const struct map *calls, const struct map *ranks)
{
	for (size_t i = 0; i < calls->count; i++) {
		const struct row *row = calls->values[i];
		struct rank_sum *sum = map_find(ranks, &row->key.rank, sizeof(row->key.rank));

		if (!sum || row->key.api != WORLD_API || !call_opens_or_closes_world(row->key.name))
			continue;
		sum->mpi_setup_ns += row->total_ns;
		sum->mpi_ns -= row->total_ns < sum->mpi_ns ? row->total_ns : sum->mpi_ns;
	}
}

void rank_sums_collect(const struct view *view, struct map *ranks)
{
	const struct map *kernels = &view->summary->tables[TABLE_KERNELS];
	size_t count;
	const struct process_row **processes = sorted_processes(view, &count);

	*ranks = (struct map){0};
	for (size_t i = 0; i < count; i++)
		add_process(map_get(ranks, &processes[i]->info.rank, sizeof(int32_t),
				    sizeof(struct rank_sum)),
			    processes[i], view->now_ns);
	free(processes);
	set_setup_apart(&view->summary->tables[TABLE_CALLS], ranks);
	for (size_t i = 0; i < kernels->count; i++) {
		const struct row *row = kernels->values[i];
		struct rank_sum *sum = map_find(ranks, &row->key.rank, sizeof(row->key.rank));

		if (sum)
			add_kernel(sum, row);
	}
}

double percent_of(uint64_t part, uint64_t whole)
{
	if (!part)
		return 0;
	return part >= whole ? 100 : 100 * (double)part / (double)whole;
}
