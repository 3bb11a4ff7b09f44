#include "lib/views/snapshot.h"

#include <string.h>

#include "lib/abi/clock.h"
#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/views/sums.h"

static const struct family {
	const char *name;
	enum subject subject;
	enum measure measure;
} families[] = {
	{"gputrace_events_total", SUBJECT_SESSION, MEASURE_COUNT},
	{"gputrace_rank_events_total", SUBJECT_RANKS, MEASURE_COUNT},
	{"gputrace_rank_lost_events_total", SUBJECT_RANKS, MEASURE_LOST},
	{"gputrace_rank_recorded_seconds_total", SUBJECT_RANKS, MEASURE_TIME},
	{"gputrace_rank_device_seconds_total", SUBJECT_RANKS, MEASURE_DEVICE_TIME},
	{"gputrace_rank_mpi_seconds_total", SUBJECT_RANKS, MEASURE_MPI_TIME},
	{"gputrace_rank_mpi_setup_seconds_total", SUBJECT_RANKS, MEASURE_MPI_SETUP_TIME},
	{"gputrace_sent_messages_total", SUBJECT_RANKS, MEASURE_MESSAGES},
	{"gputrace_sent_bytes_total", SUBJECT_RANKS, MEASURE_BYTES},
	{"gputrace_kernel_launches_total", SUBJECT_KERNELS, MEASURE_COUNT},
	{"gputrace_kernel_seconds_total", SUBJECT_KERNELS, MEASURE_TIME},
	{"gputrace_calls_total", SUBJECT_CALLS, MEASURE_COUNT},
	{"gputrace_call_seconds_total", SUBJECT_CALLS, MEASURE_TIME},
	{"gputrace_ranges_total", SUBJECT_RANGES, MEASURE_COUNT},
	{"gputrace_range_seconds_total", SUBJECT_RANGES, MEASURE_TIME},
	{"gputrace_copies_total", SUBJECT_COPIES, MEASURE_COUNT},
	{"gputrace_copy_bytes_total", SUBJECT_COPIES, MEASURE_BYTES},
	{"gputrace_copy_seconds_total", SUBJECT_COPIES, MEASURE_TIME},
};

/* The labels have a comma before each but the session's, and a quote in a value is escaped. */
static char *label_value(const char *labels, const char *label)
{
	const char *at = strstr(labels, label);
	struct buffer value = {0};

	for (at = at ? at + strlen(label) : ""; *at && *at != '"'; at++) {
		at += *at == '\\' && at[1];
		buffer_putc(&value, *at);
	}
	return buffer_text(&value);
}

static struct item *item_of(struct snapshot *snapshot, enum subject subject, const char *labels)
{
	static const char *const name_labels[SUBJECT_COUNT] = {
		[SUBJECT_RANKS] = ",host=\"", [SUBJECT_COPIES] = ",kind=\""};
	struct map *items = &snapshot->items[subject];
	struct item *item;

	if (subject == SUBJECT_RANKS) {
		SCOPED char *text = label_value(labels, ",rank=\"");
		const int32_t rank = (int32_t)strtol(text, NULL, 10);

		item = map_get(items, &rank, sizeof(rank), sizeof(*item));
		item->rank = rank;
	} else {
		item = map_get(items, labels, strlen(labels), sizeof(*item));
	}
	if (!item->name)
		item->name = label_value(labels,
					 name_labels[subject] ? name_labels[subject] : ",name=\"");
	return item;
}

static void read_line(struct snapshot *snapshot, char *line)
{
	char *labels = strchr(line, '{'), *end = strrchr(line, '}');

	if (!labels || !end || end < labels)
		return;
	*labels++ = *end++ = '\0';
	for (const struct family *at = families; at < families + COUNT_OF(families); at++)
		if (!strcmp(line, at->name))
			item_of(snapshot, at->subject, labels)->value[at->measure] =
				strtod(end, NULL) * (strstr(line, "_seconds") ? NS_PER_S : 1);
}

void snapshot_read(struct snapshot *snapshot, char *metrics)
{
	while (metrics)
		read_line(snapshot, strsep(&metrics, "\n"));
}

void snapshot_free(struct snapshot *snapshot)
{
	for (struct map *items = snapshot->items; items < snapshot->items + SUBJECT_COUNT;
	     items++) {
		for (size_t i = 0; i < items->count; i++)
			free(((struct item *)items->values[i])->name);
		map_free(items);
	}
}

double item_mpi_share(const struct item *rank)
{
	const double whole_ns = rank->value[MEASURE_TIME] - rank->value[MEASURE_MPI_SETUP_TIME];

	return percent_of((uint64_t)rank->value[MEASURE_MPI_TIME],
			  whole_ns > 0 ? (uint64_t)whole_ns : 0);
}

struct item *snapshot_rank(const struct snapshot *snapshot, int32_t rank)
{
	return map_find(&snapshot->items[SUBJECT_RANKS], &rank, sizeof(rank));
}

static const struct item *counterpart(const struct snapshot *snapshot, enum subject subject,
				      const struct item *item)
{
	if (!snapshot)
		return NULL;
	if (subject == SUBJECT_RANKS)
		return snapshot_rank(snapshot, item->rank);
	return map_find(&snapshot->items[subject], map_key(item), strlen(map_key(item)));
}

static int compare_items(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	if (a->rank != b->rank)
		return ORDER(a->rank, b->rank);

	const int order = ORDER(b->value[MEASURE_TIME], a->value[MEASURE_TIME]);

	return order ? order : strcmp(a->name, b->name);
}

struct item_list snapshot_list(const struct snapshot *now, const struct snapshot *before,
			       enum subject subject)
{
	struct item_list list = {0};

	for (size_t i = 0; i < now->items[subject].count; i++) {
		const struct item *latest = now->items[subject].values[i];
		const struct item *earlier = counterpart(before, subject, latest);
		struct item item = *latest;

		for (size_t j = 0; j < MEASURES; j++) {
			const double base = earlier ? earlier->value[j] : 0;

			item.value[j] = item.value[j] > base ? item.value[j] - base : 0;
			list.sum.value[j] += item.value[j];
		}
		if (item.value[MEASURE_COUNT] > 0 || subject == SUBJECT_RANKS)
			*ARRAY_PUSH(list.items, list.count) = item;
	}
	ARRAY_SORT(list.items, list.count, compare_items);
	return list;
}
