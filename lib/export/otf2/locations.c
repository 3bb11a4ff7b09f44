#include "lib/export/otf2/locations.h"

#include <inttypes.h>

#define LOCATION_BYTES 192
#define ORDINAL_SHIFT 32

enum claim {
	CLAIM_NONE,
	CLAIM_THREAD,
	CLAIM_MAIN_THREAD,
	CLAIM_PARTNER,
};

struct group {
	OTF2_LocationGroupRef self;
	uint64_t
		location_count; /* 0 until it is defined; its first location is counted from then */
};

struct process_locations {
	uint64_t metrics, first; /* locations, or 0 */
	struct group group;
};

/* What is needed only while they are arranged. */
struct arranging {
	struct locations *locations;
	struct map hosts, devices;
	OTF2_LocationGroupRef group_count;
};

struct rank_slot *locations_known_slot(const struct locations *locations, uint64_t job,
				       int32_t rank)
{
	const uint64_t key[] = {job, (uint64_t)rank};

	return map_find(&locations->slots, key, sizeof(key));
}

struct rank_slot *locations_slot(struct locations *locations, uint64_t job, int32_t rank)
{
	const uint64_t key[] = {job, (uint64_t)rank};
	struct rank_slot *slot = map_get(&locations->slots, key, sizeof(key), sizeof(*slot));

	if (!slot->job) {
		size_t *order = map_get(&locations->jobs, &job, sizeof(job), sizeof(*order));

		*order = *order ?: locations->jobs.count;
		*slot = (struct rank_slot){*order, .rank = rank};
		locations->absent_count++;
		task_charge(locations->archive->task, LOCATION_BYTES);
	}
	return slot;
}

void locations_open(struct locations *locations, struct otf2_archive *archive,
		    const struct timeline *timeline)
{
	*locations =
		(struct locations){archive, timeline,
				   .of_processes = must_calloc(timeline->processes.count,
							       sizeof(*locations->of_processes))};
	for (size_t i = 0; i < timeline->processes.count; i++) {
		const struct timeline_process *process = timeline_process_at(timeline, i);

		if (process->info.rank < 0)
			continue;

		struct rank_slot *slot =
			locations_slot(locations, process->info.job, process->info.rank);

		slot->process = slot->process ?: process;
	}
	locations->absent_count = 0;
}

void locations_close(struct locations *locations)
{
	free(locations->all);
	free(locations->of_processes);
	map_free(&locations->jobs);
	map_free(&locations->slots);
}

static uint64_t add(struct locations *locations, struct location location, const char *name)
{
	location.name = otf2_string(locations->archive, name);
	*ARRAY_PUSH(locations->all, locations->count) = location;
	task_charge(locations->archive->task, LOCATION_BYTES);
	return locations->count;
}

uint64_t locations_add(struct locations *locations, const struct new_track *track)
{
	const struct timeline_thread *thread = track->thread;
	const bool is_main = thread->tid == thread->process->info.pid;
	SCOPED char *name =
		is_main ? must_strdup("main thread") : must_format("thread %d", thread->tid);

	return add(locations,
		   (struct location){
			   thread->process,
			   .type = track->use == USE_QUEUE ? OTF2_LOCATION_TYPE_ACCELERATOR_STREAM
							   : OTF2_LOCATION_TYPE_CPU_THREAD,
			   .device = track->device,
			   .claim = track->use == USE_THREAD ? CLAIM_THREAD + is_main : CLAIM_NONE},
		   track->name ?: name);
}

uint64_t locations_of_metrics(struct locations *locations, const struct timeline_process *process)
{
	uint64_t *metrics = &locations->of_processes[process->index].metrics;

	if (!*metrics)
		*metrics = add(locations,
			       (struct location){process, .type = OTF2_LOCATION_TYPE_METRIC},
			       "counters");
	return *metrics;
}

void locations_note_partner(struct locations *locations, uint64_t number)
{
	struct location *location = &locations->all[number - 1];
	const struct process_info *info = &location->process->info;

	if (location->claim == CLAIM_PARTNER)
		return;

	struct rank_slot *slot = locations_slot(locations, info->job, info->rank);

	location->claim = location->claim ? CLAIM_PARTNER : CLAIM_NONE;
	if (!slot->communicates && info->rank >= 0)
		slot->process = location->process;
	slot->communicates = true;
}

