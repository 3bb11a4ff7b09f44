/* rocpd: which rows each event becomes. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "lib/export/rocpd/database.h"
#include "lib/export/writer.h"
#include "lib/text/escape.h"

#define EVENTS_PER_ROOM_CHECK 16384
#define ROWS_REMEMBERED 262144
#define WORD_BYTES 64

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

struct process_rows {
	int64_t node, cpu;
	int64_t dispatch_count;
};

struct rocpd {
	struct rocpd_database database;
	struct process_rows *processes; /* by index */
	int64_t *strings;		/* by a name's index; 0 until it has a row */
	const struct name *categories[EVENT_TYPE_COUNT][API_COUNT];
	const struct name *copy_names[COPY_KIND_COUNT];
	struct map described; /* the ids of the rows that events share */
	struct buffer json;

	/* The ids that all rows of the present event take. */
	int64_t nid, pid, tid;
};

static const struct name *category_of(struct timeline *timeline, enum event_type type, enum api api)
{
	if (known_categories[type])
		return timeline_name(timeline, known_categories[type]);

	SCOPED char *text = event_is_span(type) && type != EVENT_SAMPLE
				    ? must_format("%s_API", api_names[api])
				    : must_format("GPUTRACE_%s", event_schemas[type].type);

	for (char *at = text; *at; at++)
		*at = (char)toupper((unsigned char)*at);

	return timeline_name(timeline, text);
}

static void prepare_names(struct rocpd *rocpd, struct timeline *timeline)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
		for (enum api api = 0; api < API_COUNT; api++)
			rocpd->categories[type][api] = category_of(timeline, type, api);
	for (enum copy_kind kind = 0; kind < COPY_KIND_COUNT; kind++)
		rocpd->copy_names[kind] = timeline_name(timeline, copy_kinds[kind].name);
	rocpd->strings = must_calloc(timeline_name_count(timeline), sizeof(*rocpd->strings));
}

static int64_t string_id(struct rocpd *rocpd, const struct name *name)
{
	int64_t *id = &rocpd->strings[name->index];

	if (!*id)
		*id = rocpd_insert(&rocpd->database, ROW_STRING, name->text, NULL, 0);
	return *id;
}

/* The id of the row with these values, which it adds if need be. `text` may be NULL. */
static int64_t shared_row(struct rocpd *rocpd, enum rocpd_row row, const char *text,
			  const int64_t *numbers, size_t count)
{
	/* Every text here is interned or constant, so its address can stand for it. */
	int64_t key[6] = {row, (intptr_t)text};

	memcpy(key + 2, numbers, count * sizeof(*numbers));

	int64_t *id = map_get(&rocpd->described, key, sizeof(key), sizeof(*id));

	if (!*id)
		*id = rocpd_insert(&rocpd->database, row, text, numbers, count);
	return *id;
}

/* A process's or a thread's id is its index plus one. */
static void describe_sources(struct rocpd *rocpd, const struct timeline *timeline)
{
	struct rocpd_database *database = &rocpd->database;

	rocpd_insert(database, ROW_METADATA, "gputrace_epoch_ns", NUMBERS(timeline->epoch_ns));
	for (size_t i = 0; i < timeline->processes.count; i++) {
		const struct timeline_process *process = timeline->processes.values[i];
		const struct process_info *info = &process->info;
		struct process_rows *rows = &rocpd->processes[i];
		const uint64_t host_hash = hash_bytes(info->host->text, info->host->length, 0) >> 1;

		rows->node =
			shared_row(rocpd, ROW_NODE, info->host->text, NUMBERS((int64_t)host_hash));
		rocpd_insert(database, ROW_PROCESS, info->command->text,
			     NUMBERS(rows->node, info->pid, process->first_ns, process->last_ns,
				     info->rank));
		rows->cpu = rocpd_insert(database, ROW_AGENT, "host",
					 NUMBERS(rows->node, process->index + 1, -1));
	}
	for (size_t i = 0; i < timeline->threads.count; i++) {
		const struct timeline_thread *thread = timeline->threads.values[i];
		const uint32_t process = thread->process->index;

		rocpd_insert(database, ROW_THREAD, NULL,
			     NUMBERS(rocpd->processes[process].node, process + 1, thread->tid));
	}
}

static void put_text(struct buffer *json, const char *text)
{
	buffer_putc(json, '"');
	escape_json(json, text);
	buffer_putc(json, '"');
}

/* For the schema's words, which are short and need no escaping. */
static void put_word(struct buffer *json, const char *before, const char *word, const char *after)
{
	char *at = buffer_reserve(json, WORD_BYTES);

	json->size += (size_t)(stpcpy(stpcpy(stpcpy(at, before), word), after) - at);
}

