/* The session files that are tables of totals. */
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/text/table.h"
#include "lib/views/sums.h"

static void render_durations(const struct view *view, enum summary_table which, struct buffer *out)
{
	struct sums sums = sums_collect(view, which, BY_NAME | BY_API);
	struct table table;

	table_begin(&table, "TOTAL_NS PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API NAME");
	for (size_t i = 0; i < sums.count; i++) {
		const struct row *row = &sums.sorted[i]->row;

		table_count(&table, row->total_ns);
		table_figure(&table, "%.2f", percent_of(row->total_ns, sums.total_ns));
		table_count(&table, row->count);
		table_count(&table, row->count ? row->total_ns / row->count : 0);
		table_count(&table, row->min_ns);
		table_count(&table, row->max_ns);
		table_count(&table, row_p99(row));
		table_count(&table, sums.sorted[i]->merged);
		table_text(&table, api_names[row->key.api]);
		table_text(&table, row->key.name->text);
	}
	table_finish(&table, out);
	sums_free(&sums);
}

void render_kernels(const struct view *view, struct buffer *out)
{
	render_durations(view, TABLE_KERNELS, out);
}

void render_calls(const struct view *view, struct buffer *out)
{
	render_durations(view, TABLE_CALLS, out);
}

void render_ranges(const struct view *view, struct buffer *out)
{
	render_durations(view, TABLE_RANGES, out);
}

void render_copies(const struct view *view, struct buffer *out)
{
	struct sums sums = sums_collect(view, TABLE_COPIES, BY_DETAIL | BY_API);
	struct table table;

	table_begin(&table, "TOTAL_NS CALLS BYTES BYTES_PER_S API KIND");
	for (size_t i = 0; i < sums.count; i++) {
		const struct row *row = &sums.sorted[i]->row;
		const uint64_t kind = (uint64_t)row->key.detail;

		table_count(&table, row->total_ns);
		table_count(&table, row->count);
		table_count(&table, row->bytes);
		if (row->total_ns)
			table_figure(&table, "%.0f",
				     (double)row->bytes * NS_PER_S / (double)row->total_ns);
		else
			table_figure(&table, "-");
		table_text(&table, api_names[row->key.api]);
		table_text(&table, kind < COPY_KIND_COUNT ? copy_kind_names[kind] : "");
	}
	table_finish(&table, out);
	sums_free(&sums);
}

void render_messages(const struct view *view, struct buffer *out)
{
	struct sums sums = sums_collect(view, TABLE_MESSAGES, BY_RANK | BY_DETAIL);
	struct table table;

	table_begin(&table, "SRC DST MESSAGES BYTES");
	for (size_t i = 0; i < sums.count; i++) {
		const struct row *row = &sums.sorted[i]->row;

		table_integer(&table, row->key.rank);
		table_integer(&table, row->key.detail);
		table_count(&table, row->count);
		table_count(&table, row->bytes);
	}
	table_finish(&table, out);
	sums_free(&sums);
}

void render_ranks(const struct view *view, struct buffer *out)
{
	size_t count;
	const struct process_row **rows = sorted_processes(view, &count);
	struct table table;

	table_begin(&table, "RANK HOST PID STATE EVENTS LOST COMMAND");
	for (size_t i = 0; i < count; i++) {
		table_integer(&table, rows[i]->info.rank);
		table_text(&table, rows[i]->info.host->text);
		table_integer(&table, rows[i]->info.pid);
		table_text(&table, process_state_names[rows[i]->state]);
		table_count(&table, rows[i]->events);
		table_count(&table, rows[i]->lost);
		table_text(&table, rows[i]->info.command->text);
	}
	table_finish(&table, out);
	free(rows);
}
