#include "lib/timeline/sorter.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/event.h"
#include "lib/base/io.h"

/* In the file a record follows its time, as a difference, its weight and its size. */
#define STORED_MAX (3 * VARINT_MAX_BYTES + SORTER_RECORD_MAX)
#define SIZE_BITS 8
#define INSERTION_MAX 32
/* Each run is read through a cache. They share this much, within the bounds below. */
#define CACHE_BUDGET (32 * MIB)
#define CACHE_MIN (2 * KIB)
#define CACHE_MAX (64 * KIB)

struct run {
	uint64_t start, end; /* in the file */
	uint64_t offset;     /* of the first byte not yet in the cache */
	uint8_t *cache;
	struct reader unread, record;
};

void sorter_open(struct sorter *sorter, struct task *task)
{
	/* The last third is for merging. */
	*sorter = (struct sorter){
		.task = task,
		.scratch.fd = -1,
		.items = must_calloc(SORTER_RUN_RECORDS * 3 / 2, sizeof(struct timed))};
}

void sorter_close(struct sorter *sorter)
{
	sorter->scratch.pending.size = 0;
	output_close(&sorter->scratch);
	for (size_t i = 0; i < sorter->run_count; i++)
		free(sorter->runs[i].cache);
	free(sorter->runs);
	free(sorter->items);
	free(sorter->heads.items);
	buffer_free(&sorter->records);
}

static void insertion_sort(struct timed *items, size_t count)
{
	for (struct timed *next = items + 1; next < items + count; next++) {
		const struct timed item = *next;
		struct timed *to = next;

		for (; to > items && timed_precedes(&item, to - 1); to--)
			*to = to[-1];
		*to = item;
	}
}

/* Events come in long series that are nearly in order, which qsort makes no use of. */
static void merge_sort(struct timed *items, size_t count, struct timed *spare)
{
	if (count <= INSERTION_MAX) {
		insertion_sort(items, count);
		return;
	}

	struct timed *const middle = items + count / 2, *const end = items + count;

	merge_sort(items, count / 2, spare);
	merge_sort(middle, count - count / 2, spare);

	struct timed *to = middle, *right = middle;

	while (to > items && timed_precedes(middle, to - 1))
		to--;

	const struct timed *left = spare, *const left_end = spare + (middle - to);

	if (to < middle)
		memcpy(spare, to, (size_t)(middle - to) * sizeof(*to));
	while (left < left_end)
		*to++ = right < end && timed_precedes(right, left) ? *right++ : *left++;
}

/* If `is_all`, no other run comes, so this one stays in memory: a small task needs no disk. */
static int end_run(struct sorter *sorter, bool is_all)
{
	struct output *scratch = &sorter->scratch;
	uint64_t previous_ts = 0;

	if (!is_all && !sorter->run_count && output_open_scratch(scratch, sorter->task))
		return scratch->error;

	struct run *run = ARRAY_PUSH(sorter->runs, sorter->run_count);

	task_charge(sorter->task, sizeof(*run) + CACHE_MIN);
	merge_sort(sorter->items, sorter->count, sorter->items + SORTER_RUN_RECORDS);
	run->start = scratch->written;
	for (size_t i = 0; i < sorter->count && (is_all || !output_flush_if_full(scratch)); i++) {
		const struct timed *item = &sorter->items[i];
		const size_t size = item->value & SORTER_RECORD_MAX;
		uint8_t *const start = (uint8_t *)buffer_reserve(&scratch->pending, STORED_MAX);
		uint8_t *at = varint_write(start, (uint64_t)item->ts - previous_ts);

		at = varint_write(varint_write(at, item->weight), size);
		memcpy(at, sorter->records.data + (item->value >> SIZE_BITS), size);
		scratch->pending.size += (size_t)(at - start) + size;
		previous_ts = (uint64_t)item->ts;
	}
	if (!is_all)
		output_flush(scratch);
	run->end = scratch->written;
	sorter->count = sorter->records.size = 0;
	return scratch->error;
}

int sorter_add(struct sorter *sorter, int64_t ts, uint64_t weight, const uint8_t *end)
{
	const size_t offset = sorter->records.size;

	sorter->records.size = (size_t)((const char *)end - sorter->records.data);
	sorter->items[sorter->count++] =
		(struct timed){ts, weight, offset << SIZE_BITS | (sorter->records.size - offset)};
	return sorter->count < SORTER_RUN_RECORDS ? 0 : end_run(sorter, false);
}

static int fill_cache(const struct sorter *sorter, struct run *run)
{
	const size_t size =
		(size_t)clamp((int64_t)(CACHE_BUDGET / sorter->run_count), CACHE_MIN, CACHE_MAX);
	const size_t kept = reader_left(&run->unread);
	const uint64_t left = run->end - run->offset;
	const size_t added = left < size - kept ? left : size - kept;

	if (!run->cache)
		run->cache = must_calloc(size, 1);
	memmove(run->cache, run->unread.at, kept);
	run->unread = reader_of(run->cache, kept + added);
	run->offset += added;
	return read_all_at(sorter->scratch.fd, run->cache + kept, added, run->offset - added);
}

/* Moves `head` on to its run's next record. Returns 1, 0 at the run's end, or -errno. */
ALWAYS_INLINE int advance(struct sorter *sorter, struct timed *head)
{
	struct run *run = &sorter->runs[head->value];

	if (reader_left(&run->unread) < STORED_MAX) {
		const int error = run->offset < run->end ? fill_cache(sorter, run) : 0;

		if (error || !reader_left(&run->unread))
			return error;
	}

	struct reader in = run->unread;

	head->ts = (int64_t)((uint64_t)head->ts + get_number(&in));
	head->weight = get_number(&in);
	run->record = get_bytes(&in);
	run->unread.at = in.at;
	return in.failed ? -EIO : 1;
}

int sorter_rewind(struct sorter *sorter)
{
	const struct buffer *unwritten = &sorter->scratch.pending; /* a lone run, or empty */
	int result = sorter->count ? end_run(sorter, !sorter->run_count) : 0;

	free(sorter->items);
	sorter->items = NULL;
	buffer_free(&sorter->records);
	sorter->heads.count = 0;
	sorter->first_is_taken = false;
	for (size_t i = 0; i < sorter->run_count && result >= 0; i++) {
		struct timed head = {.value = i};

		sorter->runs[i].offset = sorter->runs[i].start;
		sorter->runs[i].unread = reader_of(unwritten->data, unwritten->size);
		result = advance(sorter, &head);
		if (result > 0)
			heap_push(&sorter->heads, head);
	}
	return result < 0 ? result : 0;
}

int sorter_next(struct sorter *sorter, struct timed *key, struct reader *record)
{
	struct heap *heads = &sorter->heads;

	if (sorter->first_is_taken) {
		struct timed head = heads->items[0];
		const int result = advance(sorter, &head);

		if (result < 0)
			return result;
		/* Mostly one run goes on for long, so its record is handed straight over. */
		if (result && heap_would_keep_first(heads, &head)) {
			*key = heads->items[0] = head;
			*record = sorter->runs[head.value].record;
			return 1;
		}
		if (result)
			heap_replace_first(heads, head);
		else
			heap_remove_first(heads);
	}
	sorter->first_is_taken = heads->count > 0;
	if (!heads->count)
		return 0;
	*key = heads->items[0];
	*record = sorter->runs[key->value].record;
	return 1;
}