/* printf is too slow for this. */
static void put_integer(struct buffer *json, int64_t value)
{
	char digits[24], *const end = digits + sizeof(digits), *at = end;
	uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;

	do
		*--at = (char)('0' + rest % 10);
	while (rest /= 10);
	if (value < 0)
		*--at = '-';
	buffer_append(json, at, (size_t)(end - at));
}

static void put_field(struct buffer *json, const struct field_schema *schema, union field value)
{
	/* A counter's value has a table of its own. */
	if (schema->kind == FIELD_REAL)
		return;
	put_word(json, ",\"", schema->key, "\":");
	if (schema->kind == FIELD_TEXT)
		put_text(json, value.text->text);
	else if (schema->kind == FIELD_CHOICE)
		put_word(json, "\"", schema->choices[value.integer], "\"");
	else if (schema->kind == FIELD_HEX)
		buffer_printf(json, "\"0x%" PRIx64 "\"", (uint64_t)value.integer);
	else
		put_integer(json, field_shown(schema, value.integer));
}

/* What has no column, as JSON. The fields before `first` have one. */
static const char *arguments_of(struct rocpd *rocpd, const struct event *event, unsigned first)
{
	const struct event_schema *schema = &event_schemas[event->type];
	struct buffer *json = &rocpd->json;

	json->size = 0;
	put_word(json, "{\"type\":\"", schema->type, "\"");
	if (event->api)
		put_word(json, ",\"api\":\"", api_names[event->api], "\"");
	for (unsigned i = first; i < event_field_count(event->type); i++)
		if (event_shows_field(event, i))
			put_field(json, &schema->fields[i], event->field[i]);
	if (event->flags & EVENT_NESTED) {
		buffer_puts(json, ",\"nested\":true,\"dur\":");
		put_integer(json, event->dur);
	}
	if (event->flags & EVENT_UNFINISHED)
		buffer_puts(json, ",\"unfinished\":true");
	buffer_putc(json, '}');
	return buffer_text(json);
}

static int64_t add_event_row(struct rocpd *rocpd, const struct event *event,
			     const struct timeline_thread *thread)
{
	const int64_t category = string_id(rocpd, rocpd->categories[event->type][event->api]);
	const int64_t launch = (int64_t)event_launch_id(event, thread);
	struct buffer *json = &rocpd->json;

	json->size = 0;
	buffer_putc(json, '{');
	/* ROCm's readers take an annotation's name from here. */
	if (event->type == EVENT_RANGE || event->type == EVENT_MARK) {
		buffer_puts(json, "\"message\":");
		put_text(json, event->name->text);
	}
	buffer_putc(json, '}');
	return rocpd_insert(&rocpd->database, ROW_EVENT, buffer_text(json),
			    NUMBERS(category, launch, event_corr(event)));
}

struct queue_rows {
	int64_t gpu, code_object;
	int64_t queue; /* and its stream, which rocpd tells apart and runtimes do not */
};

static struct queue_rows queue_of(struct rocpd *rocpd, enum api api, int64_t device, int64_t queue)
{
	const int64_t key[] = {rocpd->pid, api, device, queue};
	struct queue_rows *rows = map_get(&rocpd->described, key, sizeof(key), sizeof(*rows));
	const int64_t nid = rocpd->nid, pid = rocpd->pid;

	if (rows->queue)
		return *rows;
	rows->gpu = shared_row(rocpd, ROW_AGENT, api_names[api], NUMBERS(nid, pid, device));
	rows->code_object = shared_row(rocpd, ROW_CODE_OBJECT, NULL, NUMBERS(nid, pid, rows->gpu));
	rows->queue = rocpd_insert(&rocpd->database, ROW_QUEUE, NULL, NUMBERS(nid, pid, queue));
	rocpd_insert(&rocpd->database, ROW_STREAM, NULL, NUMBERS(nid, pid, queue));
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

static void add_kernel(struct rocpd *rocpd, const struct event *event, int64_t event_id,
		       struct process_rows *process)
{
	const union field *field = event->field;
	const struct queue_rows on = queue_of(rocpd, event->api, field[KERNEL_DEVICE].integer,
					      field[KERNEL_QUEUE].integer);
	const int64_t symbol = shared_row(rocpd, ROW_SYMBOL, event->name->text,
					  NUMBERS(rocpd->nid, rocpd->pid, on.code_object));
	const int64_t no_region = string_id(rocpd, &name_empty);

