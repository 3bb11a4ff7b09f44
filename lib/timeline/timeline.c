#include "lib/timeline/timeline.h"

#include <errno.h>

#include "lib/abi/page.h"
#include "lib/text/escape.h"

#define EVENTS_PER_ADVANCE 16384
/* What a process or a thread is taken to cost, with what readers keep for it. */
#define SOURCE_BYTES 256
/* A record's weight is its duration, and then these bits: what encloses another comes first. */
#define DEPTH_BITS 2

/* A record begins with the type, the API and the flags. */
#define FIXED_BYTES 3

_Static_assert(FIXED_BYTES + (6 + EVENT_MAX_FIELDS) * VARINT_MAX_BYTES <= SORTER_RECORD_MAX,
	       "an event must fit in a record, with its time and weight when it is regrouped");

static void drop_regrouped(struct timeline *timeline)
{
	if (timeline->regrouped.task)
		sorter_close(&timeline->regrouped);
	timeline->regrouped = (struct sorter){0};
}

void timeline_close(struct timeline *timeline)
{
	drop_regrouped(timeline);
	sorter_close(&timeline->sorter);
	map_free(&timeline->processes);
	map_free(&timeline->threads);
	name_pool_free(&timeline->names);
}

const struct name *timeline_name(struct timeline *timeline, const char *text)
{
	SCOPED_BUFFER valid = {0};

	escape_utf8(&valid, text);

	return name_pool_add(&timeline->names, valid.data, valid.size);
}

size_t timeline_name_count(const struct timeline *timeline)
{
	return NAME_FIRST + timeline->names.map.count;
}

struct timeline_process *timeline_process(struct timeline *timeline,
					  const struct process_info *info)
{
	struct map *processes = &timeline->processes;
	struct timeline_process *process = map_find(processes, &info->key, sizeof(info->key));

	if (!process) {
		process = map_add(processes, &info->key, sizeof(info->key), sizeof(*process));
		task_charge(timeline->task, SOURCE_BYTES);
		process->index = (uint32_t)processes->count - 1;
		process->first_ns = INT64_MAX;
		process->last_ns = INT64_MIN;
	}
	process->info = *info;
	process->info.host = timeline_name(timeline, info->host->text);
	process->info.command = timeline_name(timeline, info->command->text);
	return process;
}

static const struct timeline_thread *thread_of(struct timeline *timeline,
					       struct timeline_process *process, int32_t tid)
{
	struct timeline_thread *thread = timeline->last_thread;
	const uint32_t key[] = {process->index, (uint32_t)tid};

	if (thread && thread->process == process && thread->tid == tid)
		return thread;
	thread = map_get(&timeline->threads, key, sizeof(key), sizeof(*thread));
	if (!thread->process) {
		task_charge(timeline->task, SOURCE_BYTES);
		*thread = (struct timeline_thread){process, tid,
						   (uint32_t)timeline->threads.count - 1};
	}
	return timeline->last_thread = thread;
}

static inline bool is_text(enum event_type type, unsigned field)
{
	return event_has_text(type) && event_schemas[type].fields[field].kind == FIELD_TEXT;
}

ALWAYS_INLINE uint8_t *write_fields(uint8_t *at, enum event_type type, const union field *field)
{
#pragma GCC unroll 12
	for (unsigned i = 0; i < event_field_count(type); i++)
		at = varint_write(at, is_text(type, i) ? field[i].text->index
						       : zigzag((uint64_t)field[i].integer));
	return at;
}

int timeline_add(struct timeline *timeline, struct timeline_process *process,
		 const struct event *event)
{
	const unsigned outerness =
		event->flags & EVENT_NESTED ? 0 : 1 + (event->type == EVENT_RANGE);
	uint8_t *at = sorter_reserve(&timeline->sorter);

	*at++ = (uint8_t)event->type;
	*at++ = (uint8_t)event->api;
	*at++ = (uint8_t)event->flags;
	at = varint_write(at, thread_of(timeline, process, event->tid)->index);
	at = varint_write(at, event->name->index);
	at = varint_write(at, name_or_empty(event->site)->index);
	at = varint_write(at, name_or_empty(event->function)->index);
#define WRITE(type) at = write_fields(at, type, event->field)
	SWITCH_ON_EVENT_TYPE(event->type, WRITE);
#undef WRITE
	if (event->ts < process->first_ns)
		process->first_ns = event->ts;
	if (event->ts + event->dur > process->last_ns)
		process->last_ns = event->ts + event->dur;
	timeline->count++;
	timeline->type_counts[event->type]++;
	return sorter_add(&timeline->sorter, event->ts,
			  (uint64_t)event->dur << DEPTH_BITS | outerness, at);
}

static int by_rank(const void *left, const void *right)
{
	const struct timeline_process *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(a->info.rank, b->info.rank) ?: ORDER(a->index, b->index);
}

void timeline_end_filling(struct timeline *timeline)
{
	struct map *processes = &timeline->processes;

	ARRAY_SORT(processes->values, processes->count, by_rank);
	for (uint32_t i = 0; i < processes->count; i++)
		((struct timeline_process *)processes->values[i])->index = i;
}

