#include "lib/analysis/capture/capture.h"

#include <ctype.h>
#include <errno.h>
#include <sys/param.h>

#include "lib/abi/pause.h"
#include "lib/base/memory.h"
#include "lib/timeline/scan.h"

/* One node's model stays under 200 MB. A large cluster's may take more, to hold several steps. */
#define USUAL_EVENTS 1000000
#define EVENTS_PER_NODE 3000
#define MOST_EVENTS 4000000
/* What an event comes to cost, all told. */
#define EVENT_BYTES 140
/* A block's header tells only roughly where its events are, so a window may hold too many. */
#define TOO_MANY 1
/* A function of PyTorch's, which calls the program's to make a batch. */
#define LOADER_AT_WORK "fetch;"

struct reading {
	struct capture *capture;
	struct roster_reader roster;
	struct numbering places, processes, tracks, comms;
	uint64_t block, node; /* of the events that come now */
	/* Numbers by what is at hand in a block. */
	struct recent_key block_places[1 << NUMBERING_RECENT_BITS];
	const struct process_info *info;
	uint32_t process;
	bool is_stopped;
};

static uint32_t add_place(struct reading *reading, struct place place)
{
	struct vocabulary *words = reading->capture->words;
	const uint32_t number =
		number_of(&reading->places, (uint64_t)place.name->index << 32 | place.site->index,
			  (uint64_t)place.api << 32 | place.type);

	if (number < words->place_count)
		return number;
	if (place.type == EVENT_CALL) {
		place.roles = roles_of_call(place.api, place.name->text);
		place.shape = shape_of_collective(place.name->text);
	} else if (place.type == EVENT_KERNEL && kernel_communicates(place.name)) {
		place.roles = ROLE_COMMUNICATES;
	}
	place.family = number;
	*ARRAY_PUSH(words->places, words->place_count) = place;
	return number;
}

static uint32_t place_of(struct reading *reading, const struct event *event, enum event_type type)
{
	const uint64_t names = (uint64_t)event->name->index << 32 | event->site->index;
	const uint64_t rest = reading->block << 16 | (uint64_t)event->api << 8 | type;
	struct recent_key *recent = recent_key_of(reading->block_places, names, rest);
	struct name_pool *pool = &reading->capture->words->names;

	if (!recent_key_is(recent, names, rest))
		*recent = (struct recent_key){
			{names, rest},
			1 + add_place(reading, (struct place){name_pool_copy(pool, event->name),
							      name_pool_copy(pool, event->site),
							      name_pool_copy(pool, event->function),
							      event->api, type, .roles = 0})};
	return recent->successor - 1;
}

static struct captured_process *process_of(struct reading *reading, const struct process_info *info)
{
	struct capture *capture = reading->capture;

	if (info != reading->info) {
		reading->info = info;
		reading->process = number_of(&reading->processes, info->key, 0);
		if (reading->process == capture->process_count)
			ARRAY_PUSH(capture->processes, capture->process_count)->first_track = NONE;
		/* A process learns its rank and its job only as it opens the world. */
		capture->processes[reading->process].rank = info->rank;
		capture->processes[reading->process].job = info->job;
		capture->processes[reading->process].node = reading->node;
		capture->processes[reading->process].key = info->key;
	}
	return &capture->processes[reading->process];
}

static struct track *track_of(struct reading *reading, const struct event *event,
			      enum track_kind kind, uint64_t id)
{
	struct capture *capture = reading->capture;
	struct captured_process *process = process_of(reading, event->process);
	const uint64_t api = kind == TRACK_QUEUE ? event->api : API_NONE;
	const uint32_t number =
		number_of(&reading->tracks, (uint64_t)reading->process << 32 | api << 8 | kind, id);

	if (number == capture->track_count) {
		*ARRAY_PUSH(capture->tracks, capture->track_count) =
			(struct track){kind, event->tid, .next = process->first_track};
		process->first_track = number;
	}
	return &capture->tracks[number];
}

static struct record *add_record(struct reading *reading, const struct event *event,
				 enum track_kind kind, uint64_t track_id)
{
	const bool is_call = kind == TRACK_THREAD || kind == TRACK_ON_DEVICE;
	const uint32_t place = place_of(reading, event, is_call ? EVENT_CALL : event->type);
	struct track *track = track_of(reading, event, kind, track_id);

	if (!(track->count & (track->count - 1)))
		track->records = must_realloc(track->records, MAX(2 * track->count, 1),
					      sizeof(*track->records));

