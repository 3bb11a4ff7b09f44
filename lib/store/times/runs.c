#include "lib/store/times/runs.h"

#include <sys/param.h>

#include "lib/base/memory.h"

#define RUN_BLOCKS 32
#define RUN_EVENTS (32 * 1024)

/* A block's bound on the session's timeline. An archive's header may hold any numbers. */
static int64_t shifted(const struct block_header *header, int64_t ns)
{
	return clamp((int64_t)((uint64_t)ns + (uint64_t)header->shift_ns), -EVENT_TIME_LIMIT,
		     EVENT_TIME_LIMIT);
}

struct block_span span_of(struct store_cursor at, const struct block_header *header)
{
	return (struct block_span){at, shifted(header, header->first_ns),
				   shifted(header, header->last_ns), header->event_count};
}

void runs_extend(struct segment *segment, struct block_span span, bool is_gap)
{
	struct block_run *run = last_run(segment);

	if (span.cursor.sequence != (run ? span_end(&run->span) : segment->first_sequence))
		return;
	if (!run || run->block_count == RUN_BLOCKS || run->span.event_count >= RUN_EVENTS) {
		*ARRAY_PUSH(segment->runs, segment->run_count) =
			(struct block_run){span, 1, is_gap};
		return;
	}
	run->span.first_ns = MIN(run->span.first_ns, span.first_ns);
	run->span.last_ns = MAX(run->span.last_ns, span.last_ns);
	run->span.event_count += span.event_count;
	run->block_count++;
	run->has_gap |= is_gap;
}
