#include "lib/totals/summary_count.h"

#include <string.h>

#include "lib/abi/pause.h"
#include "lib/base/memory.h"
#include "lib/base/readings.h"

struct row *summary_cached_row(struct summary *summary, enum summary_table table,
			       const struct name *name, int64_t detail, int32_t rank, enum api api)
{
	const size_t hash = name->index * 7 + (size_t)rank * 131 + (size_t)detail * 17 + table;
	struct row **cached = &summary->row_cache[hash % ROW_CACHE_SIZE];

	if (!is_row_of(*cached, name, detail, rank, api) || (*cached)->key.table != table)
		*cached = summary_row(summary, (struct row_key){name, detail, rank, (uint16_t)api,
								(uint16_t)table});
	return *cached;
}

void summary_count_placed_send(struct summary *summary, const struct process_info *process,
			       enum api api, int64_t comm, int64_t place, int64_t guess,
			       uint64_t bytes)
{
	const struct place_query to = {{process->job, api, (uint64_t)comm, place}, guess};

	summary_add_sends(summary, &(struct placed_sends){{to, process->rank}, 1, bytes});
}

struct comm_member *summary_member(struct summary *summary, struct row *row,
				   const struct process_info *process, int64_t comm, int64_t size)
{
	const struct member_key key = {process->job, row->key.api, (uint64_t)comm, process->rank};
	struct comm_member *member = comms_member(&summary->comms, key, summary->row_limit);

	member->size = member->size ?: (uint32_t)size;
	/* Past the limit on rows, one row stands for many communicators. */
	row->member = row->key.detail == comm && row->key.rank == process->rank ? member : NULL;
	return member;
}

void summary_count_value(struct summary *summary, const struct name *name, int32_t rank,
			 double value)
{
	counter_row_add(counters_row(&summary->counters,
				     (struct counter_key){name, &name_empty, NO_DEVICE, rank},
				     summary->row_limit),
			value);
}

void summary_attribute_kernel(struct summary *summary, const struct process_info *process,
			      enum api api, int64_t device, struct named_span kernel)
{
	attribution_add_kernel(
		&summary->attribution, (struct engine){process->key, api, device}, kernel,
		(struct kernel_rows){&summary->counters, summary->row_limit, process->rank});
}

/* A device's own figures count for its first rank, and not at all while it has none. */
static int32_t rank_measured(const struct event *event)
{
	const struct name *ranks =
		event->type == EVENT_DEVICE ? event->field[DEVICE_RANKS].text : NULL;

	return ranks && ranks->length
		       ? (int32_t)clamp(strtol(ranks->text, NULL, 10), 0, LIMIT_RANK - 1)
		       : event->process->rank;
}

static void add_measurement(struct summary *summary, const struct event *event)
{
	const union field *field = event->field;
	const struct kernel_rows rows = {&summary->counters, summary->row_limit,
					 rank_measured(event)};
	struct reading readings[READINGS_MAX];
	const size_t count = rows.rank >= 0 ? readings_of(event, readings) : 0;

	for (const struct reading *at = readings; at < readings + count; at++) {
		const struct counter_key key = {name_pool_text(&summary->names, at->name),
						&name_empty, at->device, rows.rank};

		counter_row_add(counters_row(rows.counters, key, rows.limit), at->value);
	}
	if (event->type == EVENT_DEVICE)
		counters_describe_device(rows.counters, event, rows.limit);
	if (event->type != EVENT_COUNTER || field[COUNTER_KERNELS_ON].integer <= 0)
		return;

	const int64_t period_ns = clamp(field[COUNTER_PERIOD].integer, 1, EVENT_TIME_LIMIT);

	attribution_add_sample(&summary->attribution,
			       (struct engine){event->process->key, event->api,
					       field[COUNTER_KERNELS_ON].integer - 1},
			       (struct named_span){event->ts - period_ns, event->ts, event->name},
			       field[COUNTER_VALUE].real, rows);
}

/* Gives a row of equal durations the histogram that it has so far done without. */
static void begin_histogram(struct row *row)
{
	if (!row->histogram.length && row->count)
		histogram_add(&row->histogram, histogram_bucket(row->min_ns), row->count);
}