static OTF2_SystemTreeNodeRef define_node(struct arranging *arranging, const char *text,
					  bool is_root)
{
	struct otf2_archive *archive = arranging->locations->archive;
	const OTF2_StringRef key[] = {otf2_string(archive, text),
				      otf2_string(archive, is_root ? "machine" : "node")};
	OTF2_SystemTreeNodeRef *node = map_find(&arranging->hosts, key, sizeof(key));

	if (!node) {
		node = map_add(&arranging->hosts, key, sizeof(key), sizeof(*node));
		*node = (OTF2_SystemTreeNodeRef)arranging->hosts.count - 1;
		DEFINE(archive, SystemTreeNode, *node, key[0], key[1],
		       is_root ? OTF2_UNDEFINED_SYSTEM_TREE_NODE : 0);
		DEFINE(archive, SystemTreeNodeDomain, *node,
		       is_root ? OTF2_SYSTEM_TREE_DOMAIN_MACHINE
			       : OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
	}
	return *node;
}

/* `process` may be NULL. With a creator, it is a device's group. */
static OTF2_LocationGroupRef define_group(struct arranging *arranging, const char *text,
					  const struct timeline_process *process,
					  OTF2_LocationGroupRef creator)
{
	struct otf2_archive *archive = arranging->locations->archive;
	const OTF2_StringRef name = otf2_string(archive, text);
	const OTF2_SystemTreeNodeRef node = define_node(
		arranging, process ? process->info.host->text : "not in this trace", false);

	DEFINE(archive, LocationGroup, arranging->group_count, name,
	       creator == OTF2_UNDEFINED_LOCATION_GROUP ? OTF2_LOCATION_GROUP_TYPE_PROCESS
							: OTF2_LOCATION_GROUP_TYPE_ACCELERATOR,
	       node, creator);
	return arranging->group_count++;
}

static void define_process(struct arranging *arranging, const char *name,
			   const struct timeline_process *process)
{
	arranging->locations->of_processes[process->index].group = (struct group){
		define_group(arranging, name, process, OTF2_UNDEFINED_LOCATION_GROUP), 1};
}

static void define_slot(struct arranging *arranging, struct rank_slot *slot)
{
	struct locations *locations = arranging->locations;
	const struct timeline_process *process = slot->process;
	const struct location first = {process, .type = OTF2_LOCATION_TYPE_CPU_THREAD,
				       .self = arranging->group_count};
	SCOPED_BUFFER name = {0};

	if (slot->rank < 0)
		buffer_puts(&name, "unknown ranks");
	else
		buffer_printf(&name, "rank %d", slot->rank);
	if (slot->job > 1)
		buffer_printf(&name, " of job %zu", slot->job);
	slot->group = arranging->group_count;
	if (!process) {
		define_group(arranging, buffer_text(&name), NULL, OTF2_UNDEFINED_LOCATION_GROUP);
		add(locations, first, "not in this trace");
		return;
	}

	uint64_t *known = &locations->of_processes[process->index].first;

	define_process(arranging, buffer_text(&name), process);
	*known = *known ?: add(locations, first, "main thread");
}

static struct group *group_of(struct arranging *arranging, const struct location *location)
{
	const struct timeline_process *process = location->process;
	struct group *group = &arranging->locations->of_processes[process->index].group;
	const int32_t rank = process->info.rank;

	if (!group->location_count) {
		SCOPED char *name =
			rank < 0 ? must_format("gputrace on %s", process->info.host->text)
				 : must_format("rank %d, process %d", rank, process->info.pid);

		define_process(arranging, name, process);
	}
	if (location->type != OTF2_LOCATION_TYPE_ACCELERATOR_STREAM)
		return group;

	const int64_t key[] = {process->index, location->device};
	struct group *device = map_find(&arranging->devices, key, sizeof(key));

	if (!device) {
		SCOPED char *name = must_format("rank %d device %" PRId64, rank, location->device);

		device = map_add(&arranging->devices, key, sizeof(key), sizeof(*device));
		device->self = define_group(arranging, name, process, group->self);
	}
	return device;
}

static void choose_firsts(struct locations *locations)
{
	for (size_t i = 0; i < locations->count; i++) {
		const struct location *location = &locations->all[i];
		uint64_t *first = &locations->of_processes[location->process->index].first;

		if (location->claim > (*first ? locations->all[*first - 1].claim : CLAIM_NONE))
			*first = i + 1;
	}
}

/* Unknown ranks come last. */
static int by_job_and_rank(const void *left, const void *right)
{
	const struct rank_slot *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(a->job, b->job) ?: ORDER((uint32_t)a->rank, (uint32_t)b->rank);
}

void locations_arrange(struct locations *locations)
{
	struct arranging arranging = {.locations = locations};
	struct map *slots = &locations->slots;

	/* Readers refuse a trace without a location. */
	if (!slots->count)
		locations_slot(locations, 0, -1);
	choose_firsts(locations);
	define_node(&arranging, locations->archive->task->session, true);
	ARRAY_SORT(slots->values, slots->count, by_job_and_rank);
	for (size_t i = 0; i < slots->count; i++)
		define_slot(&arranging, slots->values[i]);
	for (size_t i = 0; i < locations->count; i++) {
		struct location *location = &locations->all[i];

		if (!location->process)
			continue;

		struct group *group = group_of(&arranging, location);
		const bool is_first =
			locations->of_processes[location->process->index].first == i + 1;

		location->self =
			(is_first ? 0 : group->location_count++ << ORDINAL_SHIFT) | group->self;
	}
	map_free(&arranging.hosts);
	map_free(&arranging.devices);
}

static int by_group(const void *left, const void *right)
{
	const struct location *a = left, *b = right;

	return ORDER((uint32_t)a->self, (uint32_t)b->self) ?: ORDER(a->self, b->self);
}

void locations_define(struct locations *locations)
{
	ARRAY_SORT(locations->all, locations->count, by_group);
	for (const struct location *at = locations->all; at < locations->all + locations->count;
	     at++)
		DEFINE(locations->archive, Location, at->self, at->name, at->type, at->event_count,
		       (OTF2_LocationGroupRef)at->self);
}
