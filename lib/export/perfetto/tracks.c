#include "lib/export/perfetto/tracks.h"

#include <stdio.h>
#include <string.h>

#define NAMED_TRACKS_REMEMBERED 131072

struct process_track {
	uint64_t uuid;
	int32_t pid;
};

static struct process_track describe_process(struct tracks *tracks, const char *name, int32_t pid,
					     uint32_t place)
{
	const struct process_track own = {++tracks->last_uuid, distinct_id(&tracks->ids, pid)};

	packet_track(tracks->out, &(struct track_description){TRACK_PROCESS, own.uuid, .name = name,
							      .pid = own.pid, .place = place});
	return own;
}

static void name_process(struct buffer *name, const struct process_info *info, int rank_width)
{
	if (info->rank < 0) {
		buffer_puts(name, "gputrace");
	} else {
		const char *program = info->command->text;
		const size_t length = strcspn(program, " ");
		const char *slash = memrchr(program, '/', length);
		const char *base = slash ? slash + 1 : program;

		/* Older viewers sort by name, and all show only what follows a slash. */
		buffer_printf(name, "rank %0*d: %.*s", rank_width, info->rank,
			      (int)(program + length - base), base);
	}
	if (info->host->length)
		buffer_printf(name, " on %s", info->host->text);
}

static uint64_t open_track(void *context, const struct new_track *track)
{
	struct tracks *tracks = context;
	const struct timeline_thread *thread = track->thread;
	const struct process_track *process = &tracks->processes[thread->process->index];
	const bool is_main = thread->tid == thread->process->info.pid;
	struct track_description description = {TRACK_PLAIN, ++tracks->last_uuid, process->uuid,
						.name = track->name};

	if (track->use == USE_THREAD)
		description = (struct track_description){
			TRACK_THREAD, description.uuid, .name = is_main ? "main" : "thread",
			.pid = process->pid,
			.tid = is_main ? process->pid : distinct_id(&tracks->ids, thread->tid)};
	packet_track(tracks->out, &description);
	return description.uuid;
}

static void end_slice(void *tracks, uint64_t track, int64_t ts)
{
	packet_end(((struct tracks *)tracks)->out, track, ts);
}

void tracks_open(struct tracks *tracks, const struct timeline *timeline, struct buffer *out)
{
	const size_t count = timeline->processes.count;
	const int rank_width =
		count ? snprintf(NULL, 0, "%d", timeline_process_at(timeline, count - 1)->info.rank)
		      : 0;

	*tracks = (struct tracks){out, .processes = must_calloc(count, sizeof(*tracks->processes))};
	placing_open(&tracks->placing, timeline,
		     (struct placing_sink){open_track, end_slice, tracks});
	packet_track(out, &(struct track_description){TRACK_ROOT, .name = ""});
	for (uint32_t i = 0; i < count; i++) {
		const struct process_info *info = &timeline_process_at(timeline, i)->info;
		SCOPED_BUFFER name = {0};

		name_process(&name, info, rank_width);
		tracks->processes[i] =
			describe_process(tracks, buffer_text(&name), info->pid, i + 1);
	}
}

/* Gives the description its uuid. Returns whether it has to be written. */
static bool is_new(struct tracks *tracks, struct track_description *track, int32_t device)
{
	const uint64_t key[] = {track->kind, track->parent, (uint64_t)device};

	track->uuid =
		hash_bytes(track->name, strlen(track->name), hash_quickly(key, sizeof(key), 0)) |
		UINT64_C(1) << 62;
	if (map_find(&tracks->named, &track->uuid, sizeof(track->uuid)))
		return false;
	/* Describing a track again does no harm. */
	if (tracks->named.count == NAMED_TRACKS_REMEMBERED)
		map_free(&tracks->named);
	map_add(&tracks->named, &track->uuid, sizeof(track->uuid), 0);
	return true;
}

static uint64_t plain_track(struct tracks *tracks, uint64_t parent, const char *name)
{
	struct track_description track = {TRACK_PLAIN, .parent = parent, .name = name};

	if (is_new(tracks, &track, NO_DEVICE))
		packet_track(tracks->out, &track);
	return track.uuid;
}

uint64_t tracks_named(struct tracks *tracks, const struct timeline_process *process,
		      const char *name)
{
	return plain_track(tracks, tracks->processes[process->index].uuid, name);
}

uint64_t tracks_counter(struct tracks *tracks, const struct timeline_process *process,
			const struct reading *reading)
{
	struct track_description track = {TRACK_COUNTER,
					  .parent = tracks->processes[process->index].uuid,
					  .name = reading->name, .unit = reading->unit};

	if (is_new(tracks, &track, reading->device)) {
		SCOPED char *name = reading_title(reading);

		track.name = name;
		packet_track(tracks->out, &track);
	}
	return track.uuid;
}

uint64_t tracks_of_job(struct tracks *tracks, const char *name)
{
	if (!tracks->job)
		tracks->job = describe_process(tracks, "all ranks", 0, 0).uuid;
	return plain_track(tracks, tracks->job, name);
}

void tracks_close(struct tracks *tracks)
{
	placing_close(&tracks->placing);
	free(tracks->processes);
	map_free(&tracks->named);
	map_free(&tracks->ids.taken);
}
