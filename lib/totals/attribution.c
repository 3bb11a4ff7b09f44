#include "lib/totals/attribution.h"

#include <string.h>
#include <sys/param.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/base/readings.h"

/* Of each kind, for one engine. */
#define MOST_KEPT 32768
/* How long after their time a device's samples may come. */
#define LATE_NS (5 * NS_PER_S)

/* A kernel, or a sample. */
struct kept {
	struct named_span timed;
	double value;
	const struct name *filler; /* the kernel whose runs have covered most of the sample */
	int64_t filled_ns;
};

/* In the order of their ends. */
struct backlog {
	struct kept *items;
	size_t first, end;
	int64_t longest_ns;
};

struct pairing {
	struct engine engine;
	struct backlog kernels, samples;
	int64_t ended_ns; /* or INT64_MAX */
};

static void keep(struct backlog *backlog, struct kept item)
{
	if (backlog->end - backlog->first == MOST_KEPT)
		backlog->first += MOST_KEPT / 2;
	if (backlog->first && backlog->first >= backlog->end / 2) {
		backlog->end -= backlog->first;
		memmove(backlog->items, &backlog->items[backlog->first],
			backlog->end * sizeof(item));
		backlog->first = 0;
	}

	struct kept *place = ARRAY_PUSH(backlog->items, backlog->end);

	for (; place > &backlog->items[backlog->first] && place[-1].timed.end > item.timed.end;
	     place--)
		*place = place[-1];
	*place = item;
	backlog->longest_ns = MAX(backlog->longest_ns, item.timed.end - item.timed.start);
}

static size_t first_ending_after(const struct backlog *backlog, int64_t ns)
{
	size_t low = backlog->first, high = backlog->end;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (backlog->items[middle].timed.end > ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* A loop whose body sees as `other` each item that may overlap the times. */
#define FOR_EACH_NEAR(backlog, times)                                                 \
	for (size_t other = first_ending_after(backlog, (times).start);               \
	     other < (backlog)->end &&                                                \
	     (backlog)->items[other].timed.end - (backlog)->longest_ns < (times).end; \
	     other++)

static bool fills(const struct kept *sample, int64_t ns)
{
	const int64_t length_ns = sample->timed.end - sample->timed.start;

	return ns >= length_ns - length_ns / 10;
}

static void pair(struct kept *sample, const struct named_span *kernel, struct kernel_rows rows)
{
	const int64_t overlap_ns =
		MIN(sample->timed.end, kernel->end) - MAX(sample->timed.start, kernel->start);

	if (overlap_ns <= 0)
		return;

	struct counter_row *row = counters_row(
		rows.counters,
		(struct counter_key){sample->timed.name, kernel->name, NO_DEVICE, rows.rank},
		rows.limit);
	const int64_t earlier_ns = sample->filler == kernel->name ? sample->filled_ns : 0;

	if (fills(sample, earlier_ns))
		return;
	if (fills(sample, earlier_ns + overlap_ns))
		counter_row_add(row, sample->value);
	if (earlier_ns + overlap_ns > sample->filled_ns) {
		sample->filler = kernel->name;
		sample->filled_ns = earlier_ns + overlap_ns;
	}
}

static bool is_for(const struct pairing *pairing, struct engine engine)
{
	return !memcmp(&pairing->engine, &engine, sizeof(engine));
}

/* NULL if there are too many. */
static struct pairing *pairing_for(struct attribution *attribution, struct engine engine)
{
	size_t i = attribution->last;

	if (i >= attribution->count || !is_for(&attribution->pairings[i], engine))
		for (i = 0; i < attribution->count && !is_for(&attribution->pairings[i], engine);)
			i++;
	if (i == LIMIT_COUNTED_ENGINES)
		return NULL;
	if (i == attribution->count)
		*ARRAY_PUSH(attribution->pairings, attribution->count) =
			(struct pairing){engine, .ended_ns = INT64_MAX};
	return &attribution->pairings[attribution->last = i];
}

void attribution_add_kernel(struct attribution *attribution, struct engine engine,
			    struct named_span kernel, struct kernel_rows rows)
{
	struct pairing *pairing = pairing_for(attribution, engine);

	if (!pairing)
		return;
	FOR_EACH_NEAR(&pairing->samples, kernel)
	pair(&pairing->samples.items[other], &kernel, rows);
	keep(&pairing->kernels, (struct kept){.timed = kernel});
}

void attribution_add_sample(struct attribution *attribution, struct engine engine,
			    struct named_span sample, double value, struct kernel_rows rows)
{
	struct pairing *pairing = pairing_for(attribution, engine);
	struct kept kept = {sample, .value = value};

	attribution->until_ns =
		MAX(attribution->until_ns, sample.end + (sample.end - sample.start) + LATE_NS);
	if (!pairing)
		return;
	/* No later sample begins earlier. */
	pairing->kernels.first = first_ending_after(&pairing->kernels, sample.start);
	if (pairing->kernels.first == pairing->kernels.end)
		pairing->kernels.longest_ns = 0;
	FOR_EACH_NEAR(&pairing->kernels, sample)
	pair(&kept, &pairing->kernels.items[other].timed, rows);
	keep(&pairing->samples, kept);
}

void attribution_switch(struct attribution *attribution, bool is_on, int64_t ts)
{
	attribution->until_ns = is_on ? INT64_MAX : ts;
}

static void free_pairing(const struct pairing *pairing)
{
	free(pairing->kernels.items);
	free(pairing->samples.items);
}

void attribution_note_process(struct attribution *attribution, uint64_t key, bool has_ended,
			      int64_t ts)
{
	for (size_t i = attribution->count; i--;) {
		struct pairing *pairing = &attribution->pairings[i];

		if (pairing->engine.process_key == key)
			pairing->ended_ns = has_ended ? ts : INT64_MAX;
		if (pairing->ended_ns < ts - LATE_NS) {
			free_pairing(pairing);
			*pairing = attribution->pairings[--attribution->count];
		}
	}
}

void attribution_free(struct attribution *attribution)
{
	for (size_t i = 0; i < attribution->count; i++)
		free_pairing(&attribution->pairings[i]);
	free(attribution->pairings);
}
