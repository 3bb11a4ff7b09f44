#include "lib/export/perfetto/tracks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/abi/hash.h"

/* Perfetto drops slices that are nested much deeper. */
#define DEPTH_MAX 200
/* No real pid or tid is above this. */
#define PID_LIMIT (1 << 22)
#define NAMED_TRACKS_REMEMBERED 131072

struct process_tracks {
	uint64_t uuid;
	int32_t pid;
};

/* Tracks of one name that hold a span at a time, as many as overlap. The viewer stacks them. */
struct lanes {
	struct timed first; /* preferred. `ts` is its last span's end, and `value` its uuid */
	struct heap others;
	char *name;
};

struct thread_tracks {
	uint64_t uuid;
	int64_t *ends; /* of the open slices, the innermost last */
	uint32_t depth, capacity;
	struct lanes crossing; /* for spans that do not nest */
	struct lanes samples;
};

/* Perfetto takes equal numbers for one process or thread, but hosts and containers repeat them. */
static int32_t unique_id(struct tracks *tracks, int32_t id)
{
	if (id <= 0 || id > PID_LIMIT || map_find(&tracks->ids, &id, sizeof(id)))
		return PID_LIMIT + ++tracks->last_spare;
	map_add(&tracks->ids, &id, sizeof(id), 0);
	return id;
}

static void describe_process(struct tracks *tracks, const struct timeline_process *process,
			     int rank_width)
{
	const struct process_info *info = &process->info;
	struct process_tracks *own = &tracks->processes[process->index];
	SCOPED_BUFFER name = {0};

	if (info->rank < 0) {
		buffer_puts(&name, "gputrace");
	} else {
		const char *program = info->command->text;
		const size_t length = strcspn(program, " ");
		const char *slash = memrchr(program, '/', length);
		const char *base = slash ? slash + 1 : program;

		/* The viewer sorts by name, and shows only what follows a slash. */
		buffer_printf(&name, "rank %0*d: %.*s", rank_width, info->rank,
			      (int)(program + length - base), base);
	}
	if (info->host->length)
		buffer_printf(&name, " on %s", info->host->text);
	*own = (struct process_tracks){++tracks->last_uuid, unique_id(tracks, info->pid)};
	packet_track(tracks->out,
		     &(struct track_description){TRACK_PROCESS, own->uuid,
						 .name = buffer_text(&name), .pid = own->pid});
}

void tracks_open(struct tracks *tracks, const struct timeline *timeline, struct buffer *out)
{
	const struct map *processes = &timeline->processes;
	int32_t highest = 0;

	*tracks = (struct tracks){
		.out = out,
		.timeline = timeline,
		.processes = must_calloc(processes->count, sizeof(*tracks->processes)),
		.threads = must_calloc(timeline->threads.count, sizeof(*tracks->threads)),
	};
	for (size_t i = 0; i < processes->count; i++) {
		const struct timeline_process *process = processes->values[i];

		highest = process->info.rank > highest ? process->info.rank : highest;
	}
	for (size_t i = 0; i < processes->count; i++)
		describe_process(tracks, processes->values[i], snprintf(NULL, 0, "%d", highest));
}

uint64_t tracks_thread(struct tracks *tracks, const struct timeline_thread *thread)
{
	struct thread_tracks *own = &tracks->threads[thread->index];

	if (own->uuid)
		return own->uuid;

	const int32_t pid = tracks->processes[thread->process->index].pid;
	const bool is_main = thread->tid == thread->process->info.pid;

	own->uuid = ++tracks->last_uuid;
	packet_track(tracks->out,
		     &(struct track_description){
			     TRACK_THREAD, own->uuid, .name = is_main ? "main" : "thread",
			     .pid = pid, .tid = is_main ? pid : unique_id(tracks, thread->tid)});
	return own->uuid;
}

uint64_t tracks_named(struct tracks *tracks, enum track_kind kind,
		      const struct timeline_process *process, const struct name *name)
{
	const uint32_t key[] = {kind, process->index, name->index};
	const uint64_t uuid = hash_quickly(key, sizeof(key), 0) | UINT64_C(1) << 62;

	if (map_find(&tracks->named, key, sizeof(key)))
		return uuid;
	/* Describing a track again does no harm. */
	if (tracks->named.count == NAMED_TRACKS_REMEMBERED)
		map_free(&tracks->named);
	map_add(&tracks->named, key, sizeof(key), 0);
	packet_track(tracks->out,
		     &(struct track_description){kind, uuid, tracks->processes[process->index].uuid,
						 .name = name->text});
	return uuid;
}