	struct record *record = &track->records[track->count++];

	*record = (struct record){event->ts, event->ts + event->dur, place,
				  .type = (uint8_t)event->type,
				  .flags = event->flags & EVENT_NESTED ? RECORD_NESTED : 0};
	reading->capture->words->places[place].count++;
	/* A range will be two operations: its start and its end. */
	reading->capture->record_count += kind == TRACK_RANGES ? 2 : 1;
	return record;
}

static uint8_t size_of(int64_t bytes)
{
	return bytes > 0 ? (uint8_t)(64 - __builtin_clzll((uint64_t)bytes)) : 0;
}

static void add_communication(struct reading *reading, const struct event *event)
{
	struct capture *capture = reading->capture;
	const union field *field = event->field;
	const bool is_coll = event->type == EVENT_COLL;
	const bool is_on_device = api_has(event->api, TRAIT_ON_DEVICE);

	if (is_on_device &&
	    field[is_coll ? COLL_TIMING : MESSAGE_TIMING].integer == 1 + TIMING_HOST) {
		capture->untimed++;
		return;
	}

	struct record *record =
		is_on_device ? add_record(reading, event, TRACK_ON_DEVICE, 0)
			     : add_record(reading, event, TRACK_THREAD, (uint32_t)event->tid);

	record->comm = number_of(&reading->comms, event->api,
				 (uint64_t)field[is_coll ? COLL_COMM : MESSAGE_COMM].integer);
	if (record->comm == capture->comm_count)
		*ARRAY_PUSH(capture->comms, capture->comm_count) = (struct captured_comm){
			is_on_device, api_has(event->api, TRAIT_IN_BACKGROUND), .size = 0};
	if (is_coll)
		capture->comms[record->comm].size =
			(uint32_t)clamp(field[COLL_SIZE].integer, 0, LIMIT_RANK);
	record->id = (uint32_t)field[is_coll ? COLL_REQUEST : MESSAGE_REQUEST].integer;
	record->tag = (uint32_t)field[is_coll ? COLL_SEQ : MESSAGE_TAG].integer;
	record->size = size_of(field[is_coll ? COLL_BYTES : MESSAGE_BYTES].integer);
	record->peer = needs_roster(event->type, event->api, field)
			       ? roster_member(&reading->roster, event->type, event->api,
					       event->process->job, field)
			       : (int32_t)field[member_field(event->type)].integer;
}

/* The thread only begins it. A receive is known by its end, which lies in the call that waits. */
static void add_background_communication(struct reading *reading, const struct event *event)
{
	struct event moment = *event;

	moment.dur = 0;
	if (event->type == EVENT_RECV) {
		moment.type = EVENT_CALL;
		add_record(reading, &moment, TRACK_THREAD, (uint32_t)event->tid)->id =
			(uint32_t)event->field[MESSAGE_REQUEST].integer;
		moment.type = EVENT_RECV;
		moment.ts += event->dur;
		moment.flags |= EVENT_NESTED;
	}
	add_communication(reading, &moment);
}

static void add_call(struct reading *reading, const struct event *event)
{
	const union field *field = event->field;
	struct record *record = add_record(reading, event, TRACK_THREAD, (uint32_t)event->tid);

	record->id = (uint32_t)(field[CALL_CORR].integer ?: field[CALL_REQUEST].integer);
	record->size = size_of(field[CALL_BYTES].integer);
	if (field[CALL_REPEAT].integer > 0) {
		record->id = (uint32_t)MIN(field[CALL_REPEAT].integer, INT32_MAX);
		record->flags |= RECORD_POLLS;
		record->flags |= field[CALL_BUSY].integer >= event->dur / 4 ? RECORD_SPINS : 0;
	}
}

static void add_work(struct reading *reading, const struct event *event)
{
	const union field *field = event->field;
	const bool is_copy = event->type == EVENT_COPY;
	const uint64_t device = (uint64_t)field[is_copy ? COPY_DEVICE : KERNEL_DEVICE].integer;
	const uint64_t queue = (uint64_t)field[is_copy ? COPY_QUEUE : KERNEL_QUEUE].integer;
	struct record *record = add_record(reading, event, TRACK_QUEUE, device << 48 ^ queue);

	record->id = (uint32_t)field[is_copy ? COPY_CORR : KERNEL_CORR].integer;
}

