/* A report that is one row and one function, read as the mount and the socket read it. */
#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/daemon/files/content.h"
#include "fs/daemon/files/lifetime.h"
#include "fs/daemon/files/sizes.h"
#include "fs/daemon/session/log.h"
#include "lib/timeline/selection.h"
#include "tests/unit/inner_daemon.h"
#include "tests/unit/unit.h"

static _Atomic int runs, niceness;
static _Atomic bool is_held;

/* The marks in order. It fails at one named "bad", and does not end while it is held. */
static int list_marks(struct task *task, const struct window *window, struct buffer *out,
		      struct failure *why)
{
	const struct timeline_thread *thread;
	struct timeline timeline;
	struct event event;
	int result = timeline_open(&timeline, task, window, false)
			     ?: timeline_rewind(&timeline, PASS_PLAIN);

	niceness = getpriority(PRIO_PROCESS, (id_t)gettid());
	runs++;
	while (!result && is_held && !(result = task_advance(task, 0, 1)))
		sched_yield();
	while (result >= 0 && (result = timeline_next(&timeline, &event, &thread)) > 0) {
		if (!strcmp(event.name->text, "bad"))
			result = FAIL(why, EDOM, "a mark is bad");
		else if (event.type == EVENT_MARK)
			buffer_printf(out, "%s;", event.name->text);
	}
	timeline_close(&timeline);
	return result;
}

static const struct session_file marks = {"marks", .kind = FILE_REPORT, .of_events = list_marks};

struct reading {
	struct session *session;
	int32_t rank;
	_Atomic bool has_left, has_waited;
	pthread_t thread;
	int error;
	struct failure text; /* or the reason */
};

static bool is_waiting(const struct caller *caller, int thousandths)
{
	struct reading *reading = caller->context;

	(void)thousandths;
	reading->has_waited = true;
	return !reading->has_left;
}

static void *read_marks(void *context)
{
	struct reading *reading = context;
	const struct place place = {PLACE_FILE, reading->session, &marks, .rank = reading->rank};
	const struct caller caller = {.progress = is_waiting, .context = reading};
	struct content *content;

	reading->error = content_open(&content, &place, &caller, &reading->text);
	if (!reading->error) {
		failure_set(&reading->text, "%s", buffer_text(&content->text));
		content_close(content);
	}
	return NULL;
}

static void assert_reads(struct session *session, int32_t rank, const char *text, int new_runs)
{
	struct reading reading = {session, .rank = rank};

	runs = 0;
	read_marks(&reading);
	assert_string_equal(reading.text.text, text);
	assert_int_equal(runs, new_runs);
}

static int64_t known_size(struct session *session)
{
	return size_for_stat(&(struct place){PLACE_FILE, session, &marks, .rank = ALL_RANKS},
			     &(struct caller){.pid = getpid()});
}

TEST(it_is_kept_until_the_store_changes_and_stat_never_makes_it)
{
	struct session *session = started_session("kept", 0);

	command(session, "stop\nmark a\nmark b");
	assert_int_equal(known_size(session), 0);
	assert_int_equal(runs, 0);
	assert_reads(session, ALL_RANKS, "a;b;", 1);
	assert_true(niceness >= 10);
	assert_reads(session, ALL_RANKS, "a;b;", 0);
	assert_int_equal(known_size(session), 4);
	command(session, "mark c");
	assert_int_equal(known_size(session), 0);
	assert_reads(session, ALL_RANKS, "a;b;c;", 1);
	for (int32_t rank = 0; rank < 20; rank++) {
		assert_reads(session, rank, "a;b;c;", 1);
		assert_reads(session, rank, "a;b;c;", 0);
	}
	session_release(session);
}

TEST(a_failure_has_its_reason_and_is_not_kept)
{
	struct session *session = started_session("failing", 0);
	struct buffer log = {0};

	command(session, "mark a\nmark bad");
	assert_reads(session, ALL_RANKS, "cannot make marks: a mark is bad", 1);
	assert_reads(session, ALL_RANKS, "cannot make marks: a mark is bad", 1);
	assert_int_equal(known_size(session), 0);
	log_read(session->log, &log);
	assert_non_null(strstr(buffer_text(&log), "cannot make marks: a mark is bad"));
	buffer_free(&log);
	session_release(session);
}

static void begin_reading(struct reading *reading, struct session *session)
{
	*reading = (struct reading){session, .rank = ALL_RANKS};
	REQUIRE(!pthread_create(&reading->thread, NULL, read_marks, reading));
	while (!reading->has_waited || !runs)
		sched_yield();
}

static void assert_ends(struct reading *reading, int error, const char *text)
{
	pthread_join(reading->thread, NULL);
	assert_int_equal(reading->error, error);
	assert_string_equal(reading->text.text, text);
}

TEST(readers_share_a_task_and_each_may_leave)
{
	struct session *session = started_session("shared", 0);
	struct reading readings[4];

	command(session, "mark a");
	runs = 0;
	is_held = true;
	for (size_t i = 0; i < COUNT_OF(readings); i++)
		begin_reading(&readings[i], session);
	readings[1].has_left = true;
	assert_ends(&readings[1], -ECANCELED, "marks was cancelled");
	assert_int_equal(runs, 1);

	/* The one whose task it is leaves, and one of the others takes over. */
	readings[0].has_left = true;
	assert_ends(&readings[0], -ECANCELED, "marks was cancelled");
	command(session, "stop"); /* A running task holds up no command. */
	is_held = false;
	assert_ends(&readings[2], 0, "a;");
	assert_ends(&readings[3], 0, "a;");
	assert_int_equal(runs, 2);
	session_release(session);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_is_kept_until_the_store_changes_and_stat_never_makes_it),
		cmocka_unit_test(a_failure_has_its_reason_and_is_not_kept),
		cmocka_unit_test(readers_share_a_task_and_each_may_leave),
	};

	start_inner_daemon();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