static uint64_t new_lane(struct tracks *tracks, const struct lanes *lanes,
			 const struct timeline_process *process)
{
	packet_track(tracks->out,
		     &(struct track_description){TRACK_PLAIN, ++tracks->last_uuid,
						 tracks->processes[process->index].uuid,
						 .name = lanes->name});
	return tracks->last_uuid;
}

static uint64_t place_in_lane(struct tracks *tracks, struct lanes *lanes, const struct event *span,
			      const struct timeline_process *process)
{
	struct timed lane = {.ts = span->ts + span->dur};
	struct heap *others = &lanes->others;

	if (!lanes->first.value) {
		lane.value = new_lane(tracks, lanes, process);
		lanes->first = lane;
	} else if (lanes->first.ts <= span->ts) {
		packet_end(tracks->out, lanes->first.value, lanes->first.ts);
		lane.value = lanes->first.value;
		lanes->first = lane;
	} else if (others->count && others->items[0].ts <= span->ts) {
		packet_end(tracks->out, others->items[0].value, others->items[0].ts);
		lane.value = others->items[0].value;
		heap_replace_first(others, lane);
	} else {
		lane.value = new_lane(tracks, lanes, process);
		heap_push(others, lane);
	}
	return lane.value;
}

static void close_lanes(struct tracks *tracks, struct lanes *lanes)
{
	if (lanes->first.value)
		packet_end(tracks->out, lanes->first.value, lanes->first.ts);
	for (size_t i = 0; i < lanes->others.count; i++)
		packet_end(tracks->out, lanes->others.items[i].value, lanes->others.items[i].ts);
	free(lanes->others.items);
	free(lanes->name);
}

static uint64_t place_on_queue(struct tracks *tracks, const struct event *span,
			       const struct timeline_process *process)
{
	const bool is_kernel = span->type == EVENT_KERNEL;
	const int64_t device = span->field[is_kernel ? KERNEL_DEVICE : COPY_DEVICE].integer;
	const int64_t queue = span->field[is_kernel ? KERNEL_QUEUE : COPY_QUEUE].integer;
	const int64_t key[] = {process->index, span->api, device, queue};
	struct lanes *lanes = map_get(&tracks->queues, key, sizeof(key), sizeof(*lanes));

	if (!lanes->name)
		lanes->name = must_format("%s device %" PRId64 " queue %" PRId64,
					  api_names[span->api], device, queue);
	return place_in_lane(tracks, lanes, span, process);
}

static void end_slices(struct tracks *tracks, struct thread_tracks *own, int64_t until_ns)
{
	while (own->depth && own->ends[own->depth - 1] <= until_ns)
		packet_end(tracks->out, own->uuid, own->ends[--own->depth]);
}

uint64_t tracks_place_span(struct tracks *tracks, const struct event *span,
			   const struct timeline_thread *thread)
{
	struct thread_tracks *own = &tracks->threads[thread->index];
	const int64_t end = span->ts + span->dur;

	if (span->type == EVENT_KERNEL || span->type == EVENT_COPY)
		return place_on_queue(tracks, span, thread->process);
	if (span->type == EVENT_SAMPLE) {
		if (!own->samples.name)
			own->samples.name = must_format("thread %d, samples", thread->tid);
		return place_in_lane(tracks, &own->samples, span, thread->process);
	}
	end_slices(tracks, own, span->ts);
	if (own->depth == DEPTH_MAX || (own->depth && own->ends[own->depth - 1] < end)) {
		if (!own->crossing.name)
			own->crossing.name = must_format("thread %d, overlapping", thread->tid);
		return place_in_lane(tracks, &own->crossing, span, thread->process);
	}
	if (own->depth == own->capacity) {
		own->capacity = 2 * own->capacity + 2;
		own->ends = must_realloc(own->ends, own->capacity, sizeof(*own->ends));
	}
	own->ends[own->depth++] = end;
	return tracks_thread(tracks, thread);
}

void tracks_close(struct tracks *tracks)
{
	for (size_t i = 0; i < tracks->timeline->threads.count; i++) {
		end_slices(tracks, &tracks->threads[i], INT64_MAX);
		close_lanes(tracks, &tracks->threads[i].crossing);
		close_lanes(tracks, &tracks->threads[i].samples);
		free(tracks->threads[i].ends);
	}
	for (size_t i = 0; i < tracks->queues.count; i++)
		close_lanes(tracks, tracks->queues.values[i]);
	free(tracks->processes);
	free(tracks->threads);
	map_free(&tracks->queues);
	map_free(&tracks->named);
	map_free(&tracks->ids);
}
