/* Following a loop gives the same block and totals, byte for byte, as reading each record. */
#include "fs/daemon/ingest/process/loops.h"
#include "lib/base/memory.h"
#include "lib/totals/summary.h"
#include "tests/unit/made_program.h"
#include "tests/unit/unit.h"

#define RING_WORDS (UINT64_C(1) << 18)
#define EVENTS (RING_WORDS / RECORD_MAX_WORDS)
#define TICKS_PER_READING 100000

static struct name_pool made_names;
static struct process_info processes[MADE_PROCESSES];
static struct mapped_ring ring = {.capacity = RING_WORDS * sizeof(uint64_t)};
static struct clock_reading now;
static size_t row_limit;

static struct clock_reading read_made_clocks(void)
{
	now.ticks += TICKS_PER_READING;
	now.ns += TICKS_PER_READING / 3 + (int64_t)(now.ticks % 7);
	return now;
}

/* Writes from `at`, which puts the ring's end somewhere among them. Returns the head. */
static uint64_t write_records(uint64_t at)
{
	struct made_program program = {0};

	for (uint64_t i = 0; i < EVENTS; i++) {
		const struct event event = program_next(&program, processes, &made_names);
		uint64_t *word = &ring.shared->words[at % RING_WORDS];
		const uint64_t start = 1000 * i + below(3000);

		*word++ = record_header(event.type, event.api, event.flags, event.name->index,
					(uint32_t)event.tid);
		*word++ = start;
		if (event_is_span(event.type))
			*word++ = start + (uint64_t)event.dur - below(2);
		memcpy(word, event.field, event_field_count(event.type) * sizeof(*word));
		at += record_words(event.type);
	}
	return at;
}

static void begin(struct summary *summary, struct process *process)
{
	static struct timebase timebase;

	process->timebase = &timebase;
	process->epoch_ns = 77;
	summary->row_limit = row_limit;
	now = (struct clock_reading){0, 1000};
	timebase_init(&timebase, read_made_clocks, now);
	while (now.ticks < 2000 * EVENTS)
		timebase_add_reading(&timebase);
	for (size_t i = 0; i < made_names.map.count; i++) {
		const struct name *name = name_pool_copy(&summary->names, made_names.map.values[i]);

		*ARRAY_PUSH(process->names, process->name_count) =
			(struct logged_name){.plain = name, .demangled = name};
	}
}

/* Appends the block and the totals to `out`. Returns how many events came by way of loops. */
static size_t drain(uint64_t tail, uint64_t head, bool uses_counter, bool follows_loops,
		    struct buffer *out)
{
	struct summary *summary = summary_new();
	struct process process = {.info = {1, 1, 0, 1, &name_empty, &name_empty},
				  .uses_counter = uses_counter};
	struct block_encoder encoder = {0};
	struct record_batch batch;
	struct ring_loop loop;
	bool is_looping = false;
	size_t looped = 0;

	begin(summary, &process);
	for (ring.taken = tail; ring.taken != head;) {
		if (is_looping && loop_follow(&loop, &process, &ring, head)) {
			block_add_loop(&encoder, &loop.found);
			summary_add_loop(summary, &loop.found);
			looped += loop.found.rounds * loop.found.length;
			continue;
		}
		assert_true(records_read(&process, &ring, head, &batch));
		block_add_events(&encoder, batch.events, batch.count);
		summary_add_events(summary, batch.events, batch.count);
		is_looping = follows_loops && loop_find(&loop, &batch);
	}
	assert_int_equal(summary->events, EVENTS);
	block_finish(&encoder, 1, 0, out);
	summary_encode(summary, PARTS_ALL, out);
	block_encoder_free(&encoder);
	summary_free(summary);
	free(process.names);
	return looped;
}

TEST(loops_change_nothing_but_the_speed)
{
	size_t looped = 0;
	const size_t trials = 20;

	for (size_t trial = 0; trial < trials; trial++) {
		const uint64_t tail = RING_WORDS - below(EVENTS), head = write_records(tail);
		struct buffer plain = {0}, fast = {0};

		row_limit = trial % 3 ? LIMIT_TABLE_ROWS : 10;
		drain(tail, head, trial % 4, false, &plain);
		looped += drain(tail, head, trial % 4, true, &fast);
		assert_int_equal(fast.size, plain.size);
		assert_memory_equal(fast.data, plain.data, plain.size);
		buffer_free(&plain);
		buffer_free(&fast);
	}
	assert_true(looped > trials * EVENTS / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(loops_change_nothing_but_the_speed)};

	seed_chance();
	make_processes(processes, &made_names);
	ring.shared = aligned_alloc(_Alignof(struct shared_ring), 2 * ring.capacity);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
