#include "lib/timeline/selection.h"

#include "lib/abi/limits.h"
#include "lib/timeline/scan.h"

/* Telling of progress costs more than skipping a block. */
#define SKIPS_PER_ADVANCE 1024

struct selection {
	struct timeline *timeline;
	const struct rank_set *ranks;
	int64_t from_ns, to_ns;
	bool is_history; /* it now takes what came before the window */
	struct store_reader reader;
	struct block_decoder decoder;
	struct roster_reader roster;
	unsigned skipped;
	/* The timeline's copies of the open block's names and processes, made on first use. */
	const struct name **names;
	struct timeline_process **processes;
};

/* The pass over the history does not count as progress. It just asks whether to go on. */
static int tell_progress(struct selection *selection)
{
	if (!selection->reader.payload.size && selection->skipped++ % SKIPS_PER_ADVANCE)
		return 0;

	const struct store_snapshot *snapshot = selection->reader.snapshot;
	const uint64_t first = store_snapshot_start(snapshot).sequence;
	const uint64_t total = snapshot->segments[snapshot->count - 1].end_sequence - first;
	const uint64_t done = selection->reader.cursor.sequence - first;

	return task_advance(selection->timeline->task, selection->is_history ? total : done, total);
}

int window_resolve_last(struct task *task, struct window *window)
{
	int64_t end_ns = clamp(window->to_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	int error = 0;

	if (!window->last_ns)
		return 0;
	if (window->to_ns == INT64_MAX)
		error = scan_last_activity(task, &window->ranks, &end_ns);
	window->from_ns = end_ns - clamp(window->last_ns, 0, EVENT_TIME_LIMIT);
	window->last_ns = 0;
	return error;
}

static int choose_window(struct selection *selection, struct window window)
{
	const int error = window_resolve_last(selection->timeline->task, &window);

	selection->from_ns = clamp(window.from_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	selection->to_ns = clamp(window.to_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	return error;
}

static const struct name *copy_name(struct selection *selection, const struct name *name)
{
	const struct name **copy = &selection->names[name->index];

	if (!*copy)
		*copy = timeline_name(selection->timeline, name->text);
	return *copy;
}

static bool has_room_for(const struct selection *selection, const struct name *stack)
{
	const struct name_pool *names = &selection->timeline->names;

	return (names->bytes < LIMIT_SESSION_NAME_BYTES / 2 &&
		names->map.count < LIMIT_NAMES / 2) ||
	       map_find(&names->map, stack->text, stack->length);
}

static int add_event(struct selection *selection, struct event *event)
{
	const struct field_schema *schema = event_schemas[event->type].fields;
	struct timeline_process **process =
		&selection->processes[event->process - selection->decoder.processes];

	if (!*process)
		*process = timeline_process(selection->timeline, event->process);
	event->flags |= selection->is_history ? EVENT_HISTORY : 0;
	event->name = copy_name(selection, event->name);
	event->site = copy_name(selection, event->site);
	event->function = copy_name(selection, event->function);
	/* There is no end to different stacks, and they must not crowd out the other names. */
	if (event->type == EVENT_SAMPLE &&
	    !has_room_for(selection, event->field[SAMPLE_STACK].text))
		event->field[SAMPLE_STACK].text = &name_overflow;
	for (unsigned i = 0; event_has_text(event->type) && i < event_field_count(event->type); i++)
		if (schema[i].kind == FIELD_TEXT && event->field[i].text != &name_overflow)
			event->field[i].text = copy_name(selection, event->field[i].text);
	if (member_field(event->type) >= 0 && needs_roster(event->type, event->api, event->field))
		event->field[member_field(event->type)].integer =
			roster_member(&selection->roster, event->type, event->api,
				      event->process->job, event->field);
	return timeline_add(selection->timeline, *process, event);
}

static bool is_wanted(const struct selection *selection, const struct event *event)
{
	const int32_t rank = event->process->rank;
	const bool is_before = event->ts + event->dur < selection->from_ns;

	if (rank >= 0 && !rank_set_has(selection->ranks, rank))
		return false;
	if (!selection->is_history)
		return !is_before && event->ts <= selection->to_ns;
	return is_before && type_bears_on_pairing(event->type) &&
	       (event->type != EVENT_CALL || event_opens_world(event));
}

static bool may_hold_wanted(const void *context, const struct block_header *header)
{
	const struct selection *selection = context;
	const struct block_span span = span_of((struct store_cursor){0}, header);

	if (selection->is_history)
		return span.first_ns < selection->from_ns;
	return span.first_ns <= selection->to_ns && span.last_ns >= selection->from_ns;
}

/* Nobody knows when or whose a gap's events were, so every window tells of them. */
static int add_block(struct selection *selection, bool is_gap)
{
	struct block_decoder *decoder = &selection->decoder;
	const int64_t earliest_ns = selection->is_history ? -EVENT_TIME_LIMIT : selection->from_ns;
	struct event event;
	int error = 0;

	selection->names = must_calloc(decoder->description.name_count, sizeof(*selection->names));
	selection->processes = must_calloc(decoder->process_count, sizeof(*selection->processes));
	while (!error && block_next_event(decoder, &event) > 0) {
		if (is_gap)
			event.ts = clamp(event.ts, earliest_ns, selection->to_ns);
		if (is_gap || is_wanted(selection, &event))
			error = add_event(selection, &event);
	}
	map_free(&selection->roster.answers); /* so that they cannot grow without bound */
	free(selection->names);
	free(selection->processes);
	return error;
}

static int add_all(struct selection *selection)
{
	struct store_reader *reader = &selection->reader;
	int result = 0;

	/* What an earlier pass left unread is no gap in this one. */
	block_decoder_free(&selection->decoder);
	reader->cursor = store_snapshot_start(reader->snapshot);
	reader->wants = may_hold_wanted;
	reader->context = selection;
	reader->reached_ns = 0;
	while (!result && (result = store_decode_next(reader, &selection->decoder)) > 0) {
		result = result == STORE_SKIPPED ? 0 : add_block(selection, result != STORE_BLOCK);
		if (!result)
			result = tell_progress(selection);
	}
	return result;
}

int timeline_open(struct timeline *timeline, struct task *task, const struct window *window,
		  bool wants_history)
{
	struct selection selection = {
		.timeline = timeline, .ranks = &window->ranks, .roster.source = task->roster};
	struct store_snapshot snapshot;

	*timeline = (struct timeline){.task = task, .epoch_ns = task->epoch_ns};
	sorter_open(&timeline->sorter, task);
	store_snapshot(task->store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&selection.reader, &snapshot, store_snapshot_start(&snapshot));

	int error = choose_window(&selection, *window);

	if (!error)
		error = add_all(&selection);
	selection.is_history = true;
	if (!error && wants_history && selection.from_ns > -EVENT_TIME_LIMIT &&
	    timeline->type_counts[EVENT_RECV])
		error = add_all(&selection);
	timeline->to_ns = selection.to_ns;
	timeline_end_filling(timeline);
	store_reader_close(&selection.reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&selection.decoder);
	roster_reader_free(&selection.roster);
	return error;
}
