/* The totals in Prometheus's text format. `gputrace top` reads them too. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/views/counters.h"
#include "lib/views/sums.h"

#define RECENT_STEPS 20

enum scale {
	AS_COUNT,
	AS_SECONDS
};

/* A counter whose samples are one uint64_t member of a row or of a rank's total. */
struct counter {
	const char *name;
	const char *help;
	size_t offset;
	enum scale scale;
};

#define OF_ROW(member) offsetof(struct row, member)
#define OF_RANK(member) offsetof(struct rank_sum, member)

static const struct counter rank_counters[] = {
	{"rank_events", "Events recorded from a rank.", OF_RANK(events), AS_COUNT},
	{"rank_lost_events", "Events that a rank dropped.", OF_RANK(lost), AS_COUNT},
	{"rank_recorded_seconds", "Time for which a rank's processes were recorded.",
	 OF_RANK(recorded_ns), AS_SECONDS},
	{"rank_device_seconds", "Device time of a rank's kernels.", OF_RANK(device_ns), AS_SECONDS},
	{"rank_mpi_seconds",
	 "Time in a rank's completed MPI calls, but for MPI_Init and MPI_Finalize.",
	 OF_RANK(mpi_ns), AS_SECONDS},
	{"rank_mpi_setup_seconds", "Time in a rank's MPI_Init and MPI_Finalize.",
	 OF_RANK(mpi_setup_ns), AS_SECONDS},
};

/* Ranks times names, or times ranks, would be more series than a server should be given. */
static const struct source {
	enum summary_table table;
	unsigned grouping;
	struct counter counters[3];
} sources[] = {
	{TABLE_KERNELS,
	 BY_API | BY_NAME,
	 {{"kernel_launches", "Kernels that completed.", OF_ROW(count), AS_COUNT},
	  {"kernel_seconds", "Device time of kernels.", OF_ROW(total_ns), AS_SECONDS}}},
	{TABLE_CALLS,
	 BY_API | BY_NAME,
	 {{"calls", "Host API calls that completed.", OF_ROW(count), AS_COUNT},
	  {"call_seconds", "Time in host API calls.", OF_ROW(total_ns), AS_SECONDS}}},
	{TABLE_RANGES,
	 BY_API | BY_NAME,
	 {{"ranges", "User ranges that ended.", OF_ROW(count), AS_COUNT},
	  {"range_seconds", "Time in user ranges.", OF_ROW(total_ns), AS_SECONDS}}},
	{TABLE_COPIES,
	 BY_API | BY_DETAIL,
	 {{"copies", "Device copies and fills.", OF_ROW(count), AS_COUNT},
	  {"copy_bytes", "Bytes copied or filled.", OF_ROW(bytes), AS_COUNT},
	  {"copy_seconds", "Device time of copies and fills.", OF_ROW(total_ns), AS_SECONDS}}},
	{TABLE_MESSAGES,
	 BY_RANK,
	 {{"sent_messages", "Point-to-point messages that a rank sent.", OF_ROW(count), AS_COUNT},
	  {"sent_bytes", "Bytes in the messages that a rank sent.", OF_ROW(bytes), AS_COUNT}}},
};

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
	const char *suffix = strcmp(type, "counter") ? "" : "_total";

	buffer_printf(out, "# HELP gputrace_%s%s %s\n# TYPE gputrace_%s%s %s\n", name, suffix, help,
		      name, suffix, type);
}

/* The value reads as it does in the tables, so names that differ stay different series. */
static void put_label(struct buffer *out, const char *label, const char *text)
{
	SCOPED_BUFFER plain = {0};

	escape_plain(&plain, text);
	buffer_printf(out, ",%s=\"", label);
	for (size_t i = 0; i < plain.size; i++) {
		if (plain.data[i] == '"' || plain.data[i] == '\\')
			buffer_putc(out, '\\');
		buffer_putc(out, plain.data[i]);
	}
	buffer_putc(out, '"');
}

static void begin_sample(struct buffer *out, const struct view *view, const struct counter *counter)
{
	buffer_printf(out, "gputrace_%s_total{session=\"%s\"", counter->name, view->session);
}

static void end_sample(struct buffer *out, const struct counter *counter, const void *holder)
{
	uint64_t value;

	memcpy(&value, (const char *)holder + counter->offset, sizeof(value));
	if (counter->scale == AS_SECONDS)
		buffer_printf(out, "} %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_S,
			      value % NS_PER_S);
	else
		buffer_printf(out, "} %" PRIu64 "\n", value);
}