void timeline_avoid_negative_times(struct timeline *timeline)
{
	const struct map *processes = &timeline->processes;
	int64_t shift_ns = 0;

	for (size_t i = 0; i < processes->count; i++) {
		const struct timeline_process *process = processes->values[i];

		if (process->first_ns < -shift_ns)
			shift_ns = -process->first_ns;
	}
	for (size_t i = 0; i < processes->count; i++) {
		struct timeline_process *process = processes->values[i];

		process->first_ns += shift_ns;
		process->last_ns += shift_ns;
	}
	timeline->shift_ns = shift_ns;
	timeline->epoch_ns = (int64_t)((uint64_t)timeline->epoch_ns - (uint64_t)shift_ns);
	timeline->to_ns += shift_ns;
}

static inline const struct timeline_thread *get_thread(const struct timeline *timeline,
						       struct reader *in)
{
	return timeline->threads.values[get_below(in, timeline->threads.count)];
}

/* The process is the key, and the sorter keeps the order of records with equal keys. */
static int regroup(struct timeline *timeline)
{
	struct sorter *regrouped = &timeline->regrouped;
	struct reader record;
	struct timed key;
	int result = 0;

	sorter_open(regrouped, timeline->task);
	for (uint64_t i = 1;
	     !result && (result = sorter_next(&timeline->sorter, &key, &record)) > 0; i++) {
		if (reader_left(&record) < FIXED_BYTES)
			return -EIO;

		struct reader in = {record.at + FIXED_BYTES, record.end, false};
		uint8_t *at = varint_write(sorter_reserve(regrouped), zigzag((uint64_t)key.ts));

		at = mempcpy(varint_write(at, key.weight), record.at, reader_left(&record));
		result = sorter_add(regrouped, get_thread(timeline, &in)->process->index, 0, at);
		if (!result && i % EVENTS_PER_ADVANCE == 0)
			result = task_advance(timeline->task, 0, 1);
	}
	return result ?: sorter_rewind(regrouped);
}

int timeline_rewind(struct timeline *timeline, enum timeline_pass pass)
{
	drop_regrouped(timeline);
	timeline->taken = 0;
	timeline->pass = pass;
	return sorter_rewind(&timeline->sorter) ?: pass == PASS_BY_PROCESS ? regroup(timeline) : 0;
}

/* Whether a pass wants a record, by its fixed bytes. */
static inline bool is_in_pass(const uint8_t *record, enum timeline_pass pass)
{
	if (pass == PASS_PAIRING)
		return type_bears_on_pairing((enum event_type)record[0]);
	return pass == PASS_WITH_HISTORY || !(record[2] & EVENT_HISTORY);
}

static inline int next_record(struct timeline *timeline, struct timed *key, struct reader *record)
{
	int error = 0;

	if (++timeline->taken % EVENTS_PER_ADVANCE == 0)
		error = task_advance(timeline->task,
				     timeline->pass == PASS_PAIRING ? 0 : timeline->taken,
				     timeline->count);
	if (error < 0)
		return error;
	if (timeline->pass != PASS_BY_PROCESS)
		return sorter_next(&timeline->sorter, key, record);

	const int result = sorter_next(&timeline->regrouped, key, record);

	if (result > 0) {
		key->ts = (int64_t)unzigzag(get_number(record));
		key->weight = get_number(record);
	}
	return result;
}

ALWAYS_INLINE void read_fields(const struct timeline *timeline, struct reader *in,
			       enum event_type type, union field *field)
{
#pragma GCC unroll 12
	for (unsigned i = 0; i < event_field_count(type); i++) {
		const uint64_t number = get_number(in);

		if (is_text(type, i))
			field[i].text = name_pool_at(&timeline->names, number);
		else
			field[i].integer = (int64_t)unzigzag(number);
	}
}

int timeline_next(struct timeline *timeline, struct event *event,
		  const struct timeline_thread **thread)
{
	struct timed key;
	struct reader record;

	do {
		const int result = next_record(timeline, &key, &record);

		if (result <= 0)
			return result;
		if (reader_left(&record) < FIXED_BYTES || record.at[0] >= EVENT_TYPE_COUNT ||
		    record.at[1] >= API_COUNT)
			return -EIO;
	} while (!is_in_pass(record.at, timeline->pass));

	struct reader in = {record.at + FIXED_BYTES, record.end, false};

	event->type = (enum event_type)record.at[0];
	event->api = (enum api)record.at[1];
	event->flags = record.at[2];
	event->ts = key.ts + timeline->shift_ns;
	event->dur = (int64_t)(key.weight >> DEPTH_BITS);
	*thread = get_thread(timeline, &in);
	event->tid = (*thread)->tid;
	event->process = &(*thread)->process->info;
	event->name = name_pool_at(&timeline->names, get_number(&in));
	event->site = name_pool_at(&timeline->names, get_number(&in));
	event->function = name_pool_at(&timeline->names, get_number(&in));
#define READ(type) read_fields(timeline, &in, type, event->field)
	SWITCH_ON_EVENT_TYPE(event->type, READ);
#undef READ
	return in.failed ? -EIO : 1;
}
