/*
 * The pause that a target sees. It spins on OpenCL calls while `gputrace attach` comes and goes,
 * and prints the longest gap of each round, beside that of as long a round with no attach.
 *
 *	attach_pause GPUTRACE OUTPUT-FOLDER ROUNDS
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/abi/clock.h"

#define ROUNDS_MAX 1000
#define WORK_STEPS 20000

static _Atomic int64_t longest_gap_ns;
static char **arguments;

static void attach_once(void)
{
	char pid[16];
	char *const words[] = {arguments[1], "attach", "-p",	     pid, "--for",
			       "20ms",	     "-o",     arguments[2], NULL};
	pid_t child;
	int status;

	snprintf(pid, sizeof(pid), "%d", getpid());
	if (posix_spawn(&child, words[0], NULL, NULL, words, environ) ||
	    waitpid(child, &status, 0) < 0 || status) {
		fputs("attach_pause: the attach failed\n", stderr);
		exit(EXIT_FAILURE);
	}
}

static int compare_ns(const void *left, const void *right)
{
	const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static void print_gaps(const char *name, int64_t *gaps, size_t count)
{
	qsort(gaps, count, sizeof(*gaps), compare_ns);
	printf("%s_median_ns %ld\n%s_max_ns %ld\n", name, gaps[count / 2], name, gaps[count - 1]);
}

static void *conduct(void *rounds)
{
	static int64_t attached[ROUNDS_MAX], alone[ROUNDS_MAX];
	const size_t count = (size_t)rounds;

	for (size_t i = 0; i < count; i++) {
		const int64_t began = monotonic_ns();

		longest_gap_ns = 0;
		attach_once();
		attached[i] = atomic_exchange(&longest_gap_ns, 0);
		usleep((useconds_t)((monotonic_ns() - began) / 1000));
		alone[i] = longest_gap_ns;
	}
	print_gaps("pause", attached, count);
	print_gaps("noise", alone, count);
	exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	const size_t rounds = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;
	pthread_t conductor;

	if (rounds < 1 || rounds > ROUNDS_MAX) {
		fputs("usage: attach_pause GPUTRACE OUTPUT-FOLDER ROUNDS\n", stderr);
		return 2;
	}
	arguments = argv;
	/* A job that has been running has loaded its runtime. */
	if (clGetPlatformIDs(0, NULL, &(cl_uint){0}))
		return EXIT_FAILURE;
	if (pthread_create(&conductor, NULL, conduct, (void *)rounds))
		return EXIT_FAILURE;
	/* An attach tries the main thread first, and here finds it safe. */
	for (int64_t before = monotonic_ns(), now;; before = now) {
		for (volatile int step = 0; step < WORK_STEPS; step++)
			continue;
		clFinish(NULL);
		now = monotonic_ns();
		if (now - before > longest_gap_ns)
			longest_gap_ns = now - before;
	}
}
