/* Who is blamed for late collectives, whatever the order and the node in which events arrive. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "lib/totals/stragglers.h"

#define RANKS 4
#define SLOW_RANK 2
#define STEP_NS 1000
#define USUAL_NS 500
#define SLOW_NS 600

/* In each of 20 steps, three ranks wait 100 ns for the slow one. */
#define TWENTY_STEPS "2 20 6000 solve;0 0 0 -;1 0 0 -;3 0 0 -;"

static struct name_pool names;
static struct buffer text;

static void add_step(struct stragglers *stragglers, uint64_t job, int rank, int64_t step,
		     int64_t clock_offset)
{
	const struct process_info process = {.job = job, .rank = rank};
	const int64_t start = step * STEP_NS + clock_offset;
	const int64_t work = rank == SLOW_RANK ? SLOW_NS : USUAL_NS;
	struct event event = {.type = EVENT_COLL,
			      .api = API_MPI,
			      .ts = start + work,
			      .dur = SLOW_NS - work + 5,
			      .name = &name_empty,
			      .process = &process};

	event.field[COLL_SEQ].integer = step + 1;
	event.field[COLL_SIZE].integer = RANKS;
	stragglers_add(stragglers, &event);

	/* Kernels may well be drained after the collective that followed them. */
	event.type = EVENT_KERNEL;
	event.ts = start;
	event.dur = 10;
	event.name = name_pool_text(&names, "pack");
	stragglers_add(stragglers, &event);
	event.ts += 10;
	event.dur = work - 10;
	event.name = name_pool_text(&names, "solve");
	stragglers_add(stragglers, &event);
}

/* Rank by rank, as a drain would. */
static struct stragglers *run(int first_rank, int end_rank, int64_t steps, int64_t clock_offset)
{
	struct stragglers *stragglers = stragglers_new(&names);

	for (int rank = first_rank; rank < end_rank; rank++)
		for (int64_t step = 0; step < steps; step++)
			add_step(stragglers, 1, rank, step, clock_offset);
	return stragglers;
}

/* The table's rows, with single spaces and a semicolon after each. It frees the stragglers. */
static const char *rows(struct stragglers *stragglers)
{
	struct buffer table = {0};

	render_stragglers(stragglers, &table);
	stragglers_free(stragglers);
	text.size = 0;
	for (const char *at = strchr(buffer_text(&table), '\n') + 1; *at; at++)
		if (*at != ' ' || (at[-1] != ' ' && at[-1] != '\n'))
			buffer_putc(&text, *at == '\n' ? ';' : *at);
	buffer_free(&table);
	return buffer_text(&text);
}

static void merge_and_free(struct stragglers *into, struct stragglers *from, int64_t shift_ns)
{
	text.size = 0;
	stragglers_encode(from, &text);
	stragglers_free(from);

	struct reader in = reader_of(text.data, text.size);

	stragglers_merge(into, &in, shift_ns);
	assert_false(in.failed);
	assert_int_equal(reader_left(&in), 0);
}

static void the_last_rank_and_its_longest_kernel_are_blamed(void **unused)
{
	(void)unused;
	assert_string_equal(rows(run(0, RANKS, 20, 0)), TWENTY_STEPS);
}

static void counts_stay_exact_when_one_rank_is_drained_far_ahead(void **unused)
{
	(void)unused;
	assert_string_equal(rows(run(0, RANKS, 50000, 0)),
			    "2 50000 15000000 solve;0 0 0 -;1 0 0 -;3 0 0 -;");
}

static void nodes_with_different_clocks_merge_into_the_whole_job(void **unused)
{
	struct stragglers *whole = stragglers_new(&names);

	(void)unused;
	merge_and_free(whole, run(0, 2, 20, 7000), -7000);
	merge_and_free(whole, run(2, RANKS, 20, 0), 0);
	assert_string_equal(rows(whole), TWENTY_STEPS);
}

static void nobody_is_blamed_for_a_rank_that_is_not_traced(void **unused)
{
	(void)unused;
	assert_string_equal(rows(run(0, 2, 20, 0)), "0 0 0 -;1 0 0 -;");
}

static void two_jobs_do_not_meet(void **unused)
{
	struct stragglers *stragglers = stragglers_new(&names);

	(void)unused;
	add_step(stragglers, 1, 0, 0, 0);
	add_step(stragglers, 2, SLOW_RANK, 0, 0);
	assert_string_equal(rows(stragglers), "0 0 0 -;2 0 0 -;");
}

static void a_stored_form_that_is_cut_short_is_refused(void **unused)
{
	struct stragglers *stragglers = run(0, 3, 3, 0);
	struct buffer stored = {0};

	(void)unused;
	stragglers_encode(stragglers, &stored);
	stragglers_free(stragglers);
	for (size_t size = 0; size < stored.size; size++) {
		struct reader in = reader_of(stored.data, size);

		stragglers = stragglers_new(&names);
		stragglers_merge(stragglers, &in, 0);
		assert_true(in.failed);
		rows(stragglers);
	}
	buffer_free(&stored);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_last_rank_and_its_longest_kernel_are_blamed),
		cmocka_unit_test(counts_stay_exact_when_one_rank_is_drained_far_ahead),
		cmocka_unit_test(nodes_with_different_clocks_merge_into_the_whole_job),
		cmocka_unit_test(nobody_is_blamed_for_a_rank_that_is_not_traced),
		cmocka_unit_test(two_jobs_do_not_meet),
		cmocka_unit_test(a_stored_form_that_is_cut_short_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
