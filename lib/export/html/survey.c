#include "lib/export/html/survey.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/base/readings.h"
#include "lib/timeline/scan.h"

#define OVERVIEW_COLUMNS 512
#define SIZE_CLASSES 64
#define MOST_COUNTERS 24
#define COUNTER_COLUMNS 128

enum use {
	USE_COMMUNICATION,
	USE_KERNELS,
	USE_COUNT
};

/* Class n has the sizes of n bits. */
struct size_class {
	uint64_t count;
	double bytes;
};

struct extreme {
	double value;
	int32_t rank, device;
};

/* All readings of one name in one column. */
struct point {
	struct extreme least, most;
	double sum;
	uint64_t count;
};

struct survey {
	const struct window *window;
	const struct grid_rows *rows;
	struct axis axis; /* empty until the first block that has work */
	int64_t end_ns, work_from_ns, work_to_ns;
	float **planes; /* by row and use */
	struct size_class sends[SIZE_CLASSES], collectives[SIZE_CLASSES];
	struct map counters; /* of COUNTER_COLUMNS points, by name */
	struct findings *findings;
};

static void add_size(struct survey *survey, struct size_class *classes, int64_t bytes)
{
	struct size_class *class = &classes[bytes > 0 ? 64 - __builtin_clzll((uint64_t)bytes) : 0];

	class->count++;
	class->bytes += (double)MAX(bytes, 0);
	survey->findings->has_sizes = true;
}

static void add_reading(struct survey *survey, const struct reading *reading, int64_t ts,
			int32_t rank)
{
	const size_t length = strlen(reading->name);
	const struct extreme found = {reading->value, rank, reading->device};

	if (!isfinite(found.value) || (survey->counters.count == MOST_COUNTERS &&
				       !map_find(&survey->counters, reading->name, length)))
		return;

	struct point *point =
		map_get(&survey->counters, reading->name, length, COUNTER_COLUMNS * sizeof(*point));

	point += axis_column(survey->axis, ts) / (GRID_COLUMNS / COUNTER_COLUMNS);
	if (!point->count || found.value < point->least.value)
		point->least = found;
	if (!point->count || found.value > point->most.value)
		point->most = found;
	point->sum += found.value;
	point->count++;
	survey->findings->has_counters = true;
}

static void add_readings(struct survey *survey, const struct event *event, int32_t rank)
{
	struct reading readings[READINGS_MAX];

	for (size_t i = readings_of(event, readings); i--;)
		add_reading(survey, &readings[i], event->ts, rank);
}

/* A device's events are its daemon's, so it goes by the first of the ranks that use it. */
static void add_device(struct survey *survey, const struct event *event)
{
	const char *ranks = event->field[DEVICE_RANKS].text->text;
	const int32_t rank = isdigit((uint8_t)*ranks) ? (int32_t)strtol(ranks, NULL, 10) : -1;

	if (event->ts >= survey->axis.from_ns &&
	    event->ts < survey->axis.from_ns + survey->axis.length_ns &&
	    rank_set_has(&survey->window->ranks, rank))
		add_readings(survey, event, rank);
}

/* USE_COUNT if it is of neither. */
static enum use use_of(const struct event *event)
{
	if (event->type == EVENT_KERNEL)
		return kernel_communicates(event->name) ? USE_COMMUNICATION : USE_KERNELS;
	return api_communicates_on_host(event->api) && !(event->flags & EVENT_NESTED)
		       ? USE_COMMUNICATION
		       : USE_COUNT;
}

static void add_span(struct survey *survey, const struct event *event, ptrdiff_t row)
{
	const enum use use = use_of(event);

	if (event->type == EVENT_CALL && call_opens_or_closes_world(event->name))
		return;
	survey->work_from_ns = MIN(survey->work_from_ns, event->ts);
	survey->work_to_ns = MAX(survey->work_to_ns, event->ts + event->dur);
	if (use != USE_COUNT)
		plane_add(&survey->planes[row * USE_COUNT + use], survey->axis, event->ts,
			  event->ts + event->dur);
}

static void add_block(struct survey *survey, struct block_decoder *decoder, int64_t first_ns)
{
	const struct window *window = survey->window;
	const struct process_info *process = NULL;
	ptrdiff_t row = -1;
	struct event event;

	while (block_next_event(decoder, &event) > 0) {
		if (event.process != process) {
			process = event.process;
			row = rank_set_has(&window->ranks, process->rank)
				      ? grid_row_of(survey->rows, process->rank)
				      : -1;
		}
		if (event.type == EVENT_DEVICE)
			add_device(survey, &event);
		if (row < 0 || !(event_is_span(event.type) || event.type == EVENT_COUNTER))
			continue;
		survey->findings->has_samples |= event.type == EVENT_SAMPLE;
		if (event.type == EVENT_SAMPLE || event.ts < window->from_ns ||
		    event.ts >= window->to_ns)
			continue;
		if (!survey->axis.length_ns) {
			survey->axis.from_ns =
				clamp(MAX(first_ns, window->from_ns), -EVENT_TIME_LIMIT, event.ts);
			survey->axis.length_ns = MAX(survey->end_ns - survey->axis.from_ns, 1);
		}
		if (event.type == EVENT_SEND)
			add_size(survey, survey->sends, event.field[MESSAGE_BYTES].integer);
		if (event.type == EVENT_COLL)
			add_size(survey, survey->collectives, event.field[COLL_BYTES].integer);
		if (event.type == EVENT_COUNTER)
			add_readings(survey, &event, process->rank);
		else
			add_span(survey, &event, row);
	}
}

