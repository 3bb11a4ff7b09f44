#include "fs/cli/common/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/alerts/cells.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/views/snapshot.h"
#include "lib/views/sums.h"

#define MOST_ROWS 8
#define MOST_ALERTS 20
#define NAME_BYTES 100

static double share(const struct item *item, enum measure part, double whole)
{
	return percent_of((uint64_t)item->value[part], (uint64_t)whole);
}

static void put_name(struct buffer *out, const char *name)
{
	const size_t size = whole_characters(name, NAME_BYTES);

	buffer_printf(out, "  %.*s%s", (int)size, name, name[size] ? "..." : "");
}

static void put_durations(struct buffer *out, const struct snapshot *snapshot, enum subject subject,
			  const char *heading)
{
	const struct item_list list = snapshot_list(snapshot, NULL, subject);

	if (list.count)
		buffer_printf(out, "\n%9s %6s %7s %9s  %s\n", "TOTAL", "SHARE", "CALLS", "MEAN",
			      heading);
	for (size_t i = 0; i < list.count && i < MOST_ROWS; i++) {
		const struct item *item = &list.items[i];
		const double ns = item->value[MEASURE_TIME], bytes = item->value[MEASURE_BYTES];

		buffer_printf(out, "%9s %5.1f%% %7s %9s", readable_duration(ns).text,
			      share(item, MEASURE_TIME, list.sum.value[MEASURE_TIME]),
			      readable_count(item->value[MEASURE_COUNT]).text,
			      readable_duration(ns / item->value[MEASURE_COUNT]).text);
		put_name(out, item->name);
		if (bytes > 0 && ns > 0)
			buffer_printf(out, ": %s at %s/s", readable_size(bytes).text,
				      readable_size(bytes * NS_PER_S / ns).text);
		buffer_putc(out, '\n');
	}
	if (list.count > MOST_ROWS)
		buffer_printf(out, "%36sand %zu more\n", "", list.count - MOST_ROWS);
	free(list.items);
}

static void put_mpi(struct buffer *out, const struct item_list *ranks)
{
	const struct item *least = ranks->items, *most = ranks->items;

	for (size_t i = 0; i < ranks->count; i++) {
		if (item_mpi_share(&ranks->items[i]) < item_mpi_share(least))
			least = &ranks->items[i];
		if (item_mpi_share(&ranks->items[i]) > item_mpi_share(most))
			most = &ranks->items[i];
	}
	buffer_printf(out, "In MPI: %.0f%% of the time", item_mpi_share(&ranks->sum));
	if (least != most)
		buffer_printf(out, ", from %.0f%% on rank %d to %.0f%% on rank %d",
			      item_mpi_share(least), least->rank, item_mpi_share(most), most->rank);
	buffer_putc(out, '\n');
}

static void put_overview(struct buffer *out, const struct snapshot *snapshot, const char *session,
			 const char *status)
{
	const struct item_list ranks = snapshot_list(snapshot, NULL, SUBJECT_RANKS);
	const double lost = status_number(status, "lost");
	SCOPED char *hint = status_value(status, "hint"), *unseen = status_value(status, "unseen");

	buffer_printf(out, "gputrace: session %s: %zu rank%s, %s events, %.0f lost\n", session,
		      ranks.count, ranks.count == 1 ? "" : "s",
		      readable_count(status_number(status, "events")).text, lost);
	if (lost > 0)
		buffer_puts(
			out,
			"The totals lack the lost events. To lose none, see `buffer` and `overflow` in gputracefs(5).\n");
	if (status_number(status, "ranks_absent") > 0)
		buffer_printf(
			out,
			"The totals lack %.0f of the job's ranks. If they ran on other nodes, `gputrace -s %s cluster` collects them.\n",
			status_number(status, "ranks_absent"), session);
	if (unseen)
		buffer_printf(
			out,
			"The totals lack calls that could not be seen (%s): `gputrace -s %s cat log` says why.\n",
			unseen, session);
	if (hint)
		buffer_printf(out, "No kernels: %s\n", hint);
	if (ranks.count && ranks.sum.value[MEASURE_MPI_TIME] > 0)
		put_mpi(out, &ranks);
	if (ranks.sum.value[MEASURE_MESSAGES] > 0)
		buffer_printf(out, "Messages: %s, %s\n",
			      readable_count(ranks.sum.value[MEASURE_MESSAGES]).text,
			      readable_size(ranks.sum.value[MEASURE_BYTES]).text);
	free(ranks.items);
}

/* They come last, where the eye falls. */
static void put_alerts(struct buffer *out, const struct invocation *invocation)
{
	SCOPED_BUFFER table = {0};
	struct failure why;
	size_t count = 0;

	if (cli_ask(invocation, "cat", "alerts", &table, &why)) {
		buffer_printf(out, "\nThe alerts cannot be read: %s\n", why.text);
		return;
	}

	char *rest = buffer_text(&table);

	for (struct alert_cells row; alert_cells_read(&rest, &row);) {
		if (count++ >= MOST_ALERTS)
			continue;
		buffer_printf(out, "%s%s", count == 1 ? "\nALERTS\n" : "", row.kind);
		if (*row.ranks)
			buffer_printf(out, ", rank%s %s", strpbrk(row.ranks, ",-") ? "s" : "",
				      row.ranks);
		if (*row.site)
			buffer_printf(out, ", at %s", row.site);
		buffer_printf(out, ": %s\n", row.text);
	}
	if (count > MOST_ALERTS)
		buffer_printf(out, "and %zu more: `gputrace -s %s cat alerts`\n",
			      count - MOST_ALERTS, invocation->session);
}

static void put_why(struct buffer *out, const struct invocation *invocation)
{
	struct failure why;

	buffer_putc(out, '\n');
	if (cli_ask(invocation, "cat", "why", out, &why))
		buffer_printf(out, "unknown: %s\n", why.text);
}

void print_summary(const struct invocation *invocation)
{
	SCOPED_BUFFER metrics = {0}, status = {0}, out = {0};
	struct snapshot snapshot = {0};
	struct failure why;

	if (cli_ask(invocation, "cat", "metrics", &metrics, &why) ||
	    cli_ask(invocation, "cat", "status", &status, &why)) {
		cli_say("no summary: %s", why.text);
	} else {
		snapshot_read(&snapshot, buffer_text(&metrics));
		put_overview(&out, &snapshot, invocation->session, buffer_text(&status));
		if (snapshot.items[SUBJECT_RANKS].count)
			put_why(&out, invocation);
		put_durations(&out, &snapshot, SUBJECT_KERNELS, "KERNEL");
		put_durations(&out, &snapshot, SUBJECT_COPIES, "COPY");
		put_durations(&out, &snapshot, SUBJECT_CALLS, "HOST CALL");
		put_durations(&out, &snapshot, SUBJECT_RANGES, "RANGE");
		put_alerts(&out, invocation);
		fputs(buffer_text(&out), stderr);
	}
	snapshot_free(&snapshot);
}