	process->dispatch_count++;
	rocpd_insert(&rocpd->database, ROW_KERNEL, arguments_of(rocpd, event, KERNEL_TIMING),
		     NUMBERS(SPAN_OF(rocpd, event), event_id, no_region, on.queue, on.gpu, symbol,
			     process->dispatch_count, field[KERNEL_BLOCK_X].integer,
			     field[KERNEL_BLOCK_Y].integer, field[KERNEL_BLOCK_Z].integer,
			     items_along(field, 0), items_along(field, 1), items_along(field, 2)));
}

static void add_copy(struct rocpd *rocpd, const struct event *event, int64_t event_id,
		     const struct process_rows *process)
{
	const union field *field = event->field;
	const int64_t kind = field[COPY_KIND].integer;
	const struct queue_rows on =
		queue_of(rocpd, event->api, field[COPY_DEVICE].integer, field[COPY_QUEUE].integer);
	const int64_t no_region = string_id(rocpd, &name_empty);
	const int64_t name = string_id(rocpd, rocpd->copy_names[kind]);

	rocpd_insert(&rocpd->database, ROW_COPY, arguments_of(rocpd, event, COPY_TIMING),
		     NUMBERS(SPAN_OF(rocpd, event), event_id, no_region, on.queue, name,
			     copy_kinds[kind].from_host ? process->cpu : on.gpu,
			     copy_kinds[kind].to_host ? process->cpu : on.gpu,
			     field[COPY_BYTES].integer));
}

static void add_host_event(struct rocpd *rocpd, const struct event *event, int64_t event_id,
			   const struct process_rows *process)
{
	struct rocpd_database *database = &rocpd->database;
	const int64_t name = string_id(rocpd, event->name);
	const char *arguments = arguments_of(rocpd, event, 0);

	/* As a region, a nested event or a sample would count a call's time again. */
	if (event_is_span(event->type) && event->type != EVENT_SAMPLE &&
	    !(event->flags & EVENT_NESTED)) {
		rocpd_insert(database, ROW_REGION, arguments,
			     NUMBERS(SPAN_OF(rocpd, event), event_id, name));
		return;
	}

	const int64_t track = shared_row(rocpd, ROW_TRACK, NULL,
					 NUMBERS(rocpd->nid, rocpd->pid, rocpd->tid, name));

	rocpd_insert(database, ROW_SAMPLE, arguments, NUMBERS(track, event->ts, event_id));
	if (event->type != EVENT_COUNTER)
		return;

	const int64_t counter = shared_row(rocpd, ROW_COUNTER, event->name->text,
					   NUMBERS(rocpd->nid, rocpd->pid, process->cpu));

	rocpd_insert(database, ROW_COUNTER_VALUE, NULL,
		     NUMBERS(event_id, counter, event->field[COUNTER_VALUE].integer));
}

static int add_event(struct rocpd *rocpd, const struct event *event,
		     const struct timeline_thread *thread)
{
	struct process_rows *process = &rocpd->processes[thread->process->index];
	const int64_t event_id = add_event_row(rocpd, event, thread);

	/* Forgetting bounds the memory. A shared row may then be added twice, which does no harm.
	 */
	if (rocpd->described.count >= ROWS_REMEMBERED)
		map_free(&rocpd->described);
	rocpd->nid = process->node;
	rocpd->pid = thread->process->index + 1;
	rocpd->tid = thread->index + 1;
	if (event->type == EVENT_KERNEL)
		add_kernel(rocpd, event, event_id, process);
	else if (event->type == EVENT_COPY)
		add_copy(rocpd, event, event_id, process);
	else
		add_host_event(rocpd, event, event_id, process);
	return rocpd->database.error;
}

static int rocpd_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct timeline *timeline = exporting->timeline;
	struct rocpd rocpd = {
		.processes = must_calloc(timeline->processes.count, sizeof(*rocpd.processes))};
	const struct timeline_thread *thread;
	struct event event;

	rocpd_open(&rocpd.database, timeline->task, path, why);
	prepare_names(&rocpd, timeline);
	describe_sources(&rocpd, timeline);

	int result = timeline_rewind(timeline, PASS_PLAIN);

	/* SQLite writes by itself, so the disk has to be watched. */
	for (uint64_t i = 0; !result && (result = timeline_next(timeline, &event, &thread)) > 0;
	     i++)
		result = i % EVENTS_PER_ROOM_CHECK || task_room(timeline->task)
				 ? add_event(&rocpd, &event, thread)
				 : -ENOSPC;
	free(rocpd.processes);
	free(rocpd.strings);
	map_free(&rocpd.described);
	buffer_free(&rocpd.json);

	const int database_error = rocpd_close(&rocpd.database);

	return result ? result : database_error;
}

const struct export_writer rocpd_writer = {rocpd_write, .effort = 12};
