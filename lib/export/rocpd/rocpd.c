/* rocpd: which rows each event becomes. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/export/rocpd/arguments.h"
#include "lib/export/writer.h"

#define EVENTS_PER_ROOM_CHECK 16384
#define ROWS_REMEMBERED 262144
#define DEPTH_MAX 200

static const struct {
	const char *name;
	bool from_host, to_host;
} copy_kinds[COPY_KIND_COUNT] = {
	[COPY_H2D] = {"MEMORY_COPY_HOST_TO_DEVICE", true, false},
	[COPY_D2H] = {"MEMORY_COPY_DEVICE_TO_HOST", false, true},
	[COPY_D2D] = {"MEMORY_COPY_DEVICE_TO_DEVICE", false, false},
	[COPY_FILL] = {"MEMORY_FILL", false, false},
	[COPY_H2H] = {"MEMORY_COPY_HOST_TO_HOST", true, true},
};

/* ROCm's own, which its views look for. */
static const char *const known_categories[EVENT_TYPE_COUNT] = {
	[EVENT_KERNEL] = "KERNEL_DISPATCH",
	[EVENT_COPY] = "MEMORY_COPY",
	[EVENT_RANGE] = "MARKER_CORE_RANGE_API",
	[EVENT_MARK] = "MARKER_CORE_API",
};

/* A region that may hold the events that follow. */
struct open_region {
	int64_t end_ns, stack_id;
};

struct thread_rows {
	int64_t id;		  /* 0 until it has a row */
	struct open_region *open; /* the innermost last */
	uint32_t depth, capacity;
};

struct host_rows {
	int64_t first, latest;
};

struct rocpd {
	struct rocpd_database database;
	bool shares_a_part; /* the processes are too many for one each */
	struct distinct_ids pids, tids;
	struct map hosts;	     /* of struct host_rows, by a name's index */
	struct thread_rows *threads; /* by index */
	int64_t *strings;	     /* by a name's index */
	int64_t earlier_strings;     /* ids up to this are not the present part's */
	const struct name *categories[2][EVENT_TYPE_COUNT][API_COUNT]; /* by whether it is nested */
	const struct name *type_names[EVENT_TYPE_COUNT], *copy_names[COPY_KIND_COUNT];
	struct map described; /* the ids of the rows that the present process's events share */
	struct buffer json, line;

	/* The present process, and the ids that all rows of the present event take. */
	const struct timeline_process *process;
	int64_t dispatch_count;
	int64_t nid, pid, tid, cpu;
};

/* ROCm's summaries count each row of an API's category as a call, be it a region or a sample. */
static const struct name *category_of(struct timeline *timeline, enum event_type type, enum api api,
				      bool is_nested)
{
	if (known_categories[type])
		return timeline_name(timeline, known_categories[type]);

	SCOPED char *text = event_is_span(type) && type != EVENT_SAMPLE && !is_nested
				    ? must_format("%s_API", api_names[api])
				    : must_format("GPUTRACE_%s", event_schemas[type].type);

	for (char *at = text; *at; at++)
		*at = (char)toupper((unsigned char)*at);

	return timeline_name(timeline, text);
}

static void prepare_names(struct rocpd *rocpd, struct timeline *timeline)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		rocpd->type_names[type] = timeline_name(timeline, event_schemas[type].type);
		for (enum api api = 0; api < API_COUNT; api++) {
			rocpd->categories[false][type][api] =
				category_of(timeline, type, api, false);
			rocpd->categories[true][type][api] = category_of(timeline, type, api, true);
		}
	}
	for (enum copy_kind kind = 0; kind < COPY_KIND_COUNT; kind++)
		rocpd->copy_names[kind] = timeline_name(timeline, copy_kinds[kind].name);
	rocpd->strings = must_calloc(timeline_name_count(timeline), sizeof(*rocpd->strings));
}

static int64_t string_id(struct rocpd *rocpd, const struct name *name)
{
	int64_t *id = &rocpd->strings[name->index];

	if (*id <= rocpd->earlier_strings)
		*id = rocpd_insert(&rocpd->database, ROW_STRING, NOTHING, TEXTS(name->text));
	return *id;
}

/* The id of the row with these numbers and this first text, which it adds if need be. */
static int64_t shared_row(struct rocpd *rocpd, enum rocpd_row row, const int64_t *numbers,
			  size_t number_count, const char *const *texts, size_t text_count)
{
	/* Every text here is interned or constant, so its address can stand for it. */
	int64_t key[6] = {row, text_count ? (intptr_t)*texts : 0};

	memcpy(key + 2, numbers, number_count * sizeof(*numbers));

	int64_t *id = map_get(&rocpd->described, key, sizeof(key), sizeof(*id));

	if (!*id)
		*id = rocpd_insert(&rocpd->database, row, numbers, number_count, texts, text_count);
	return *id;
}

