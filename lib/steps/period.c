/*
 * Each sign that repeats is a candidate. It cuts its thread's events into stretches, and some fixed
 * number of stretches, its stride, may make a step: most are then like those a step later, and
 * hardly any step is without work. Of the candidates that cover the time, the one with the most
 * steps wins. So a step that now and then does more, such as rebuilding neighbour lists, is still
 * one step, and the exchanges within a step are not.
 */
#include "lib/steps/period.h"

#include <stdio.h>
#include <sys/param.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"

#define LEAST_REPEATS 3
/* With this many, one long stretch may be start-up or shutdown, and is left out of the means. */
#define REPEATS_TO_TRIM 8
/* A step has at least the mean's work over this; a clear step, over the second. */
#define LEAST_WORK_DIVISOR 16
#define CLEAR_WORK_DIVISOR 4
/* An exact pattern of up to this many clear steps is one step of several stages. */
#define MOST_STAGES 4
#define LONGEST_FIRST_STEP 8 /* times a usual one */

/* A thread's event, with sums over it and those before. */
struct item {
	const struct heard_event *event;
	uint64_t signs;
	int64_t work_ns;
	size_t repeats;	     /* of its sign, in its thread */
	struct group *group; /* only within group_by_sign */
};

struct candidate {
	struct item *const *at; /* its occurrences */
	size_t count;
	uint32_t stride, offset; /* at[offset] ends the first step */
	int64_t mean_work_ns;	 /* of a stretch */
	int64_t covered_ns;
	int64_t score;
};

static int by_thread(const void *left, const void *right)
{
	const struct heard_event *a = ((const struct item *)left)->event;
	const struct heard_event *b = ((const struct item *)right)->event;

	return a->tid != b->tid ? ORDER(a->tid, b->tid) : ORDER(a, b);
}

/* The occurrences of one sign in one thread. */
struct group {
	struct group_key {
		int64_t tid;
		uint64_t sign;
	} key;
	size_t count;
	size_t next; /* where its next occurrence goes */
};

static int by_sign(const void *left, const void *right)
{
	const struct group *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(a->key.tid, b->key.tid) ?: ORDER(a->key.sign, b->key.sign);
}

/*
 * Fills `sorted` so that each sign's occurrences in a thread stand together, and counts them. Signs
 * are far fewer than events, so only they are sorted.
 */
static void group_by_sign(struct item *items, size_t count, struct item **sorted)
{
	struct map groups = {0};

	for (struct item *item = items; item < items + count; item++) {
		const struct group_key key = {item->event->tid, item->event->sign};

		item->group = map_get(&groups, &key, sizeof(key), sizeof(struct group));
		item->group->key = key;
		item->group->count++;
	}
	ARRAY_SORT(groups.values, groups.count, by_sign);
	for (size_t i = 0, first = 0; i < groups.count; i++) {
		struct group *group = groups.values[i];

		group->next = first;
		first += group->count;
	}
	for (struct item *item = items; item < items + count; item++) {
		sorted[item->group->next++] = item;
		item->repeats = item->group->count;
	}
	map_free(&groups);
}

/* Keeps the ranges that repeat and lie in no other that does. Returns how many. */
static size_t keep_outermost(struct item *items, size_t count)
{
	size_t first_kept = count;

	for (size_t i = count; i--;) {
		const struct heard_event *outer =
			first_kept < count ? items[first_kept].event : NULL;

		if (items[i].repeats >= LEAST_REPEATS &&
		    !(outer && outer->tid == items[i].event->tid &&
		      outer->ts <= items[i].event->ts))
			items[--first_kept] = items[i];
	}
	memmove(items, items + first_kept, (count - first_kept) * sizeof(*items));
	return count - first_kept;
}

/* Between messages, only the time outside them is work: a wait may fall in any of them. */
static void add_up(enum marker_kind kind, struct item *items, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		const struct heard_event *event = items[i].event, *before = items[i - 1].event;
		const int64_t work_ns =
			(kind == MARKER_TALK ? event->ts : event->end_ns) - before->end_ns;

		if (event->tid != before->tid)
			continue;
		items[i].signs = items[i - 1].signs + event->sign;
		items[i].work_ns = MIN(items[i - 1].work_ns + MAX(work_ns, 0), EVENT_TIME_LIMIT);
	}
}

static int64_t work_of(const struct candidate *candidate, size_t first, size_t stretches)
{
	return candidate->at[first + stretches]->work_ns - candidate->at[first]->work_ns;
}

static int64_t time_of(const struct candidate *candidate, size_t first, size_t stretches)
{
	return candidate->at[first + stretches]->event->end_ns -
	       candidate->at[first]->event->end_ns;
}

static void measure(struct candidate *candidate)
{
	const size_t stretches = candidate->count - 1;
	const bool trims = stretches >= REPEATS_TO_TRIM;
	int64_t most_work_ns = 0, most_ns = 0;

	for (size_t i = 0; trims && i < stretches; i++) {
		most_work_ns = MAX(most_work_ns, work_of(candidate, i, 1));
		most_ns = MAX(most_ns, time_of(candidate, i, 1));
	}
	candidate->mean_work_ns =
		(work_of(candidate, 0, stretches) - most_work_ns) / (int64_t)(stretches - trims);
	candidate->covered_ns = time_of(candidate, 0, stretches) - most_ns;
}