void row_widen_range(struct row *row, uint64_t ns)
{
	begin_histogram(row);
	row->min_ns = !row->count || ns < row->min_ns ? ns : row->min_ns;
	row->max_ns = !row->count || ns > row->max_ns ? ns : row->max_ns;
}

/* Returns whether the histogram of `from` is left to add. */
static inline bool merge_figures(struct row *into, const struct row *from, bool has_histogram)
{
	into->bytes += from->bytes;
	if (from->key.table == TABLE_SITES) {
		add_at_site(into, from->count, from->max_ns, from->total_ns);
		return false;
	}
	if (!has_histogram) {
		add_durations(into, from->count, from->min_ns, from->total_ns);
		return false;
	}
	begin_histogram(into);
	if (!into->count || from->min_ns < into->min_ns)
		into->min_ns = from->min_ns;
	if (from->max_ns > into->max_ns)
		into->max_ns = from->max_ns;
	into->count += from->count;
	into->total_ns += from->total_ns;
	return true;
}

void row_merge(struct row *into, const struct row *from)
{
	if (merge_figures(into, from, from->histogram.length))
		histogram_merge(&into->histogram, &from->histogram);
}

void row_merge_stored(struct row *into, const struct row *from, struct reader *in)
{
	struct reader ahead = *in;

	get_number(&ahead); /* its first bucket, which comes before its length */
	if (merge_figures(into, from, get_number(&ahead)))
		histogram_decode(&into->histogram, in);
	else
		histogram_skip(in);
}

static void set_recorded(struct process_row *row, bool is_recorded, int64_t ts)
{
	if (row->recorded_since != NOT_RECORDING && ts > row->recorded_since)
		row->recorded_ns += (uint64_t)(ts - row->recorded_since);
	row->recorded_since = is_recorded && row->state == STATE_RUNNING ? ts : NOT_RECORDING;
}

static void follow_pause(struct summary *summary, const struct event *event, const char *kind,
			 bool is_recorded)
{
	if (strncmp(event->name->text, kind, strlen(kind)) != 0)
		return;

	const long rank = strtol(event->name->text + strlen(kind), NULL, 10);

	for (size_t i = 0; i < summary->processes.count; i++) {
		struct process_row *row = summary->processes.values[i];

		if (row->info.rank == rank)
			set_recorded(row, is_recorded, event->ts);
	}
	if (is_recorded)
		pace_break(&summary->pace);
}

static void add_control(struct summary *summary, const struct event *event)
{
	const char *command = event->name->text;
	const bool starts = !strncmp(command, "start", strlen("start"));

	follow_pause(summary, event, CONTROL_PAUSE, false);
	follow_pause(summary, event, CONTROL_RESUME, true);
	if (!strncmp(command, "count ", strlen("count ")))
		attribution_switch(&summary->attribution, strcmp(command, "count off") != 0,
				   event->ts);
	if (!starts && strcmp(command, "stop") != 0 && strcmp(command, "exit") != 0)
		return;
	if (starts && !summary->is_recording)
		pace_break(&summary->pace);
	summary->is_recording = starts;
	for (size_t i = 0; i < summary->processes.count; i++)
		set_recorded(summary->processes.values[i], starts, event->ts);
}

static void add_process_change(struct summary *summary, struct process_row *row,
			       const struct event *event)
{
	const int64_t action = event->field[PROCESS_ACTION].integer;
	const bool was_let_go = !strcmp(event->name->text, LEFT_BY_DETACH) ||
				!strcmp(event->name->text, LEFT_UNSEEN);

	if (action == PROCESS_JOIN) {
		row->state = STATE_RUNNING;
	} else {
		row->state = action == PROCESS_DIED ? STATE_DIED
			     : was_let_go	    ? STATE_DETACHED
						    : STATE_EXITED;
	}
	if (row->state != STATE_RUNNING)
		pace_end_process(&summary->pace, row->info.key);
	attribution_note_process(&summary->attribution, row->info.key, row->state != STATE_RUNNING,
				 event->ts);
	if (!may_come_back(row)) {
		free(row->positions);
		row->positions = NULL;
		row->position_count = 0;
	}
	set_recorded(row, summary->is_recording, event->ts);
}