static int64_t node_row(struct rocpd *rocpd, const struct name *name)
{
	struct rocpd_database *database = &rocpd->database;
	struct host_rows *host =
		map_get(&rocpd->hosts, &name->index, sizeof(name->index), sizeof(*host));
	const uint64_t hash = hash_bytes(name->text, name->length, 0) >> 1;

	if (rocpd->shares_a_part && host->latest)
		return host->latest;
	/* The first part is there from the start. */
	if (!rocpd->shares_a_part && rocpd->process) {
		rocpd_begin_part(database, host->first);
		rocpd->earlier_strings = database->tables[ROW_STRING].last_id;
	}
	host->latest = rocpd_insert(database, ROW_NODE, NUMBERS((int64_t)hash), TEXTS(name->text));
	host->first = host->first ?: host->latest;
	return host->latest;
}

/* Some of ROCm's views show a process's or a thread's id, which ROCm makes its pid or tid. */
static void begin_process(struct rocpd *rocpd, const struct timeline_process *process)
{
	struct rocpd_database *database = &rocpd->database;
	const struct process_info *info = &process->info;

	map_free(&rocpd->described);
	rocpd->nid = node_row(rocpd, info->host);
	rocpd->process = process;
	rocpd->dispatch_count = 0;
	rocpd_number_next(database, ROW_PROCESS, distinct_id(&rocpd->pids, info->pid));
	rocpd->pid = rocpd_insert(
		database, ROW_PROCESS,
		NUMBERS(rocpd->nid, info->pid, process->first_ns, process->last_ns, info->rank),
		TEXTS(info->command->text));
	rocpd->cpu = rocpd_insert(database, ROW_AGENT, NUMBERS(rocpd->nid, rocpd->pid, -1),
				  TEXTS("host"));
}

static struct thread_rows *begin_event(struct rocpd *rocpd, const struct timeline_thread *thread)
{
	struct thread_rows *rows = &rocpd->threads[thread->index];

	if (thread->process != rocpd->process)
		begin_process(rocpd, thread->process);
	/* Forgetting bounds the memory. A shared row may then be added twice, which does no harm.
	 */
	if (rocpd->described.count >= ROWS_REMEMBERED)
		map_free(&rocpd->described);
	if (!rows->id) {
		rocpd_number_next(&rocpd->database, ROW_THREAD,
				  distinct_id(&rocpd->tids, thread->tid));
		rows->id = rocpd_insert(&rocpd->database, ROW_THREAD,
					NUMBERS(rocpd->nid, rocpd->pid, thread->tid), NOTHING);
	}
	rocpd->tid = rows->id;
	return rows;
}

/* As a region, a nested event or a sample would count a call's time again. */
static bool is_region(const struct event *event)
{
	return event_is_span(event->type) && event->type != EVENT_SAMPLE &&
	       !(event->flags & EVENT_NESTED);
}

/* Returns the stack_id of the innermost region that holds a host's event, or 0. */
static int64_t nest(struct thread_rows *thread, const struct event *event, int64_t stack_id)
{
	const int64_t end_ns = event->ts + event->dur;

	while (thread->depth && thread->open[thread->depth - 1].end_ns < end_ns)
		thread->depth--;

	const int64_t parent = thread->depth ? thread->open[thread->depth - 1].stack_id : 0;

	if (!is_region(event) || thread->depth == DEPTH_MAX)
		return parent;
	if (thread->depth == thread->capacity) {
		thread->capacity = 2 * thread->capacity + 2;
		thread->open = must_realloc(thread->open, thread->capacity, sizeof(*thread->open));
	}
	thread->open[thread->depth++] = (struct open_region){end_ns, stack_id};
	return parent;
}

/* A launch shares its stack_id with its work on the device. Any other event's is its row's id. */
static int64_t add_event_row(struct rocpd *rocpd, const struct event *event,
			     const struct timeline_thread *thread)
{
	struct rocpd_database *database = &rocpd->database;
	struct thread_rows *rows = begin_event(rocpd, thread);
	const bool is_nested = event->flags & EVENT_NESTED;
	const bool nests = event->type != EVENT_KERNEL && event->type != EVENT_COPY &&
			   event->type != EVENT_SAMPLE;
	const int64_t category =
		string_id(rocpd, rocpd->categories[is_nested][event->type][event->api]);
	const int64_t stack_id =
		(int64_t)event_launch_id(event, thread) ?: database->tables[ROW_EVENT].last_id + 1;
	const int64_t parent = nests ? nest(rows, event, stack_id) : 0;

	return rocpd_insert(
		database, ROW_EVENT, NUMBERS(category, stack_id, parent, event_corr(event)),
		TEXTS(message_json(&rocpd->json, event), line_json(&rocpd->line, event)));
}

