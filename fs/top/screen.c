#include "fs/top/screen.h"

#include <curses.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "fs/top/hardware.h"
#include "fs/top/pen.h"
#include "lib/abi/clock.h"
#include "lib/alerts/cells.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"
#include "lib/views/sums.h"

/* Columns appear from these terminal widths on. */
#define WIDTH_FOR_RATES 56
#define WIDTH_FOR_CALL 78
#define WIDTH_FOR_HOST 92
#define WIDTH_FOR_BAR 114
#define BAR_WIDTH 20
#define MOST_HANG_LINES 3
#define MOST_WHY_LINES 4
#define LINES_FOR_WHY 12
#define MOST_ALERT_LINES 3
#define LINES_FOR_ALERTS 12
#define LEAST_SHARED_ROWS 4

/* What the time goes to, in the order in which they get room. */
static const struct topic {
	enum subject subject;
	const char *noun;
} topics[] = {{SUBJECT_KERNELS, "KERNEL"},
	      {SUBJECT_CALLS, "CALL"},
	      {SUBJECT_RANGES, "RANGE"},
	      {SUBJECT_COPIES, "COPY"}};

struct listing {
	const struct topic *topic;
	struct item_list list;
	long rows; /* with its heading */
};

struct frame {
	const struct watch *watch;
	struct pen pen;
	struct item_list changes, ranks;
	struct listing listings[COUNT_OF(topics)];
	size_t listing_count;
	double span_ns; /* of the changes, or 0 if they are the totals */
};

/* A rate while the screen shows recent time, and otherwise the amount. */
static double flow(const struct frame *frame, double amount)
{
	return frame->span_ns > 0 ? amount * NS_PER_S / frame->span_ns : amount;
}

static const char *flow_unit(const struct frame *frame)
{
	return frame->span_ns > 0 ? "/s" : "";
}

static void draw_overview(struct frame *frame)
{
	const char *status = frame->watch->status.data;
	const double lost = status_number(status, "lost"), *sent = frame->ranks.sum.value;
	struct pen *pen = &frame->pen;

	pen_write(pen, INK_TITLE, "%s %s", frame->watch->session,
		  frame->watch->state ? frame->watch->state : "");
	pen_write(pen, lost > 0 ? INK_ALARM : INK_PLAIN, "  %s lost", readable_count(lost).text);
	pen_write(pen, INK_PLAIN, "  %s events",
		  readable_count(status_number(status, "events")).text);
	if (frame->span_ns > 0)
		pen_write(
			pen, INK_PLAIN, " (%s/s)",
			readable_count(flow(frame, frame->changes.sum.value[MEASURE_COUNT])).text);
	pen_write(pen, INK_PLAIN, "  %zu rank%s", frame->ranks.count,
		  frame->ranks.count == 1 ? "" : "s");
	pen_end_line(pen, INK_PLAIN);

	if (frame->span_ns > 0)
		pen_write(pen, INK_PLAIN, "last %s:", readable_duration(frame->span_ns).text);
	else
		pen_write(pen, INK_PLAIN, "in total:");
	pen_write(pen, INK_PLAIN, " %s messages%s, %s%s",
		  readable_count(flow(frame, sent[MEASURE_MESSAGES])).text, flow_unit(frame),
		  readable_size(flow(frame, sent[MEASURE_BYTES])).text, flow_unit(frame));
	pen_end_line(pen, INK_PLAIN);
}

static void draw_verdict(struct frame *frame)
{
	const struct watch *watch = frame->watch;
	const char *line = watch->hang.size ? watch->hang.data : "";
	const bool is_none = !strncmp(line, "none\n", strlen("none\n"));
	const bool is_well = !hang_tells_of_trouble(line);

	if (is_none && !is_well)
		line += strlen("none\n");
	if (*watch->trouble.text) {
		pen_write(&frame->pen, INK_ALARM, "not updating: %s", watch->trouble.text);
		pen_end_line(&frame->pen, INK_PLAIN);
		return;
	}
	for (int i = 0; *line && i < (is_well || LINES < 20 ? 1 : MOST_HANG_LINES); i++) {
		const size_t length = strcspn(line, "\n");

		pen_write(&frame->pen, is_well || i ? INK_PLAIN : INK_ALARM, "%s%.*s",
			  i ? "      " : "hang: ", (int)length, line);
		pen_end_line(&frame->pen, INK_PLAIN);
		line += length + strspn(line + length, "\n");
	}
}

static void draw_why(struct frame *frame)
{
	const char *line = frame->watch->why.size ? frame->watch->why.data : "";
	const bool has_cause = !strncmp(line, "slowed by", strlen("slowed by"));
	const int room = LINES < LINES_FOR_WHY ? 0
			 : LINES < 20	       ? 1
			 : has_cause	       ? MOST_WHY_LINES
					       : 2;

	for (int i = 0; *line && i < room && !*frame->watch->trouble.text; i++) {
		const size_t length = strcspn(line, "\n");

		pen_write(&frame->pen, has_cause && !i ? INK_TITLE : INK_PLAIN, "%s%.*s",
			  i ? "     " : "why: ", (int)length, line);
		pen_end_line(&frame->pen, INK_PLAIN);
		line += length + strspn(line + length, "\n");
	}
}

