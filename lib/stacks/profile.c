#include "lib/stacks/profile.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/timeline/scan.h"

/* Of the samples that a run spreads over its span, those whose middles lie before `ns`. */
static uint64_t samples_before(const struct event *run, int64_t ns)
{
	const int64_t count = clamp(run->field[SAMPLE_COUNT].integer, 0, INT32_MAX);

	if (ns <= run->ts)
		return 0;
	if (ns >= run->ts + run->dur)
		return (uint64_t)count;
	return (uint64_t)((double)(ns - run->ts) / (double)run->dur * (double)count + 0.5);
}

static bool has_samples(const struct block_description *block)
{
	for (size_t i = 0; i < block->layout_count; i++)
		if (block->layouts[i].type == EVENT_SAMPLE)
			return true;
	return false;
}

/* `ranks` has a map of counts by stack for each rank, or one for all. */
static void add_block(struct task *task, struct block_decoder *decoder, const struct window *window,
		      bool is_by_rank, struct map *ranks)
{
	struct event event;

	while (block_next_event(decoder, &event) > 0) {
		if (event.type != EVENT_SAMPLE ||
		    !rank_set_has(&window->ranks, event.process->rank))
			continue;

		const struct name *stack = event.field[SAMPLE_STACK].text;
		const uint64_t first = samples_before(&event, window->from_ns);
		const uint64_t end = samples_before(&event, window->to_ns);

		if (end <= first || !stack->length)
			continue;

		const int32_t rank = is_by_rank ? event.process->rank : 0;
		struct map *counts = map_get(ranks, &rank, sizeof(rank), sizeof(*counts));
		uint64_t *count = map_get(counts, stack->text, stack->length, sizeof(*count));

		if (!*count)
			task_charge(task, 2 * (size_t)stack->length);
		*count += end - first;
	}
}

static int compare_stacks(const void *left, const void *right)
{
	return strcmp(map_key(*(void *const *)left), map_key(*(void *const *)right));
}

static void put_counts(struct map *counts, struct buffer *out)
{
	ARRAY_SORT(counts->values, counts->count, compare_stacks);
	for (size_t i = 0; i < counts->count; i++) {
		escape_plain(out, map_key(counts->values[i]));
		buffer_printf(out, " %" PRIu64 "\n", *(const uint64_t *)counts->values[i]);
	}
}

static int report(struct task *task, const struct window *window, bool is_by_rank,
		  struct buffer *out)
{
	struct map ranks = {0};
	struct scan scan;
	int result = scan_open(&scan, task, window->from_ns, window->to_ns);

	while (result >= 0 && (result = scan_next(&scan)) > 0)
		if (has_samples(&scan.decoder.description))
			add_block(task, &scan.decoder, window, is_by_rank, &ranks);
	scan_close(&scan);
	for (size_t i = 0; i < ranks.count; i++) {
		SCOPED_BUFFER text = {0};

		if (!result)
			put_counts(ranks.values[i], is_by_rank ? &text : out);
		if (text.size) {
			put_number(out, *(const uint32_t *)map_key(ranks.values[i]));
			put_bytes(out, text.data, text.size);
		}
		map_free(ranks.values[i]);
	}
	map_free(&ranks);
	return result;
}

int profile_report(struct task *task, const struct window *window, struct buffer *out,
		   struct failure *why)
{
	(void)why;
	return report(task, window, false, out);
}

int profile_of_each_rank(struct task *task, const struct window *window, struct buffer *out,
			 struct failure *why)
{
	(void)why;
	return report(task, window, true, out);
}