static void add_sample(struct capture *capture, const struct event *event)
{
	struct vocabulary *words = capture->words;

	/* Of a rank's helpers only the loaders matter, and only while they work. */
	if ((event->field[SAMPLE_HELPER].integer &&
	     !strstr(event->field[SAMPLE_STACK].text->text, LOADER_AT_WORK)) ||
	    event->field[SAMPLE_STATE].integer == SAMPLE_MISSED)
		return;
	*ARRAY_PUSH(words->samples, words->sample_count) =
		(struct sample){event->ts,
				event->ts + event->dur,
				event->process->key,
				event->process->rank,
				event->tid,
				name_pool_copy(&words->names, event->field[SAMPLE_STACK].text),
				name_pool_copy(&words->names, event->site),
				name_pool_copy(&words->names, event->function),
				event->field[SAMPLE_HELPER].integer != 0};
	capture->record_count++;
}

static void add_turn(struct capture *capture, const struct event *event)
{
	const union field *field = event->field;
	const int64_t period_ns = clamp(field[RUNQUEUE_PERIOD].integer, 1, EVENT_TIME_LIMIT / 4);
	const struct name *cpus = field[RUNQUEUE_CPUS].text;
	struct vocabulary *words = capture->words;

	*ARRAY_PUSH(words->turns, words->turn_count) =
		(struct turn){event->ts - period_ns,
			      event->ts,
			      clamp(field[RUNQUEUE_RUNNING].integer, 0, period_ns),
			      clamp(field[RUNQUEUE_QUEUED].integer, 0, period_ns),
			      event->process->key,
			      event->process->rank,
			      (int32_t)field[RUNQUEUE_THREAD].integer,
			      cpus->length ? name_pool_copy(&words->names, cpus) : NULL};
	capture->record_count++;
}

static void add_vitals(struct reading *reading, const struct event *event)
{
	const union field *field = event->field;
	const struct name *throttle = field[DEVICE_THROTTLE].text;
	struct vocabulary *words = reading->capture->words;

	*ARRAY_PUSH(words->vitals, words->vitals_count) =
		(struct vitals){event->ts,
				reading->node,
				(int32_t)field[DEVICE_NUMBER].integer,
				clamp(field[DEVICE_BUSY_PCT].integer, 0, INT32_MAX) - 1,
				clamp(field[DEVICE_CLOCK_MHZ].integer, 0, INT32_MAX) - 1,
				name_pool_copy(&words->names, field[DEVICE_HOST].text),
				name_pool_copy(&words->names, field[DEVICE_RANKS].text),
				throttle->length && strcmp(throttle->text, NOT_THROTTLED) != 0
					? name_pool_copy(&words->names, throttle)
					: NULL};
	reading->capture->record_count++;
}

static void add_fault(struct captured_process *process, const struct event *event)
{
	if (event->field[FAULT_PEER].integer >= 0)
		process->delay_ns = clamp(event->field[FAULT_DELAY].integer, process->delay_ns,
					  EVENT_TIME_LIMIT);
}

static void add_loss(struct reading *reading, const struct event *event)
{
	struct capture *capture = reading->capture;
	const bool has_owner = event->process->rank >= 0;

	if (has_owner)
		process_of(reading, event->process);
	*ARRAY_PUSH(capture->losses, capture->loss_count) =
		(struct loss){has_owner ? reading->process : NONE, event->ts, event->ts,
			      (uint64_t)event->field[LOST_COUNT].integer};
}

static void add_command(struct reading *reading, const struct event *event)
{
	struct capture *capture = reading->capture;
	const char *text = event->name->text;

	if (!strcmp(text, "stop") || !strncmp(text, CONTROL_PAUSE, strlen(CONTROL_PAUSE))) {
		reading->is_stopped = true;
	} else if ((!strncmp(text, "start", strlen("start")) && reading->is_stopped) ||
		   !strncmp(text, CONTROL_RESUME, strlen(CONTROL_RESUME))) {
		reading->is_stopped = false;
		*ARRAY_PUSH(capture->restarts, capture->restart_count) = event->ts;
	}
}