/* The latest ones. */
static void draw_alerts(struct frame *frame)
{
	SCOPED char *text = must_strdup(frame->watch->alerts.size ? frame->watch->alerts.data : "");
	struct alert_cells latest[MOST_ALERT_LINES], row;
	const size_t room = LINES < 20 ? 1 : MOST_ALERT_LINES;
	size_t count = 0;

	for (char *rest = text; LINES >= LINES_FOR_ALERTS && alert_cells_read(&rest, &row);)
		latest[count++ % room] = row;
	for (size_t i = count > room ? count - room : 0; i < count; i++) {
		row = latest[i % room];
		pen_write(&frame->pen, INK_ALARM, "alert %zu: %s", i + 1, row.kind);
		pen_write(&frame->pen, INK_PLAIN, "%s%s: %s", *row.site ? " at " : "", row.site,
			  row.text);
		pen_end_line(&frame->pen, INK_PLAIN);
	}
}

static void draw_listing(struct frame *frame, const struct listing *listing)
{
	const struct item_list *list = &listing->list;
	struct pen *pen = &frame->pen;

	pen_write(pen, INK_HEADING, "%8s %5s", "TIME", "SHARE");
	if (COLS >= WIDTH_FOR_RATES)
		pen_write(pen, INK_HEADING, " %*s%s %8s", frame->span_ns > 0 ? 6 : 8, "CALLS",
			  flow_unit(frame), "MEAN");
	pen_write(pen, INK_HEADING, " %s", listing->topic->noun);
	pen_end_line(pen, INK_HEADING);
	for (size_t i = 0; i < list->count && (long)i < listing->rows - 1; i++) {
		const double *value = list->items[i].value;

		pen_write(pen, INK_PLAIN, "%8s %4.0f%%",
			  readable_duration(value[MEASURE_TIME]).text,
			  percent_of((uint64_t)value[MEASURE_TIME],
				     (uint64_t)list->sum.value[MEASURE_TIME]));
		if (COLS >= WIDTH_FOR_RATES)
			pen_write(
				pen, INK_PLAIN, " %8s %8s",
				readable_count(flow(frame, value[MEASURE_COUNT])).text,
				readable_duration(value[MEASURE_TIME] / value[MEASURE_COUNT]).text);
		pen_write(pen, INK_PLAIN, " %s", list->items[i].name);
		pen_end_line(pen, INK_PLAIN);
	}
	if (!list->count && listing->rows > 1) {
		SCOPED char *hint = status_value(frame->watch->status.data, "hint");

		pen_write(pen, INK_PLAIN, "%s", hint ? hint : "no kernel finished");
		pen_end_line(pen, INK_PLAIN);
	}
}

static void draw_bar(struct pen *pen, double device, double mpi)
{
	const int device_width = (int)lround(device * BAR_WIDTH / 100);
	const int busy_width = (int)lround(fmin(device + mpi, 100) * BAR_WIDTH / 100);

	pen_repeat(pen, INK_PLAIN, ' ', 1);
	pen_repeat(pen, INK_DEVICE, '#', device_width);
	pen_repeat(pen, INK_MPI, '=', busy_width - device_width);
	pen_repeat(pen, INK_PLAIN, '.', BAR_WIDTH - busy_width);
}

static void draw_rank(struct frame *frame, const struct item *rank)
{
	const double *value = rank->value;
	const uint64_t recorded = (uint64_t)value[MEASURE_TIME];
	const double device = percent_of((uint64_t)value[MEASURE_DEVICE_TIME], recorded);
	const double mpi = item_mpi_share(rank);
	const double lost =
		snapshot_rank(&frame->watch->looks[0].snapshot, rank->rank)->value[MEASURE_LOST];
	const struct call_in_flight *call =
		map_find(&frame->watch->calls, &rank->rank, sizeof(rank->rank));
	struct pen *pen = &frame->pen;

	pen_write(pen, INK_PLAIN, "%5d", rank->rank);
	if (COLS >= WIDTH_FOR_HOST)
		pen_write(pen, INK_PLAIN, " %-12.12s", rank->name);
	if (recorded)
		pen_write(pen, INK_PLAIN, " %5.0f%% %3.0f%% %3.0f%%", device, mpi,
			  fmax(0, 100 - device - mpi));
	else
		pen_write(pen, INK_PLAIN, " %6s %4s %4s", "-", "-", "-");
	if (COLS >= WIDTH_FOR_BAR)
		draw_bar(pen, device, mpi);
	if (COLS >= WIDTH_FOR_RATES)
		pen_write(pen, INK_PLAIN, " %7s %9s",
			  readable_count(flow(frame, value[MEASURE_MESSAGES])).text,
			  readable_size(flow(frame, value[MEASURE_BYTES])).text);
	pen_write(pen, lost > 0 ? INK_ALARM : INK_PLAIN, " %6s", readable_count(lost).text);
	if (COLS >= WIDTH_FOR_CALL && call)
		pen_write(pen, INK_PLAIN, " %s %s", call->name,
			  readable_duration(call->age_ns).text);
	pen_end_line(pen, INK_PLAIN);
}

