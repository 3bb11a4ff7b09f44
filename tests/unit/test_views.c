#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/views/snapshot.h"
#include "tests/unit/unit.h"
#include "tests/views/made_up.h"

typedef void renderer(const struct view *view, struct buffer *out);

static struct buffer text;

static char *render_at(renderer *render, const struct summary *summary, int32_t rank,
		       int64_t now_ns)
{
	text.size = 0;
	render(&(struct view){"s1", summary, rank, now_ns, NULL}, &text);
	return buffer_text(&text);
}

static char *rendered(renderer *render, const struct summary *summary)
{
	return render_at(render, summary, ALL_RANKS, 0);
}

static void assert_has(const char *whole, const char *part)
{
	if (!strstr(whole, part))
		fail_msg("'%s' is not in:\n%s", part, whole);
}

static int begin(void **state)
{
	*state = summary_new();
	return 0;
}

static int end(void **state)
{
	summary_free(*state);
	buffer_free(&text);
	return 0;
}

static void empty_tables_have_their_headers(void **state)
{
	const char *header = "TOTAL_NS PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API NAME\n";

	assert_string_equal(rendered(render_kernels, *state), header);
	assert_string_equal(rendered(render_calls, *state), header);
	assert_string_equal(rendered(render_ranges, *state), header);
	assert_string_equal(rendered(render_copies, *state),
			    "TOTAL_NS CALLS BYTES BYTES_PER_S API KIND\n");
	assert_string_equal(rendered(render_messages, *state), "SRC DST MESSAGES BYTES\n");
	assert_string_equal(rendered(render_ranks, *state),
			    "RANK HOST PID STATE EVENTS LOST COMMAND\n");
}

static void kernels_add_up_over_ranks(void **state)
{
	add_kernel(*state, 0, "small\nname", 100);
	add_kernel(*state, 0, "big", 100);
	add_kernel(*state, 1, "big", 200);
	assert_string_equal(
		rendered(render_kernels, *state),
		"TOTAL_NS   PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API    NAME\n"
		"300      75.00     2     150    100    200    200     2 opencl big\n"
		"100      25.00     1     100    100    100    100     1 opencl small\\nname\n");
	assert_string_equal(
		render_at(render_kernels, *state, 1, 0),
		"TOTAL_NS    PCT CALLS MEAN_NS MIN_NS MAX_NS P99_NS RANKS API    NAME\n"
		"200      100.00     1     200    200    200    200     1 opencl big\n");
}

static void p99_is_of_all_ranks_together(void **state)
{
	for (int i = 0; i < 1000; i++)
		add_kernel(*state, i < 995 ? 0 : 1, "k", i < 995 ? 10 : 5000);
	assert_has(rendered(render_kernels, *state), "10   5000     10     2 opencl k\n");
}

static void a_copy_of_no_duration_has_no_rate(void **state)
{
	struct event copy = {.type = EVENT_COPY, .api = API_HIP, .field = {{COPY_FILL}, {64}}};

	add_event(*state, 0, "", copy);
	copy.field[COPY_KIND].integer = COPY_H2D;
	copy.dur = 32;
	add_event(*state, 0, "", copy);
	assert_string_equal(rendered(render_copies, *state),
			    "TOTAL_NS CALLS BYTES BYTES_PER_S API KIND\n"
			    "32           1    64  2000000000 hip h2d\n"
			    "0            1    64           - hip fill\n");
}

static void messages_and_ranks_are_in_rank_order(void **state)
{
	add_send(*state, 10, 2, 5);
	add_send(*state, 2, 10, 7);
	add_send(*state, 2, 10, 7);
	add_send(*state, 2, 3, 0);
	add_action(*state, 10, PROCESS_DIED, 0);
	assert_string_equal(rendered(render_messages, *state), "SRC DST MESSAGES BYTES\n"
							       "2     3        1     0\n"
							       "2    10        2    14\n"
							       "10    2        1     5\n");
	assert_string_equal(rendered(render_ranks, *state),
			    "RANK HOST  PID STATE   EVENTS LOST COMMAND\n"
			    "2    node0 102 running      3    0 app --size 8\n"
			    "10   node1 110 died         1    0 app --size 8\n");
}

static void mpi_share_is_of_the_recorded_time(void **state)
{
	add_action(*state, 0, PROCESS_JOIN, 0);
	add_command(*state, "start", 1000);
	add_collective(*state, 0, "MPI_Barrier", 0, 100);
	assert_has(render_at(render_graph, *state, ALL_RANKS, 1200), "50% in MPI");
	add_command(*state, "stop", 1400);
	assert_has(render_at(render_graph, *state, ALL_RANKS, 9999), "25% in MPI");
}

static void boxes_name_the_longest_kernels(void **state)
{
	add_kernel(*state, 0, "d", 1);
	add_kernel(*state, 0, "b", 3);
	add_kernel(*state, 0, "c", 2);
	add_kernel(*state, 0, "a", 4);
	assert_has(rendered(render_graph, *state), "in MPI\\na  4 ns\\nb  3 ns\\nc  2 ns\"");
}