static void add_event(struct reading *reading, const struct event *event)
{
	if (event->type == EVENT_LOST)
		add_loss(reading, event);
	else if (event->type == EVENT_CONTROL)
		add_command(reading, event);
	else if (event->type == EVENT_DEVICE)
		add_vitals(reading, event);
	if (event->process->rank < 0 || event->flags & EVENT_UNFINISHED)
		return;
	switch (event->type) {
	case EVENT_KERNEL:
	case EVENT_COPY:
		add_work(reading, event);
		break;
	case EVENT_CALL:
		add_call(reading, event);
		break;
	case EVENT_SEND:
	case EVENT_RECV:
	case EVENT_COLL:
		if (api_has(event->api, TRAIT_IN_BACKGROUND))
			add_background_communication(reading, event);
		else
			add_communication(reading, event);
		break;
	case EVENT_REQUEST: {
		struct record *record =
			add_record(reading, event, TRACK_THREAD, (uint32_t)event->tid);

		record->id = (uint32_t)event->field[REQUEST_ID].integer;
		record->tag = (uint32_t)event->field[REQUEST_ACTION].integer;
		break;
	}
	case EVENT_RANGE:
		add_record(reading, event, TRACK_RANGES, (uint32_t)event->tid);
		break;
	case EVENT_PROCESS:
		process_of(reading, event->process)->has_joined |=
			event->field[PROCESS_ACTION].integer == PROCESS_JOIN;
		process_of(reading, event->process)->has_ended =
			event->field[PROCESS_ACTION].integer != PROCESS_JOIN;
		process_of(reading, event->process)->attempt =
			event->field[PROCESS_ATTEMPT].integer;
		break;
	case EVENT_FAULT:
		add_fault(process_of(reading, event->process), event);
		break;
	case EVENT_RUNQUEUE:
		add_turn(reading->capture, event);
		break;
	case EVENT_SAMPLE:
		add_sample(reading->capture, event);
		break;
	default:
		break;
	}
}

static bool is_in_window(const struct capture *capture, const struct event *event)
{
	/* A loss is noted when it is over, and so may reach back into the window. */
	return event->ts + event->dur >= capture->from_ns &&
	       (event->ts <= capture->to_ns || event->type == EVENT_LOST);
}

/* Events are missing from a gap in the store until the block after it has ended. */
static void close_gaps(struct capture *capture, const struct block_header *header)
{
	const int64_t end_ns = (int64_t)((uint64_t)header->last_ns + (uint64_t)header->shift_ns);

	for (size_t i = capture->loss_count; i--;) {
		struct loss *loss = &capture->losses[i];

		if (loss->process != NONE || loss->to_ns != loss->from_ns)
			break;
		loss->to_ns = clamp(end_ns, loss->from_ns + 1, EVENT_TIME_LIMIT);
	}
}

/* Returns 0, TOO_MANY or -errno. */
static int read_blocks(struct reading *reading, struct task *task, uint64_t most_events)
{
	struct capture *capture = reading->capture;
	struct scan scan;
	struct event event;
	int result = scan_open(&scan, task, capture->from_ns, capture->to_ns);

	while (result >= 0 && capture->record_count <= most_events &&
	       (result = scan_next(&scan)) > 0) {
		reading->block++;
		reading->info = NULL;
		reading->node = scan.reader.header.origin;
		if (result == STORE_BLOCK)
			close_gaps(capture, &scan.reader.header);
		while (block_next_event(&scan.decoder, &event) > 0)
			if (is_in_window(capture, &event))
				add_event(reading, &event);
	}
	scan_close(&scan);
	return result < 0 ? result : capture->record_count > most_events ? TOO_MANY : 0;
}

/* Ranges such as "step 17" come once in each rank. They are one range, "step #". */
static void find_families(struct reading *reading)
{
	struct vocabulary *words = reading->capture->words;

	for (size_t i = 0, count = words->place_count; i < count; i++) {
		struct place family = words->places[i];
		SCOPED_BUFFER text = {0};

		if (family.type != EVENT_RANGE || family.count > reading->capture->process_count ||
		    !strpbrk(family.name->text, "0123456789"))
			continue;
		for (const char *at = family.name->text; *at; at++)
			if (!isdigit((unsigned char)*at))
				buffer_putc(&text, *at);
			else if (!isdigit((unsigned char)at[1]))
				buffer_putc(&text, '#');
		family.name = name_pool_text(&words->names, buffer_text(&text));

		const uint32_t number = add_place(reading, family);

		words->places[i].family = number;
	}
}

static int by_end(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	if (a->end != b->end)
		return ORDER(a->end, b->end);
	return ORDER(b->flags & RECORD_NESTED, a->flags & RECORD_NESTED)
		       ?: ORDER(b->start, a->start);
}

