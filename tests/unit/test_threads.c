/* Taking a thread's stack while its process changes, on Debian's Python as a child. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/inspect/stacks/naming.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "tests/unit/unit.h"

#define PYTHON "/usr/bin/python3"
/* Runs each line that it is sent. A line calls done() before it blocks. */
#define SERVER                                    \
	"import os, sys\n"                        \
	"def done(): os.write(1, b'.')\n"         \
	"def serve():\n"                          \
	"    for line in sys.stdin: exec(line)\n" \
	"done(); serve()"

static struct program program;
static struct thread thread;
static struct native_stack native;
static int orders[2], answers[2];

static void await_blocked(void)
{
	char answer;

	assert_int_equal(read(answers[0], &answer, 1), 1);
	while (proc_state(program.pid) != 'S')
		sched_yield();
}

static void have_it_run(const char *line)
{
	dprintf(orders[1], "%s\n", line);
	await_blocked();
}

static enum look look(void)
{
	program.knows_python_threads = false;
	return thread_look(&thread, &program, &native);
}

static bool shows(const char *function)
{
	static struct named_stack named;

	name_stack(&program, &thread, &native, DETAIL_ALL, &named);
	for (size_t i = 0; i < named.depth; i++)
		if (!strcmp(named.frames[i].function, function))
			return true;
	return false;
}

static int begin(void **unused)
{
	(void)unused;
	assert_int_equal(pipe(orders) | pipe(answers), 0);
	program = (struct program){.pid = fork(), .space.memory = -1};
	if (!program.pid) {
		dup2(orders[0], STDIN_FILENO);
		dup2(answers[1], STDOUT_FILENO);
		close(orders[1]);
		_exit(execl(PYTHON, PYTHON, "-c", SERVER, NULL));
	}
	close(orders[0]);
	close(answers[1]);
	await_blocked();
	assert_int_equal(program_survey(&program, program.pid), 0);
	thread_open(&thread, program.pid, program.pid);
	assert_int_equal(look(), LOOK_BLOCKED);
	assert_true(shows("serve"));
	return 0;
}

static int end(void **unused)
{
	(void)unused;
	kill(program.pid, SIGKILL);
	waitpid(program.pid, NULL, 0);
	close(orders[1]);
	close(answers[0]);
	thread_close(&thread);
	program_close(&program);
	return 0;
}

TEST(a_mapping_below_the_program_is_no_exec)
{
	const uint64_t lowest = program.space.mappings.list->start;

	have_it_run("import ctypes as c; c.CDLL(None).mmap(c.c_void_p(1 << 20), 4096, 0, 0x22, -1, "
		    "c.c_long(0)); done()");
	assert_int_equal(look(), LOOK_BLOCKED);
	assert_int_equal(program_survey(&program, program.pid), 0);
	assert_true(program.space.mappings.list->start < lowest);
	assert_true(shows("serve"));
	assert_int_equal(program.python_closings, 0);
}

TEST(an_exec_takes_the_python_frames_with_it)
{
	have_it_run("os.execlp('sh', 'sh', '-c', 'printf .; read line')");
	assert_int_equal(program_survey(&program, program.pid), 0);
	assert_null(thread_python(&thread, &program));
	assert_int_equal(program.python_closings, 1);
}

TEST(a_wait_in_a_library_that_came_late_is_looked_at_again)
{
	have_it_run("import ctypes as c; pause = c.CDLL(None).pause; done(); pause()");
	program.patience_ns = INT64_MAX;
	program.surveyed_ns = monotonic_ns();
	assert_int_equal(look(), LOOK_BLOCKED);

	const bool was_cut_off = !shows("ffi_call");

	program.patience_ns = 0;
	if (was_cut_off)
		assert_int_equal(look(), LOOK_BLOCKED);
	assert_true(shows("ffi_call"));
}

TEST(what_was_surveyed_outlasts_the_process_for_its_last_shots)
{
	const size_t count = program.space.mappings.count;
	siginfo_t ending;

	kill(program.pid, SIGKILL);
	assert_int_equal(waitid(P_PID, (id_t)program.pid, &ending, WEXITED | WNOWAIT), 0);
	assert_int_equal(program_survey(&program, program.pid), -ESRCH);
	assert_int_equal(program.space.mappings.count, count);
	assert_true(shows("serve"));
}

static void await_stack(void)
{
	unsigned kernel_looks = 0;

	while (!thread_collect(&thread, &program, &native)) {
		const enum look found = look();

		if (found == LOOK_RUNNING)
			return;
		kernel_looks += found == LOOK_IN_KERNEL;
		assert_true(found != LOOK_GONE && found != LOOK_REFUSED && kernel_looks < 100);
		sched_yield();
	}
}

TEST(a_probe_whose_arming_was_undone_is_replaced)
{
	char answer;

	dprintf(orders[1], "done(); any(iter(int, 1))\n");
	assert_int_equal(read(answers[0], &answer, 1), 1);
	await_stack();
	thread.probe.is_armed = true; /* though the kernel has turned it off */
	await_stack();
	assert_true(shows("serve"));
}

#define ON_A_CHILD(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_A_CHILD(a_mapping_below_the_program_is_no_exec),
		ON_A_CHILD(an_exec_takes_the_python_frames_with_it),
		ON_A_CHILD(a_wait_in_a_library_that_came_late_is_looked_at_again),
		ON_A_CHILD(a_probe_whose_arming_was_undone_is_replaced),
		ON_A_CHILD(what_was_surveyed_outlasts_the_process_for_its_last_shots),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