static void peers_that_are_not_traced_are_drawn(void **state)
{
	add_send(*state, 0, 5, 1);
	add_send(*state, 0, -1, 1);
	add_send(*state, 0, INT64_MAX, 1);
	assert_has(rendered(render_graph, *state), "r5 [label=\"rank 5\\nnot traced\"");
	assert_has(text.data, "r0 -> outside [label=\"2 B\\n2 msgs\"");
}

static void fill(struct summary *summary, bool backwards)
{
	add_command(summary, "start", 0);
	for (int32_t i = 0; i < 40; i++) {
		const int32_t rank = backwards ? 39 - i : i;

		add_action(summary, rank, PROCESS_JOIN, 0);
		add_kernel(summary, rank, backwards ? "a" : "b", 7);
		add_kernel(summary, rank, backwards ? "b" : "a", 7);
		add_send(summary, rank, (rank + 1) % 40, 8);
		add_collective(summary, rank, "MPI_Bcast", rank % 3, 0);
		add_fault(summary, rank, rank % 4 - 1, rank % 8);
		add_event(summary, rank, "step", (struct event){.type = EVENT_RANGE, .dur = 1});
		add_event(summary, rank, "",
			  (struct event){.type = EVENT_COPY, .field = {{rank % 2}}});
	}
	add_command(summary, "stop", 100);
}

/* The daemon renders from a copy of only these parts, and `stat` promises the size. */
static void output_depends_only_on_the_declared_parts(void **state)
{
	static const struct {
		renderer *render;
		unsigned parts;
	} files[] = {
		{render_kernels, KERNELS_PARTS},   {render_calls, CALLS_PARTS},
		{render_ranges, RANGES_PARTS},	   {render_copies, COPIES_PARTS},
		{render_messages, MESSAGES_PARTS}, {render_ranks, RANKS_PARTS},
		{render_graph, GRAPH_PARTS},	   {render_metrics, METRICS_PARTS},
	};
	struct summary *reversed = summary_new();

	fill(*state, false);
	fill(reversed, true);
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		char *expected = must_strdup(rendered(files[i].render, *state));
		struct summary *copy = summary_new();
		struct buffer stored = {0};

		summary_encode(reversed, files[i].parts, &stored);
		assert_int_equal(summary_merge(copy, stored.data, stored.size, PARTS_ALL, 0), 0);
		assert_string_equal(render_at(files[i].render, copy, ALL_RANKS, 5000), expected);
		buffer_free(&stored);
		summary_free(copy);
		free(expected);
	}
	summary_free(reversed);
}

static void snapshots_give_what_was_added_between_them(void **state)
{
	struct snapshot before = {0}, now = {0};

	add_kernel(*state, 0, "over", 9000);
	add_kernel(*state, 0, "a\"} 1,name=\"\\", 5);
	snapshot_read(&before, rendered(render_metrics, *state));
	add_kernel(*state, 0, "a\"} 1,name=\"\\", 250000000);
	add_kernel(*state, 3, "new", 500000000);
	add_send(*state, 3, 0, 4096);
	snapshot_read(&now, rendered(render_metrics, *state));

	const struct item_list kernels = snapshot_list(&now, &before, SUBJECT_KERNELS);

	assert_int_equal(kernels.count, 2);
	assert_string_equal(kernels.items[0].name, "new");
	assert_string_equal(kernels.items[1].name, "a\"} 1,name=\"\\\\");
	assert_int_equal(kernels.items[1].value[MEASURE_COUNT], 1);
	assert_int_equal(kernels.sum.value[MEASURE_TIME] + 0.5, 750000000);
	assert_int_equal(snapshot_rank(&now, 3)->value[MEASURE_BYTES], 4096);
	assert_string_equal(snapshot_rank(&now, 3)->name, "node0");
	free(kernels.items);
	snapshot_free(&before);
	snapshot_free(&now);
}

int main(void)
{
#define WITH_SUMMARY(name) cmocka_unit_test_setup_teardown(name, begin, end)
	const struct CMUnitTest tests[] = {
		WITH_SUMMARY(empty_tables_have_their_headers),
		WITH_SUMMARY(kernels_add_up_over_ranks),
		WITH_SUMMARY(p99_is_of_all_ranks_together),
		WITH_SUMMARY(a_copy_of_no_duration_has_no_rate),
		WITH_SUMMARY(messages_and_ranks_are_in_rank_order),
		WITH_SUMMARY(mpi_share_is_of_the_recorded_time),
		WITH_SUMMARY(boxes_name_the_longest_kernels),
		WITH_SUMMARY(peers_that_are_not_traced_are_drawn),
		WITH_SUMMARY(output_depends_only_on_the_declared_parts),
		WITH_SUMMARY(snapshots_give_what_was_added_between_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