struct queue_rows {
	int64_t gpu, code_object;
	int64_t queue; /* and its stream, which rocpd tells apart and runtimes do not */
};

static struct queue_rows queue_of(struct rocpd *rocpd, enum api api, int64_t device, int64_t queue)
{
	const int64_t key[] = {api, device, queue};
	struct queue_rows *rows = map_get(&rocpd->described, key, sizeof(key), sizeof(*rows));
	const int64_t nid = rocpd->nid, pid = rocpd->pid;

	if (rows->queue)
		return *rows;
	rows->gpu = shared_row(rocpd, ROW_AGENT, NUMBERS(nid, pid, device), TEXTS(api_names[api]));
	rows->code_object =
		shared_row(rocpd, ROW_CODE_OBJECT, NUMBERS(nid, pid, rows->gpu), NOTHING);
	rows->queue = rocpd_insert(&rocpd->database, ROW_QUEUE, NUMBERS(nid, pid, queue), NOTHING);
	rocpd_insert(&rocpd->database, ROW_STREAM, NUMBERS(nid, pid, queue), NOTHING);
	return *rows;
}

/* rocpd's grid is in items. Where the runtime chose the group's size, a group counts as one. */
static int64_t items_along(const union field *field, unsigned axis)
{
	const uint64_t size = (uint64_t)field[KERNEL_BLOCK_X + axis].integer;

	return (int64_t)((uint64_t)field[KERNEL_GRID_X + axis].integer * (size ? size : 1));
}

#define SPAN_OF(rocpd, event) \
	(rocpd)->nid, (rocpd)->pid, (rocpd)->tid, (event)->ts, (event)->ts + (event)->dur

static void add_kernel(struct rocpd *rocpd, const struct event *event, int64_t event_id)
{
	const union field *field = event->field;
	const struct queue_rows on = queue_of(rocpd, event->api, field[KERNEL_DEVICE].integer,
					      field[KERNEL_QUEUE].integer);
	const int64_t symbol =
		shared_row(rocpd, ROW_SYMBOL, NUMBERS(rocpd->nid, rocpd->pid, on.code_object),
			   TEXTS(event->name->text));
	const int64_t no_region = string_id(rocpd, &name_empty);

	rocpd->dispatch_count++;
	rocpd_insert(&rocpd->database, ROW_KERNEL,
		     NUMBERS(SPAN_OF(rocpd, event), event_id, no_region, on.queue, on.gpu, symbol,
			     rocpd->dispatch_count, field[KERNEL_BLOCK_X].integer,
			     field[KERNEL_BLOCK_Y].integer, field[KERNEL_BLOCK_Z].integer,
			     items_along(field, 0), items_along(field, 1), items_along(field, 2)),
		     TEXTS(arguments_json(&rocpd->json, event, KERNEL_TIMING)));
}

static void add_copy(struct rocpd *rocpd, const struct event *event, int64_t event_id)
{
	const union field *field = event->field;
	const int64_t kind = field[COPY_KIND].integer;
	const struct queue_rows on =
		queue_of(rocpd, event->api, field[COPY_DEVICE].integer, field[COPY_QUEUE].integer);
	const int64_t no_region = string_id(rocpd, &name_empty);
	const int64_t name = string_id(rocpd, rocpd->copy_names[kind]);

	rocpd_insert(&rocpd->database, ROW_COPY,
		     NUMBERS(SPAN_OF(rocpd, event), event_id, no_region, on.queue, name,
			     copy_kinds[kind].from_host ? rocpd->cpu : on.gpu,
			     copy_kinds[kind].to_host ? rocpd->cpu : on.gpu,
			     field[COPY_BYTES].integer),
		     TEXTS(arguments_json(&rocpd->json, event, COPY_TIMING)));
}