static int earliest_first(const void *left, const void *right)
{
	return ORDER(((const struct block_span *)left)->first_ns,
		     ((const struct block_span *)right)->first_ns);
}

/* In order of time, so that the axis leaves out however long the session idled before the job. */
static int read_blocks(struct survey *survey, struct task *task)
{
	const struct window *window = survey->window;
	struct scan scan;
	int item = scan_open(&scan, task, window->from_ns, window->to_ns);

	ARRAY_SORT(scan.spans.items, scan.spans.count, earliest_first);
	while (item >= 0 && (item = scan_next(&scan)) > 0)
		add_block(survey, &scan.decoder, scan.spans.items[scan.next - 1].first_ns);
	scan_close(&scan);
	return MIN(item, 0);
}

static void put_overview(struct buffer *out, const struct survey *survey)
{
	static const char *const keys[USE_COUNT] = {"communication", "kernels"};

	buffer_printf(out, ",\n\"overview\":{\"from\":%" PRId64 ",\"length\":%" PRId64,
		      survey->axis.from_ns, survey->axis.length_ns);
	for (enum use use = 0; use < USE_COUNT; use++) {
		buffer_printf(out, ",\n\"%s\":[", keys[use]);
		for (size_t row = 0; row < survey->rows->count; row++) {
			put_json_comma(out);
			plane_put(out, survey->planes[row * USE_COUNT + use], OVERVIEW_COLUMNS,
				  survey->rows->items[row].rank_count);
		}
		buffer_putc(out, ']');
	}
	buffer_putc(out, '}');
}

static void put_sizes(struct buffer *out, const struct size_class *classes)
{
	buffer_putc(out, '[');
	for (int bits = 0; bits < SIZE_CLASSES; bits++) {
		if (!classes[bits].count)
			continue;
		put_json_comma(out);
		buffer_printf(out, "[%d,%" PRIu64 ",%.0f]", bits, classes[bits].count,
			      classes[bits].bytes);
	}
	buffer_putc(out, ']');
}

/* A point is [place from 0 to 1, mean, least, most], and each of those two [value, rank, device].
 */
static void put_counter(struct buffer *out, const struct point *points)
{
	put_json_comma(out);
	buffer_puts(out, "\n{\"name\":");
	put_json_name(out, map_key(points));
	buffer_puts(out, ",\"points\":[");
	for (const struct point *at = points; at < points + COUNTER_COLUMNS; at++) {
		if (!at->count)
			continue;
		put_json_comma(out);
		/* A sum of finite values may not be finite, and JSON has no word for that. */
		buffer_printf(
			out, "[%.3f,%.4g", ((double)(at - points) + 0.5) / COUNTER_COLUMNS,
			fmin(fmax(at->sum / (double)at->count, at->least.value), at->most.value));
		for (int i = 0; i < 2; i++) {
			const struct extreme *extreme = i ? &at->most : &at->least;

			buffer_printf(out, ",[%.4g,%d,%d]", extreme->value, extreme->rank,
				      extreme->device);
		}
		buffer_putc(out, ']');
	}
	buffer_puts(out, "]}");
}

static int by_name(const void *left, const void *right)
{
	return strcmp(map_key(*(void *const *)left), map_key(*(void *const *)right));
}

int put_survey(struct sheet *sheet, const struct grid_rows *rows, struct findings *findings)
{
	struct task *task = sheet->exporting->task;
	const struct window *window = &sheet->exporting->window;
	struct buffer *out = &sheet->data;
	struct survey survey = {window,
				rows,
				.work_from_ns = EVENT_TIME_LIMIT,
				.work_to_ns = -EVENT_TIME_LIMIT,
				.planes = must_calloc(rows->count * USE_COUNT + 1, sizeof(float *)),
				.findings = findings};
	int error = scan_last_activity(task, &window->ranks, &survey.end_ns);

	survey.end_ns = MIN(survey.end_ns, window->to_ns);
	error = error ?: read_blocks(&survey, task);
	findings->work_ns = MAX(survey.work_to_ns - survey.work_from_ns, 0);
	put_overview(out, &survey);
	buffer_puts(out, ",\n\"sizes\":{\"sends\":");
	put_sizes(out, survey.sends);
	buffer_puts(out, ",\"collectives\":");
	put_sizes(out, survey.collectives);
	buffer_puts(out, "},\n\"counters\":[");
	ARRAY_SORT(survey.counters.values, survey.counters.count, by_name);
	for (size_t i = 0; i < survey.counters.count; i++)
		put_counter(out, survey.counters.values[i]);
	buffer_putc(out, ']');
	for (size_t i = 0; i < rows->count * USE_COUNT; i++)
		free(survey.planes[i]);
	free(survey.planes);
	map_free(&survey.counters);
	return error;
}