static void put_session(struct buffer *out, const struct view *view, const struct map *ranks)
{
	static const struct counter counters[] = {
		{"events", "Events recorded.", offsetof(struct summary, events), AS_COUNT},
		{"lost_events", "Events dropped.", offsetof(struct summary, lost), AS_COUNT},
	};

	put_heading(out, "recording", "gauge", "1 while the session records.");
	buffer_printf(out, "gputrace_recording{session=\"%s\"} %d\n", view->session,
		      view->summary->is_recording);
	put_heading(out, "processes", "gauge", "Traced processes, by state.");
	for (size_t state = 0; state < PROCESS_STATE_COUNT; state++) {
		uint64_t count = 0;

		for (size_t i = 0; i < ranks->count; i++)
			count += ((const struct rank_sum *)ranks->values[i])->processes[state];
		buffer_printf(out, "gputrace_processes{session=\"%s\",state=\"%s\"} %" PRIu64 "\n",
			      view->session, process_state_names[state], count);
	}
	for (const struct counter *at = counters; at < counters + COUNT_OF(counters); at++) {
		put_heading(out, at->name, "counter", at->help);
		begin_sample(out, view, at);
		end_sample(out, at, view->summary);
	}
}

static void put_ranks(struct buffer *out, const struct view *view, const struct map *ranks,
		      const struct counter *counter)
{
	put_heading(out, counter->name, "counter", counter->help);
	for (size_t i = 0; i < ranks->count; i++) {
		const struct rank_sum *sum = ranks->values[i];

		begin_sample(out, view, counter);
		buffer_printf(out, ",rank=\"%d\"", sum->rank);
		put_label(out, "host", sum->host->text);
		end_sample(out, counter, sum);
	}
}

static void put_rows(struct buffer *out, const struct view *view, const struct sums *sums,
		     unsigned grouping, const struct counter *counter)
{
	put_heading(out, counter->name, "counter", counter->help);
	for (size_t i = 0; i < sums->count; i++) {
		const struct row *row = &sums->sorted[i]->row;

		begin_sample(out, view, counter);
		if (grouping & BY_RANK)
			buffer_printf(out, ",rank=\"%d\"", row->key.rank);
		if (grouping & BY_API)
			put_label(out, "api", api_names[row->key.api]);
		if (grouping & BY_DETAIL && (uint64_t)row->key.detail < COPY_KIND_COUNT)
			put_label(out, "kind", copy_kind_names[row->key.detail]);
		if (grouping & BY_NAME)
			put_label(out, "name", row->key.name->text);
		end_sample(out, counter, row);
	}
}

static void put_steps(struct buffer *out, const struct view *view)
{
	static const struct counter counters[] = {
		{"steps", "Steps that have ended.", 0, AS_COUNT},
		{"steps_seconds", "Time that those steps took.", 0, AS_SECONDS}};
	const struct pacer *pacer = pace_leader(&view->summary->pace);
	const struct phase *phase = pacer_last_phase(pacer);

	if (!phase)
		return;

	const uint64_t values[] = {phase_end_step(phase), (uint64_t)pacer_length_ns(pacer)};

	for (size_t i = 0; i < COUNT_OF(counters); i++) {
		put_heading(out, counters[i].name, "counter", counters[i].help);
		begin_sample(out, view, &counters[i]);
		end_sample(out, &counters[i], &values[i]);
	}
	put_heading(out, "step_time_seconds", "gauge", "The mean time of the latest steps.");
	buffer_printf(out, "gputrace_step_time_seconds{session=\"%s\"", view->session);
	put_label(out, "ends_with", phase->marker.name);
	buffer_printf(out, "} %.9f\n", (double)phase_recent_ns(phase, RECENT_STEPS) / NS_PER_S);
}

static void put_efficiency(struct buffer *out, const struct view *view)
{
	const struct efficiency *of = &view->gist->efficiency;
	const struct {
		const char *kind;
		double value;
	} rows[] = {
		{"parallel", of->parallel},
		{"load_balance", of->load_balance},
		{"communication", of->communication},
		{"serialization", of->serialization},
		{"transfer", of->transfer},
		{"device_parallel", of->device_parallel},
		{"device_load_balance", of->device_load_balance},
		{"device_communication", of->device_communication},
		{"device_orchestration", of->device_orchestration},
		{"overlap", of->overlap},
	};

	put_heading(out, "efficiency", "gauge",
		    "As in the file `efficiency`, over the latest events.");
	for (size_t i = 0; i < COUNT_OF(rows); i++)
		if (!isnan(rows[i].value))
			buffer_printf(out, "gputrace_efficiency{session=\"%s\",kind=\"%s\"} %.3f\n",
				      view->session, rows[i].kind, rows[i].value);
}