static void draw_ranks(struct frame *frame, size_t first, size_t rows)
{
	const bool has_rates = frame->span_ns > 0;
	struct pen *pen = &frame->pen;

	pen_write(pen, INK_HEADING, " RANK%s DEVICE  MPI REST",
		  COLS >= WIDTH_FOR_HOST ? " HOST        " : "");
	if (COLS >= WIDTH_FOR_BAR)
		pen_write(pen, INK_HEADING, " %-*s", BAR_WIDTH, "# DEVICE  = MPI");
	if (COLS >= WIDTH_FOR_RATES)
		pen_write(pen, INK_HEADING, " %7s %9s", has_rates ? "MSGS/s" : "MSGS",
			  has_rates ? "SENT/s" : "SENT");
	pen_write(pen, INK_HEADING, "   LOST%s", COLS >= WIDTH_FOR_CALL ? " NOW IN" : "");
	pen_end_line(pen, INK_HEADING);
	for (size_t i = first; i < first + rows; i++)
		draw_rank(frame, &frame->ranks.items[i]);
}

static long rows_wanted(const struct listing *listing)
{
	return 1 + MAX((long)listing->list.count, 1);
}

/* As many listings as can show a few rows each take a row in turn. Returns how many they took. */
static long share_rows(struct frame *frame, long room)
{
	const size_t count = (size_t)clamp(room / LEAST_SHARED_ROWS, 1, (long)frame->listing_count);
	long taken = 0;

	for (long round = 0; round < room; round++)
		for (struct listing *at = frame->listings; at < frame->listings + count; at++)
			if (taken < room && round < rows_wanted(at)) {
				at->rows++;
				taken++;
			}
	return taken;
}

/* The ranks and the listings share the rows that are left, and each may use what the other does not
 * need. */
static void draw_tables(struct frame *frame, struct choices *choices)
{
	const long heading_and_footer = 2, ranks = (long)frame->ranks.count;
	const long room = clamp(LINES - frame->pen.row - heading_and_footer, 1, LINES);
	const long listed = share_rows(frame, MAX(MAX(room - ranks, (room + 1) / 2), 2));
	const long rank_rows = clamp(ranks, 0, room - listed);

	choices->first_rank_row = clamp(choices->first_rank_row, 0, ranks - rank_rows);
	draw_ranks(frame, (size_t)choices->first_rank_row, (size_t)rank_rows);
	for (size_t i = 0; i < frame->listing_count && frame->listings[i].rows; i++)
		draw_listing(frame, &frame->listings[i]);
	if (frame->pen.row >= LINES)
		return;
	frame->pen.row = LINES - 1;
	pen_write(&frame->pen, INK_PLAIN, "q quit  t %s",
		  choices->shows_totals ? "recent" : "totals");
	if (rank_rows < ranks)
		pen_write(&frame->pen, INK_PLAIN, "  up/down: %ld more ranks", ranks - rank_rows);
}

/*
 * Whatever has anything to show. That of the kernels also says why it is empty: in first place if
 * kernels have merely paused, and in last if the job has never had any.
 */
static void find_listings(struct frame *frame, const struct snapshot *now,
			  const struct snapshot *before)
{
	const bool has_had_kernels = now->items[SUBJECT_KERNELS].count;

	for (const struct topic *topic = topics; topic < topics + COUNT_OF(topics); topic++) {
		const struct item_list list = snapshot_list(now, before, topic->subject);

		if (list.count || (topic == topics && has_had_kernels))
			frame->listings[frame->listing_count++] =
				(struct listing){topic, .list = list};
	}
	if (!has_had_kernels)
		frame->listings[frame->listing_count++] = (struct listing){.topic = topics};
}

void screen_draw(const struct watch *watch, struct choices *choices)
{
	/* Once the job has ended, nothing is recent any more. */
	const bool is_recent = !choices->shows_totals && watch->look_count > 1 &&
			       watch_is_recording(watch) &&
			       status_number(watch->status.data, "running") > 0;
	const struct look *now = watch->looks,
			  *then = now + (is_recent ? watch->look_count - 1 : 0);
	const struct snapshot *before = is_recent ? &then->snapshot : NULL;
	struct frame frame = {
		.watch = watch,
		.changes = snapshot_list(&now->snapshot, before, SUBJECT_SESSION),
		.ranks = snapshot_list(&now->snapshot, before, SUBJECT_RANKS),
		.span_ns = (double)(now->monotonic_ns - then->monotonic_ns),
	};

	find_listings(&frame, &now->snapshot, before);
	erase();
	draw_overview(&frame);
	draw_verdict(&frame);
	draw_why(&frame);
	draw_alerts(&frame);
	draw_hardware(&frame.pen, watch);
	draw_tables(&frame, choices);
	refresh();
	free(frame.changes.items);
	free(frame.ranks.items);
	for (size_t i = 0; i < frame.listing_count; i++)
		free(frame.listings[i].list.items);
}
