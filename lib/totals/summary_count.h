/*
 * Adding events to a summary. This part is inline so that the drain has code made for each type;
 * all others use summary_add.
 */
#pragma once

#include "lib/base/runtime.h"
#include "lib/totals/summary.h"

/* The slow sides of what follows. The second takes in a duration outside those seen so far. */
struct row *summary_cached_row(struct summary *summary, enum summary_table table,
			       const struct name *name, int64_t detail, int32_t rank, enum api api);
void row_widen_range(struct row *row, uint64_t ns);

/* As row_merge, but `from` has its histogram in the stored form, next in `in`. */
void row_merge_stored(struct row *into, const struct row *from, struct reader *in);

/* These take no event, so that the drain can keep its own in registers. */
void summary_count_placed_send(struct summary *summary, const struct process_info *process,
			       enum api api, int64_t comm, int64_t place, int64_t guess,
			       uint64_t bytes);
struct comm_member *summary_member(struct summary *summary, struct row *row,
				   const struct process_info *process, int64_t comm, int64_t size);
void summary_count_value(struct summary *summary, const struct name *name, int32_t rank,
			 double value);
void summary_attribute_kernel(struct summary *summary, const struct process_info *process,
			      enum api api, int64_t device, struct named_span kernel);

/* Not by memcmp with a new key: wide loads of bytes just stored one by one stall the processor. */
ALWAYS_INLINE bool is_row_of(const struct row *row, const struct name *name, int64_t detail,
			     int32_t rank, enum api api)
{
	return row && row->key.name == name && row->key.detail == detail && row->key.rank == rank &&
	       row->key.api == api;
}

/* Most events go to the same row as the last of their type, which needs no hash to find. */
ALWAYS_INLINE struct row *row_of(struct summary *summary, enum event_type type,
				 enum summary_table table, const struct event *event,
				 const struct name *name, int64_t detail)
{
	struct row **latest = &summary->latest_rows[type][table];
	const int32_t rank = event->process->rank;

	if (__builtin_expect(!is_row_of(*latest, name, detail, rank, event->api), 0))
		*latest = summary_cached_row(summary, table, name, detail, rank, event->api);
	return *latest;
}

/* An empty row's range is 0 to 0, which is right for a first duration of 0. */
ALWAYS_INLINE void add_durations(struct row *row, uint64_t count, uint64_t each, uint64_t total)
{
	if (__builtin_expect(each < row->min_ns || each > row->max_ns, 0))
		row_widen_range(row, each);
	if (row->histogram.length)
		histogram_add(&row->histogram, histogram_bucket(each), count);
	row->count += count;
	row->total_ns += total;
}

ALWAYS_INLINE void add_timed(struct summary *summary, enum event_type type,
			     enum summary_table table, const struct event *event)
{
	const uint64_t ns = (uint64_t)event->dur;

	add_durations(row_of(summary, type, table, event, event->name, 0), 1, ns, ns);
}

ALWAYS_INLINE uint64_t counted_bytes(int64_t bytes)
{
	return bytes > 0 ? (uint64_t)bytes : 0;
}

ALWAYS_INLINE void add_at_site(struct row *row, uint64_t count, uint64_t most_ns, uint64_t total_ns)
{
	row->count += count;
	row->total_ns += total_ns;
	row->max_ns = most_ns > row->max_ns ? most_ns : row->max_ns;
}

ALWAYS_INLINE int64_t site_index(const struct event *event)
{
	return event->site ? event->site->index : NAME_NONE;
}

ALWAYS_INLINE struct row *site_row_of(struct summary *summary, struct row *calls,
				      const struct event *event)
{
	const int64_t site = site_index(event);
	struct row *row = calls->at_site;

	if (__builtin_expect(row && row->key.detail == site, 1))
		return row;
	row = summary_cached_row(summary, TABLE_SITES, event->name, site, event->process->rank,
				 event->api);
	/* Past the limit on rows, one row stands for many calls. */
	calls->at_site = calls->key.name != &name_overflow ? row : NULL;
	return row;
}

ALWAYS_INLINE void add_call(struct summary *summary, struct process_row *process,
			    enum event_type type, const struct event *event)
{
	const unsigned bytes = type == EVENT_CALL   ? CALL_BYTES
			       : type == EVENT_COLL ? COLL_BYTES
						    : MESSAGE_BYTES;
	uint64_t total_ns = (uint64_t)event->dur;

	if (event->flags & EVENT_NESTED) {
		row_of(summary, type, TABLE_SITES, event, event->name, site_index(event))->bytes +=
			counted_bytes(event->field[bytes].integer);
		return;
	}

	struct row *calls = row_of(summary, type, TABLE_CALLS, event, event->name, 0);
	struct row *at_site = site_row_of(summary, calls, event);