static void add_readings(struct rocpd *rocpd, const struct event *event, int64_t event_id)
{
	struct reading readings[READINGS_MAX];
	const size_t count = readings_of(event, readings);
	const int64_t nid = rocpd->nid, pid = rocpd->pid;

	for (const struct reading *reading = readings; reading < readings + count; reading++) {
		const bool is_gpu = reading->device != NO_DEVICE;
		const int64_t agent =
			is_gpu ? shared_row(rocpd, ROW_AGENT, NUMBERS(nid, pid, reading->device),
					    TEXTS("gpu"))
			       : rocpd->cpu;
		const int64_t counter =
			shared_row(rocpd, ROW_COUNTER, NUMBERS(nid, pid, agent, is_gpu),
				   TEXTS(reading->name, reading->unit));

		rocpd_insert(
			&rocpd->database, ROW_COUNTER_VALUE,
			NUMBERS(event_id, counter, (union field){.real = reading->value}.integer),
			NOTHING);
	}
}

static void add_host_event(struct rocpd *rocpd, const struct event *event, int64_t event_id)
{
	struct rocpd_database *database = &rocpd->database;
	const bool goes_by_type = event_borrows_name(event) || event->type == EVENT_RUNQUEUE;
	const int64_t name =
		string_id(rocpd, goes_by_type ? rocpd->type_names[event->type] : event->name);

	arguments_insert(database, event, event_id, &rocpd->json);

	const char *arguments = arguments_json(&rocpd->json, event, 0);

	if (is_region(event)) {
		rocpd_insert(database, ROW_REGION, NUMBERS(SPAN_OF(rocpd, event), event_id, name),
			     TEXTS(arguments));
		return;
	}

	const int64_t track = shared_row(
		rocpd, ROW_TRACK, NUMBERS(rocpd->nid, rocpd->pid, rocpd->tid, name), NOTHING);

	rocpd_insert(database, ROW_SAMPLE, NUMBERS(track, event->ts, event_id), TEXTS(arguments));
	add_readings(rocpd, event, event_id);
}

static int add_event(struct rocpd *rocpd, const struct event *event,
		     const struct timeline_thread *thread)
{
	const int64_t event_id = add_event_row(rocpd, event, thread);

	if (event->type == EVENT_KERNEL)
		add_kernel(rocpd, event, event_id);
	else if (event->type == EVENT_COPY)
		add_copy(rocpd, event, event_id);
	else
		add_host_event(rocpd, event, event_id);
	return rocpd->database.error;
}

static int add_events(struct rocpd *rocpd, struct timeline *timeline)
{
	const struct timeline_thread *thread;
	struct event event;
	int result = timeline_rewind(timeline, PASS_BY_PROCESS);

	/* SQLite writes by itself, so the disk has to be watched. */
	for (uint64_t i = 0; !result && (result = timeline_next(timeline, &event, &thread)) > 0;
	     i++) {
		const bool looks =
			i % EVENTS_PER_ROOM_CHECK == 0 || thread->process != rocpd->process;

		result = !looks || task_room(timeline->task) ? add_event(rocpd, &event, thread)
							     : -ENOSPC;
	}
	return result;
}

static void add_own_tags(struct rocpd *rocpd, const struct timeline *timeline)
{
	SCOPED char *epoch = must_format("%" PRId64, timeline->epoch_ns);

	rocpd_insert(&rocpd->database, ROW_METADATA, NOTHING, TEXTS("gputrace_epoch_ns", epoch));
	if (rocpd->shares_a_part)
		rocpd_insert(
			&rocpd->database, ROW_METADATA, NOTHING,
			TEXTS("gputrace_warning",
			      "too many processes for a guid each, so ROCm's summary by rank is wrong; export fewer ranks"));
}

static int rocpd_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct timeline *timeline = exporting->timeline;
	struct rocpd rocpd = {.shares_a_part = timeline->processes.count > ROCPD_MOST_PARTS,
			      .threads =
				      must_calloc(timeline->threads.count, sizeof(*rocpd.threads))};

	rocpd_open(&rocpd.database, timeline->task, path, why);
	rocpd_begin_part(&rocpd.database, 0);
	prepare_names(&rocpd, timeline);
	add_own_tags(&rocpd, timeline);

	const int error = add_events(&rocpd, timeline);

	for (size_t i = 0; i < timeline->threads.count; i++)
		free(rocpd.threads[i].open);
	free(rocpd.threads);
	free(rocpd.strings);
	map_free(&rocpd.pids.taken);
	map_free(&rocpd.tids.taken);
	map_free(&rocpd.hosts);
	map_free(&rocpd.described);
	buffer_free(&rocpd.json);
	buffer_free(&rocpd.line);

	const int database_error = rocpd_close(&rocpd.database);

	return error ?: database_error;
}

const struct export_writer rocpd_writer = {rocpd_write, .effort = 20};