static void put_devices(struct buffer *out, const struct view *view)
{
	static const struct {
		const char *name, *help;
		enum device_field field;
		double scale;
	} gauges[] = {
		{"device_busy_ratio", "The share of the time in which a kernel ran.",
		 DEVICE_BUSY_PCT, 0.01},
		{"device_memory_bytes", "Device memory in use.", DEVICE_MEMORY_BYTES, 1},
		{"device_clock_hertz", "The clock of the compute units.", DEVICE_CLOCK_MHZ, 1e6},
		{"device_power_watts", "The power that a device draws.", DEVICE_POWER_MW, 0.001},
		{"device_temperature_celsius", "A device's temperature.", DEVICE_TEMP_C, 1},
		{"device_throttled", "1 while a device throttles.", DEVICE_THROTTLE, 1},
		{"device_errors", "Uncorrected memory errors and XIDs.", DEVICE_ERRORS, 1},
	};
	size_t count;
	SCOPED const struct device_row **rows = sorted_devices(view, &count);

	for (size_t gauge = 0; gauge < COUNT_OF(gauges); gauge++)
		for (size_t i = 0, written = 0; i < count; i++) {
			const union field *field = rows[i]->field;
			const struct name *throttle = field[DEVICE_THROTTLE].text;
			const int64_t ordinal =
				gauges[gauge].field != DEVICE_THROTTLE
					? field[gauges[gauge].field].integer
				: throttle->length ? 1 + !!strcmp(throttle->text, NOT_THROTTLED)
						   : 0;

			if (ordinal <= 0)
				continue;
			if (!written++)
				put_heading(out, gauges[gauge].name, "gauge", gauges[gauge].help);
			buffer_printf(out, "gputrace_%s{session=\"%s\"", gauges[gauge].name,
				      view->session);
			put_label(out, "host", field[DEVICE_HOST].text->text);
			buffer_printf(out, ",device=\"%" PRId64 "\"} %.15g\n",
				      field[DEVICE_NUMBER].integer,
				      (double)(ordinal - 1) * gauges[gauge].scale);
		}
}

/* A program's own values may be negative, so even their sum is a gauge. */
static void put_counters(struct buffer *out, const struct view *view, bool are_sums)
{
	const char *metric = are_sums ? "reading_accumulated" : "reading_value";
	size_t count;
	SCOPED const struct counter_row **rows = sorted_counters(view, &count);

	for (size_t i = 0, written = 0; i < count; i++) {
		const struct counter_row *row = rows[i];
		SCOPED char *scope = scope_of(&row->key);

		if (row->key.kernel->length || !row->samples || !isfinite(row->total))
			continue;
		if (!written++)
			put_heading(out, metric, "gauge",
				    are_sums ? "The sum of a counter's samples."
					     : "A counter's latest sample.");
		buffer_printf(out, "gputrace_%s{session=\"%s\",rank=\"%d\",scope=\"%s\"", metric,
			      view->session, row->key.rank, scope);
		put_label(out, "name", row->key.name->text);
		buffer_printf(out, "} %.15g\n", are_sums ? row->total : row->latest);
	}
}

void render_metrics(const struct view *view, struct buffer *out)
{
	struct map ranks;

	rank_sums_collect(view, &ranks);
	put_session(out, view, &ranks);
	put_steps(out, view);
	if (view->gist)
		put_efficiency(out, view);
	for (size_t i = 0; i < COUNT_OF(rank_counters); i++)
		put_ranks(out, view, &ranks, &rank_counters[i]);
	map_free(&ranks);
	put_devices(out, view);
	put_counters(out, view, false);
	put_counters(out, view, true);
	for (const struct source *at = sources; at < sources + COUNT_OF(sources); at++) {
		struct sums sums = sums_collect(view, at->table, at->grouping);

		for (size_t i = 0; i < COUNT_OF(at->counters) && at->counters[i].name; i++)
			put_rows(out, view, &sums, at->grouping, &at->counters[i]);
		sums_free(&sums);
	}
}