/* The share of stretches that hold the same events as the one `lag` later. */
static double share_alike(const struct candidate *candidate, size_t lag)
{
	struct item *const *at = candidate->at;
	const size_t pairs = candidate->count - 1 - lag;
	size_t alike = 0;

	for (size_t i = 0; i < pairs; i++)
		alike += at[i + 1]->signs - at[i]->signs ==
			 at[i + lag + 1]->signs - at[i + lag]->signs;
	return (double)alike / (double)pairs;
}

static double share_idle(const struct candidate *candidate, size_t stride, int divisor)
{
	const int64_t least_ns = candidate->mean_work_ns / divisor * (int64_t)stride;
	size_t idle = 0;

	for (size_t i = 0; i + stride < candidate->count; i++)
		idle += work_of(candidate, i, stride) < least_ns;
	return (double)idle / (double)(candidate->count - stride);
}

static bool has_work(const struct candidate *candidate, size_t stride, int divisor)
{
	return share_idle(candidate, stride, divisor) < 0.05;
}

static bool repeats_enough(const struct candidate *candidate, size_t stride)
{
	return stride <= MOST_STRIDE && candidate->count / stride >= LEAST_REPEATS;
}

static uint32_t stride_by_content(const struct candidate *candidate)
{
	double best_alike = 0, chosen_alike = 0;
	uint32_t chosen = 0;

	for (uint32_t stride = 1; repeats_enough(candidate, stride) && chosen_alike < 0.85;
	     stride++) {
		const double alike = share_alike(candidate, stride);
		const bool is_pattern = alike >= 0.55 && (alike >= 0.9 || alike > best_alike + 0.1);
		const bool is_better =
			!chosen || (stride % chosen == 0 && alike >= chosen_alike + 0.15 &&
				    ((stride <= MOST_STAGES * chosen && alike >= 0.98) ||
				     !has_work(candidate, chosen, CLEAR_WORK_DIVISOR)));

		if (is_pattern && is_better && has_work(candidate, stride, LEAST_WORK_DIVISOR)) {
			chosen = stride;
			chosen_alike = alike;
		}
		best_alike = MAX(best_alike, alike);
	}
	return chosen;
}

static double share_of_other_flavor(const struct candidate *candidate, size_t lag)
{
	size_t others = 0;

	for (size_t i = 0; i + lag < candidate->count; i++)
		others += candidate->at[i]->event->flavor != candidate->at[i + lag]->event->flavor;
	return (double)others / (double)(candidate->count - lag);
}

/* One line may serve each of a step's neighbours, or each bucket of its gradients, in turn. */
static uint32_t stride_by_flavor(const struct candidate *candidate)
{
	const double others = share_of_other_flavor(candidate, candidate->stride);

	for (uint32_t stride = 2 * candidate->stride;
	     others > 0.02 && repeats_enough(candidate, stride); stride += candidate->stride)
		if (share_of_other_flavor(candidate, stride) <= others / 4)
			return stride;
	return candidate->stride;
}

/* For steps that are never the same, as when the number of messages follows the data. */
static bool is_even_in_time(const struct candidate *candidate)
{
	const size_t stretches = candidate->count - 1;
	const int64_t mean_ns = candidate->covered_ns / (int64_t)stretches;
	size_t even = 0;

	for (size_t i = 0; i < stretches; i++)
		even += time_of(candidate, i, 1) >= mean_ns / 2 &&
			time_of(candidate, i, 1) / 2 <= mean_ns;
	return stretches >= REPEATS_TO_TRIM && even * 4 >= stretches * 3;
}

/* A step ends with the occurrence that most work follows. */
static uint32_t best_offset(const struct candidate *candidate)
{
	const size_t rounds = (candidate->count - 1) / candidate->stride;
	int64_t most_ns = 0;
	uint32_t best = 0;

	for (uint32_t offset = 0; offset < candidate->stride; offset++) {
		int64_t work_ns = 0;

		for (size_t i = 0; i < rounds; i++)
			work_ns += work_of(candidate, i * candidate->stride + offset, 1);
		if (work_ns >= most_ns) {
			most_ns = work_ns;
			best = offset;
		}
	}
	return best;
}

static bool judge(struct candidate *candidate)
{
	measure(candidate);
	candidate->stride = stride_by_content(candidate);
	if ((!candidate->stride || candidate->stride > MOST_STAGES) && is_even_in_time(candidate) &&
	    has_work(candidate, 1, CLEAR_WORK_DIVISOR))
		candidate->stride = 1;
	if (!candidate->stride)
		return false;
	candidate->stride = stride_by_flavor(candidate);
	candidate->offset = best_offset(candidate);

	/* Stray occurrences make false steps, which must not count in its favour. */
	const size_t steps = (candidate->count - 1 - candidate->offset) / candidate->stride + 1;
	const double idle = share_idle(candidate, candidate->stride, 2 * CLEAR_WORK_DIVISOR);

	candidate->score = (int64_t)steps - (int64_t)(2 * idle * (double)steps);
	return true;
}