void records_sort(struct record *records, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (records[i].end < records[i - 1].end) {
			qsort(records, count, sizeof(*records), by_end);
			return;
		}
}

size_t track_find(const struct track *track, int64_t ns)
{
	size_t low = 0, high = track->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (track->records[middle].end > ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/*
 * To the model, each attempt of a job that was restarted is a job of its own. A process that
 * neither joins nor ends in the window tells no attempt, but it has seen no restart either.
 */
static void set_attempts_apart(struct capture *capture)
{
	struct map earliest = {0};

	for (size_t i = 0; i < capture->process_count; i++) {
		const struct captured_process *process = &capture->processes[i];
		int64_t *attempt =
			map_get(&earliest, &process->job, sizeof(process->job), sizeof(*attempt));

		if (process->attempt && (!*attempt || process->attempt < *attempt))
			*attempt = process->attempt;
	}
	for (size_t i = 0; i < capture->process_count; i++) {
		struct captured_process *process = &capture->processes[i];
		const int64_t attempt = process->attempt
						?: *(int64_t *)map_find(&earliest, &process->job,
									sizeof(process->job));

		if (attempt > 1)
			process->job += 2 * (uint64_t)attempt;
	}
	map_free(&earliest);
}

static int read_window(struct capture *capture, struct task *task, uint64_t most_events)
{
	SCOPED struct reading *reading = must_calloc(1, sizeof(*reading));

	reading->capture = capture;
	reading->roster.source = task->roster;

	const int result = read_blocks(reading, task, most_events);

	find_families(reading);
	set_attempts_apart(capture);
	roster_reader_free(&reading->roster);
	map_free(&reading->places.map);
	map_free(&reading->processes.map);
	map_free(&reading->tracks.map);
	map_free(&reading->comms.map);
	return result;
}

/* The time of the latest record, of which there is one. */
static int64_t latest_end(const struct capture *capture)
{
	int64_t latest = capture->from_ns;

	for (size_t i = 0; i < capture->track_count; i++)
		latest = MAX(latest, capture->tracks[i].records[capture->tracks[i].count - 1].end);
	return latest;
}

uint64_t capture_most_events(size_t node_count)
{
	return (uint64_t)clamp((int64_t)node_count * EVENTS_PER_NODE, USUAL_EVENTS, MOST_EVENTS);
}

int capture_read(struct capture *capture, struct vocabulary *words, struct task *task,
		 int64_t from_ns, int64_t to_ns)
{
	const int64_t asked_ns = from_ns = clamp(from_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	const uint64_t most = capture_most_events(task->node_count);
	struct store_snapshot snapshot;

	if (task->is_cut)
		from_ns = clamp(task->held_from_ns, from_ns, EVENT_TIME_LIMIT);
	to_ns = clamp(to_ns, from_ns, EVENT_TIME_LIMIT);
	store_snapshot(task->store, 0, SIZE_MAX, &snapshot);

	int result = store_narrow(&snapshot, &from_ns, to_ns, most);

	store_snapshot_free(&snapshot);
	*capture = (struct capture){from_ns, to_ns, from_ns > asked_ns, .words = words};
	while (!result && (result = read_window(capture, task, most + most / 4)) == TOO_MANY) {
		/* What has been read is as much as fits, so leaving most of it out is no excess. */
		const int64_t reached_ns = MIN(latest_end(capture), to_ns);

		from_ns = MAX(from_ns + 1, reached_ns - (reached_ns - MAX(from_ns, 0)) / 2);
		capture_free(capture);
		vocabulary_free(words);
		*capture = (struct capture){from_ns, to_ns, true, .words = words};
		result = from_ns > to_ns ? -E2BIG : 0;
	}
	for (size_t i = 0; i < capture->track_count; i++)
		records_sort(capture->tracks[i].records, capture->tracks[i].count);
	task_charge(task, capture->record_count * EVENT_BYTES);
	return result;
}

void capture_free(struct capture *capture)
{
	for (size_t i = 0; i < capture->track_count; i++)
		free(capture->tracks[i].records);
	free(capture->tracks);
	free(capture->processes);
	free(capture->comms);
	free(capture->losses);
	free(capture->restarts);
}

void vocabulary_free(struct vocabulary *words)
{
	name_pool_free(&words->names);
	free(words->places);
	free(words->samples);
	free(words->turns);
	free(words->vitals);
	*words = (struct vocabulary){0};
}