/* `process` is NULL for the daemon's own events. */
static void add_bookkeeping(struct summary *summary, struct process_row *process,
			    const struct event *event)
{
	const uint64_t lost =
		event->type == EVENT_LOST ? (uint64_t)event->field[LOST_COUNT].integer : 0;

	summary->lost += lost;
	if (process)
		process->lost += lost;
	if (process && event->type == EVENT_PROCESS)
		add_process_change(summary, process, event);
	if (process && event->type == EVENT_COMM)
		comms_describe(&summary->comms, event, summary->row_limit);
	if (!process && event->type == EVENT_CONTROL)
		add_control(summary, event);
}

struct process_row *summary_begin_run(struct summary *summary, const struct process_info *process)
{
	struct process_row *row = summary_process(summary, process);

	summary->pacer = row->state == STATE_RUNNING
				 ? pace_pacer_of(&summary->pace, process, summary->last_ns)
				 : NULL;
	return row;
}

/* The rest tell about the session, and may come long after the work. */
static bool is_work(const struct event *event)
{
	return event->process->rank >= 0 && event->type != EVENT_PROCESS &&
	       event->type != EVENT_COMM;
}

void summary_add(struct summary *summary, const struct event *event)
{
	struct process_row *process =
		event->process->rank >= 0 ? summary_begin_run(summary, event->process) : NULL;
	const bool is_measured = is_measurement(event->type, event->field);

	if (is_measured)
		add_measurement(summary, event);
	else if (process)
		summary_count(summary, process, event->type, event);
	add_bookkeeping(summary, process, event);
	summary_end_run(summary, 1, event->ts + event->dur, is_work(event) && !is_measured);
}

/* Only those that are counted by: a block's other texts, such as stacks, would fill the pool. */
static const struct name *pooled(struct summary *summary, const struct name **copies,
				 const struct name *name)
{
	if (!copies[name->index])
		copies[name->index] = name_pool_copy(&summary->names, name);
	return copies[name->index];
}

static const struct name *pooled_made_up(struct summary *summary, const struct name **copies,
					 enum made_up kind, const struct name *name)
{
	if (!copies[name->index])
		copies[name->index] = name_pool_made_up(&summary->names, kind, name->text);
	return copies[name->index];
}

static void add_events(struct summary *summary, struct block_decoder *decoder,
		       const struct window *part)
{
	const struct name **names = must_calloc(decoder->description.name_count, sizeof(*names));
	struct event event;

	while (summary->histogram_bytes <= summary->byte_limit &&
	       block_next_event(decoder, &event) > 0) {
		if (part &&
		    (event.ts < part->from_ns || event.ts >= part->to_ns ||
		     (event.process->rank >= 0 &&
		      !rank_set_has(&part->ranks, event.process->rank)) ||
		     !(is_work(&event) || event.type == EVENT_LOST || event.type == EVENT_DEVICE)))
			continue;

		struct process_info process = *event.process;

		process.host = pooled(summary, names, process.host);
		process.command = pooled_made_up(summary, names, MADE_UP_COMMAND, process.command);
		event.process = &process;
		event.name = has_label(event.type)
				     ? pooled_made_up(summary, names, MADE_UP_LABEL, event.name)
				     : pooled(summary, names, event.name);
		event.site = pooled(summary, names, event.site);
		event.function = pooled(summary, names, event.function);
		for (unsigned i = 0; (event.type == EVENT_COMM || event.type == EVENT_DEVICE) &&
				     i < event_field_count(event.type);
		     i++)
			if (event_schemas[event.type].fields[i].kind == FIELD_TEXT)
				event.field[i].text = pooled(summary, names, event.field[i].text);
		summary_add(summary, &event);
	}
	free(names);
}

void summary_add_part(struct summary *summary, struct block_decoder *decoder,
		      const struct window *part)
{
	add_events(summary, decoder, part);
}

uint64_t summary_add_block(struct summary *summary, struct block_decoder *decoder)
{
	add_events(summary, decoder, NULL);
	for (size_t i = 0; i < decoder->position_count; i++)
		summary_set_position(summary, decoder->positions[i].process_key,
				     &decoder->positions[i].position);
	summary->events += decoder->passed_over;
	return decoder->events_left;
}