static bool ends_steps_better(const struct candidate *a, const struct candidate *b, bool has_start)
{
	const struct heard_event *of_a = a->at[a->offset]->event, *of_b = b->at[b->offset]->event;

	if ((of_a->type == EVENT_KERNEL) != (of_b->type == EVENT_KERNEL))
		return of_b->type == EVENT_KERNEL;
	if (!has_start && (of_a->type == EVENT_COLL) != (of_b->type == EVENT_COLL))
		return of_a->type == EVENT_COLL;
	return of_a->end_ns > of_b->end_ns;
}

static const struct candidate *choose(const struct candidate *all, size_t count, bool has_start)
{
	const struct candidate *best = NULL;
	int64_t covered_ns = 0, score = 0;

	for (size_t i = 0; i < count; i++)
		covered_ns = MAX(covered_ns, all[i].covered_ns);
	for (size_t i = 0; i < count; i++)
		if (all[i].covered_ns >= covered_ns / 2)
			score = MAX(score, all[i].score);
	/* The latest step may not have reached them all yet. */
	for (size_t i = 0; i < count; i++)
		if (all[i].covered_ns >= covered_ns / 2 && all[i].score >= score - 1 &&
		    (!best || ends_steps_better(&all[i], best, has_start)))
			best = &all[i];
	return best;
}

/* Walks back from the first step's end over the events of the loop. */
static int64_t find_start(enum marker_kind kind, const struct candidate *chosen,
			  const struct item *items)
{
	const struct item *end = chosen->at[chosen->offset], *first = end;
	const ptrdiff_t length = chosen->at[chosen->offset + chosen->stride] - end;
	const size_t steps = chosen->count / chosen->stride;
	const int64_t usual_ns = chosen->covered_ns / (int64_t)MAX(steps - 1, 1);

	while (first > items && first[-1].event->tid == end->event->tid &&
	       end - first + 1 < length && first[-1].repeats * 2 > steps)
		first--;
	if (kind == MARKER_RANGE)
		return first->event->ts;
	if (first == items || first[-1].event->tid != end->event->tid)
		return end->event->end_ns;

	/* What came before may be long past, with all of start-up in between. */
	const int64_t first_ns = MAX(end->event->end_ns - first[-1].event->end_ns, 0);

	return end->event->end_ns -
	       (first_ns / LONGEST_FIRST_STEP > usual_ns ? usual_ns : first_ns);
}

static struct period describe(enum marker_kind kind, const struct candidate *chosen,
			      const struct item *items)
{
	const struct heard_event *end = chosen->at[chosen->offset]->event;
	struct period period = {
		.marker = {kind, end->sign, end->tid, chosen->stride},
		.start_ns = find_start(kind, chosen, items),
		.first_end_ns = end->end_ns,
		.covered_ns = chosen->covered_ns,
		.only_sends = true,
	};
	double inside_ns = 0;

	snprintf(period.marker.name, sizeof(period.marker.name), "%s", end->name->text);
	for (const struct item *item = chosen->at[0] + 1; item <= chosen->at[chosen->count - 1];
	     item++) {
		inside_ns += (double)(item->event->end_ns - item->event->ts);
		period.only_sends &= item->event->type == EVENT_SEND;
	}
	period.is_sparse = kind == MARKER_RANGE && 2 * inside_ns < (double)period.covered_ns;
	return period;
}

struct period period_find(enum marker_kind kind, const struct heard_event *events, size_t count,
			  bool has_start)
{
	if (count < LEAST_REPEATS)
		return (struct period){0};

	SCOPED struct item *items = must_calloc(count, sizeof(*items));
	SCOPED struct item **sorted = must_calloc(count, sizeof(*sorted));
	SCOPED struct candidate *candidates = must_calloc(count, sizeof(*candidates));
	size_t found = 0;
	bool is_one_thread = true;

	for (size_t i = 0; i < count; i++) {
		items[i].event = &events[i];
		is_one_thread &= events[i].tid == events[0].tid;
	}
	if (!is_one_thread)
		ARRAY_SORT(items, count, by_thread);
	group_by_sign(items, count, sorted);
	if (kind == MARKER_RANGE) {
		count = keep_outermost(items, count);
		group_by_sign(items, count, sorted);
	}
	add_up(kind, items, count);
	for (size_t i = 0; i < count; i += sorted[i]->repeats) {
		candidates[found] = (struct candidate){&sorted[i], .count = sorted[i]->repeats};
		found += sorted[i]->repeats >= LEAST_REPEATS && judge(&candidates[found]);
	}

	const struct candidate *chosen = choose(candidates, found, has_start);

	return chosen ? describe(kind, chosen, items) : (struct period){0};
}