	at_site->bytes += counted_bytes(event->field[bytes].integer);
	if (type == EVENT_CALL && event->field[CALL_REPEAT].integer > 1) {
		const uint64_t count = (uint64_t)event->field[CALL_REPEAT].integer;

		total_ns = (uint64_t)event->field[CALL_BUSY].integer;
		add_durations(calls, count, total_ns / count, total_ns);
		add_at_site(at_site, count, total_ns / count, total_ns);
	} else {
		add_durations(calls, 1, total_ns, total_ns);
		add_at_site(at_site, 1, total_ns, total_ns);
	}
	if (api_has(event->api, TRAIT_WORLD))
		process->mpi_ns += total_ns;
}

ALWAYS_INLINE void add_traffic(struct row *row, int64_t bytes, const struct event *event)
{
	row->count++;
	row->total_ns += (uint64_t)event->dur;
	row->bytes += counted_bytes(bytes);
}

ALWAYS_INLINE void add_send(struct summary *summary, const struct event *event)
{
	const union field *field = event->field;
	const int64_t peer = field[MESSAGE_PEER].integer, bytes = field[MESSAGE_BYTES].integer;

	if (needs_roster(EVENT_SEND, event->api, field))
		summary_count_placed_send(
			summary, event->process, event->api, field[MESSAGE_COMM].integer,
			field[MESSAGE_COMM_PEER].integer, peer, counted_bytes(bytes));
	else
		add_traffic(row_of(summary, EVENT_SEND, TABLE_MESSAGES, event, &name_empty, peer),
			    bytes, event);
}

ALWAYS_INLINE void add_collective(struct summary *summary, const struct event *event)
{
	const int64_t comm = event->field[COLL_COMM].integer;
	const int64_t bytes = event->field[COLL_BYTES].integer;
	struct row *row = row_of(summary, EVENT_COLL, TABLE_COLLECTIVES, event, event->name, comm);
	struct comm_member *member = row->member;

	/* Equal ranks of two jobs share a row. */
	if (__builtin_expect(!member || member->key.job != event->process->job, 0))
		member = summary_member(summary, row, event->process, comm,
					event->field[COLL_SIZE].integer);
	add_traffic(row, bytes, event);
	member->collectives++;
	member->bytes += counted_bytes(bytes);
}

static inline int64_t fault_detail(const union field *field)
{
	if (field[FAULT_PEER].integer >= 0)
		return field[FAULT_PEER].integer;
	return field[FAULT_DELAY].integer ? FAULT_ROW_KERNEL : FAULT_ROW_FAILED;
}

/* All that an event adds, unless it is a measurement, or `lost`, `process`, `comm` or `control`. */
ALWAYS_INLINE void summary_count(struct summary *summary, struct process_row *process,
				 enum event_type type, const struct event *event)
{
	const union field *field = event->field;

	/* The others only tell about a program's work. */
	process->events += type != EVENT_LOST && type != EVENT_PROCESS && type != EVENT_COMM &&
			   type != EVENT_REQUEST;
	if (type == EVENT_COUNTER)
		summary_count_value(summary, event->name, event->process->rank,
				    field[COUNTER_VALUE].real);
	if (type == EVENT_KERNEL &&
	    __builtin_expect(event->ts < summary->attribution.until_ns, 0) &&
	    field[KERNEL_TIMING].integer == TIMING_DEVICE)
		summary_attribute_kernel(
			summary, event->process, event->api, field[KERNEL_DEVICE].integer,
			(struct named_span){event->ts, event->ts + event->dur, event->name});
	if (type == EVENT_KERNEL || type == EVENT_RANGE)
		add_timed(summary, type, type == EVENT_KERNEL ? TABLE_KERNELS : TABLE_RANGES,
			  event);
	if (type == EVENT_COPY)
		add_traffic(row_of(summary, type, TABLE_COPIES, event, &name_empty,
				   field[COPY_KIND].integer),
			    field[COPY_BYTES].integer, event);
	if (type == EVENT_SEND)
		add_send(summary, event);
	if (type == EVENT_COLL)
		add_collective(summary, event);
	if (type == EVENT_FAULT)
		add_traffic(row_of(summary, type, TABLE_FAULTS, event, &name_empty,
				   fault_detail(field)),
			    0, event);
	if (type == EVENT_CALL || type == EVENT_SEND || type == EVENT_RECV || type == EVENT_COLL)
		add_call(summary, process, type, event);
	if (summary->pacer)
		pacer_add(summary->pacer, type, event);
}

/* Before a run of one process's events, which gives its row. */
struct process_row *summary_begin_run(struct summary *summary, const struct process_info *process);

/* After `count` events, of which none ended after `last_ns`. */
static inline void summary_end_run(struct summary *summary, size_t count, int64_t last_ns,
				   bool are_work)
{
	summary->events += count;
	if (are_work && count && last_ns < EVENT_TIME_LIMIT)
		pace_note_work(&summary->pace, last_ns);
	if (last_ns > summary->last_ns && last_ns < EVENT_TIME_LIMIT)
		summary->last_ns = last_ns;
}
