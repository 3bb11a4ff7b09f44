#include "lib/analysis/model/threads.h"

#include <sys/param.h>

#include "lib/base/memory.h"

/* Each costs a pass over the main thread's records. */
#define MOST_MERGED 16

/* How many of its records communicate or queue work. */
static size_t weight_of(const struct track *track)
{
	size_t weight = 0;

	for (const struct record *at = track->records; at < track->records + track->count; at++)
		weight += at->type != EVENT_CALL || (at->id && !(at->flags & RECORD_POLLS));
	return weight;
}

static bool has_launches(const struct capture *capture, const struct track *track)
{
	for (const struct record *at = track->records; at < track->records + track->count; at++)
		if (at->id && api_has(capture->words->places[at->place].api, TRAIT_KERNELS))
			return true;
	return false;
}

/* Moves the records of `from` in among those of `into`. */
static void merge(struct track *into, struct track *from)
{
	size_t kept = into->count, moved = from->count;

	if (!kept) {
		into->records = from->records;
	} else {
		into->records = must_realloc(into->records, kept + moved, sizeof(*into->records));
		while (moved) {
			struct record *last = &into->records[kept + moved - 1];

			*last = kept && into->records[kept - 1].end > from->records[moved - 1].end
					? into->records[--kept]
					: from->records[--moved];
		}
		free(from->records);
	}
	into->count += from->count;
	from->records = NULL;
	from->count = 0;
}

static bool takes_turns(const struct track *main, const struct track *other)
{
	size_t overlaps = 0;

	for (const struct record *at = other->records; at < other->records + other->count; at++) {
		const size_t next = track_find(main, at->start);

		overlaps += next < main->count && main->records[next].start < at->end;
	}
	return overlaps <= other->count / 20;
}

static void take_thread(struct strand *strand, const struct capture *capture,
			const struct captured_process *process, struct track *thread)
{
	merge(&strand->calls, thread);
	FOR_EACH_TRACK(capture, process)
		if (track->kind == TRACK_RANGES && track->tid == thread->tid && track->count)
			merge(&strand->ranges, track);
}

/* NULL if no thread has made a call. */
static struct track *find_main(const struct capture *capture,
			       const struct captured_process *process)
{
	struct track *main = NULL;
	size_t most = 0;

	FOR_EACH_TRACK(capture, process) {
		const size_t weight = track->kind == TRACK_THREAD ? 1 + weight_of(track) : 0;

		if (weight > most) {
			most = weight;
			main = track;
		}
	}
	return main;
}

static void take_ranges_alone(struct strand *strand, const struct capture *capture,
			      const struct captured_process *process)
{
	struct track *busiest = NULL;

	FOR_EACH_TRACK(capture, process)
		if (track->kind == TRACK_RANGES && track->count > (busiest ? busiest->count : 0))
			busiest = track;
	if (!busiest)
		return;
	strand->calls.tid = strand->calls.count ? strand->calls.tid : busiest->tid;
	merge(&strand->ranges, busiest);
}

/* One sort, since there may be any number of them. Returns whether there is one. */
static bool take_queues(struct strand *strand, const struct capture *capture,
			const struct captured_process *process)
{
	struct track all = {0};

	FOR_EACH_TRACK(capture, process)
		all.count += track->kind == TRACK_QUEUE ? track->count : 0;
	if (!all.count)
		return false;

	struct record *next = all.records = must_calloc(all.count, sizeof(*next));

	FOR_EACH_TRACK(capture, process)
		for (size_t i = 0; track->kind == TRACK_QUEUE && i < track->count; i++)
			*next++ = track->records[i];
	records_sort(all.records, all.count);
	merge(&strand->calls, &all);
	return true;
}

void strands_find(struct strands *strands, const struct capture *capture,
		  const struct captured_process *process)
{
	struct track *busiest = find_main(capture, process);
	struct strand main = {.is_main = true};
	bool launches = false;
	size_t merged = 0;

	*strands = (struct strands){0};
	if (process->first_track == NONE)
		return;
	ARRAY_PUSH(strands->items, strands->count);
	FOR_EACH_TRACK(capture, process)
		launches =
			launches || (track->kind == TRACK_THREAD && has_launches(capture, track));
	if (busiest) {
		main.calls.tid = busiest->tid;
		take_thread(&main, capture, process, busiest);
	}
	FOR_EACH_TRACK(capture, process) {
		if (track->kind != TRACK_THREAD || !weight_of(track))
			continue;
		if (merged++ < MOST_MERGED && takes_turns(&main.calls, track))
			take_thread(&main, capture, process, track);
		else
			take_thread(ARRAY_PUSH(strands->items, strands->count), capture, process,
				    track);
	}
	if (!main.ranges.count)
		take_ranges_alone(&main, capture, process);
	strands->holds_queues = !launches && take_queues(&main, capture, process);
	strands->items[0] = main;
}

void strands_free(struct strands *strands)
{
	for (size_t i = 0; i < strands->count; i++) {
		free(strands->items[i].calls.records);
		free(strands->items[i].ranges.records);
	}
	free(strands->items);
}
