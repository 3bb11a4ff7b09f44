/* The ordered reader's costs and bounds. The exports' tests check its order and its events. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "lib/store/block_encode.h"
#include "lib/store/segments.h"
#include "lib/timeline/selection.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define BLOCKS 10
#define EVENTS_PER_BLOCK 100

/* Block N has marks at 100 N, 100 N + 1, and so on. Sets where each block ends. */
static struct task task_of_marks(uint64_t ends[BLOCKS])
{
	static const struct process_info process = {1, .host = &name_empty, .command = &name_empty};
	struct block_encoder encoder = {0};
	struct buffer block = {0};

	empty_scratch();

	/* With no folder, it cannot write a scratch file. */
	struct task task = {open_scratch_store((struct store_cursor){0}, NULL),
			    .folder = "/proc/none"};

	for (int64_t i = 0; i < BLOCKS; i++) {
		for (int64_t ts = i * EVENTS_PER_BLOCK; ts < (i + 1) * EVENTS_PER_BLOCK; ts++)
			block_add_event(&encoder, &(struct event){.type = EVENT_MARK,
								  .api = API_USER,
								  .ts = ts,
								  .name = &name_empty,
								  .process = &process});
		block_finish(&encoder, 1, 0, &block);
		REQUIRE(!store_append(task.store, &block));
		ends[i] = store_totals(task.store).end.offset;
	}
	block_encoder_free(&encoder);
	buffer_free(&block);
	task_begin(&task, 1);
	return task;
}

/* Returns how many events of a type the window has, or -errno. */
static int count_in(struct task *task, struct window window, enum event_type type)
{
	const struct timeline_thread *thread;
	struct timeline timeline;
	struct event event;
	int count = 0, result = timeline_open(&timeline, task, &window, false)
					?: timeline_rewind(&timeline, PASS_PLAIN);

	while (result >= 0 && (result = timeline_next(&timeline, &event, &thread)) > 0)
		count += event.type == type;
	timeline_close(&timeline);
	return result ? result : count;
}

TEST(a_window_reads_no_other_block_and_needs_no_disk)
{
	const struct window last = {INT64_MIN, INT64_MAX, .last_ns = 149};
	const struct window middle = {.from_ns = 850, .to_ns = 859};
	uint64_t ends[BLOCKS];
	struct task task = task_of_marks(ends);
	const int fd = open(segment_path(task.store, 0, SEGMENT_SUFFIX).text, O_WRONLY);

	for (int i = 0; i < BLOCKS - 2; i++)
		REQUIRE(!write_all_at(fd, "spoilt", 6, ends[i] - 6));
	close(fd);
	assert_int_equal(count_in(&task, last, EVENT_MARK), 150);
	assert_int_equal(count_in(&task, middle, EVENT_MARK), 10);
	assert_int_equal(store_totals(task.store).damaged_events, 0);

	assert_int_equal(count_in(&task, (struct window){.from_ns = 750, .to_ns = 859}, EVENT_LOST),
			 1);
	assert_int_equal(count_in(&task, WHOLE_SESSION, EVENT_MARK), 2 * EVENTS_PER_BLOCK);
	assert_int_equal(store_totals(task.store).damaged_events, (BLOCKS - 2) * EVENTS_PER_BLOCK);
	store_close(task.store);
}

static void assert_fails(struct task *task, int error, const char *reason)
{
	struct failure why = {""};

	assert_int_equal(count_in(task, WHOLE_SESSION, EVENT_MARK), -error);
	assert_int_equal(task_explain(task, -error, "it", &why), -error);
	assert_string_equal(why.text, reason);
}

TEST(a_task_ends_at_its_bounds_and_says_which)
{
	uint64_t ends[BLOCKS];
	struct task task = task_of_marks(ends);

	task_charge(&task, TASK_MEMORY_BYTES);
	assert_fails(&task, ENOMEM, "it needs more than 1.00 GiB of memory");
	task.limit_ns = 2000000000;
	task.began_ns -= task.limit_ns + 1;
	assert_fails(&task, ETIME, "it takes more than 2.00 s to make");
	store_close(task.store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_window_reads_no_other_block_and_needs_no_disk),
		cmocka_unit_test(a_task_ends_at_its_bounds_and_says_which),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
