/* What the programs that run on the HIP and CNRT doubles have in common. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/doubles/device/image.h"

#define EXPECT(condition) expect_that(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == 0)

/* What a kernel is to do. */
enum job {
	NOTHING,
	SLEEP_3_MS,
	AWAIT_LINE,
	FAULT,
};

struct scenario {
	const char *name;
	void (*run)(void);
};

/* clang-format off */
#define SCENARIO(function) {#function, function}
/* clang-format on */

static inline void expect_that(bool holds, const char *condition, int line)
{
	if (!holds) {
		fprintf(stderr, "line %d: not so: %s\n", line, condition);
		_exit(EXIT_FAILURE);
	}
}

/* False at the end of the input. It takes no lock of stdio's, which exit would wait for. */
static inline bool await_line(void)
{
	char last = 0;

	while (last != '\n' && read(STDIN_FILENO, &last, 1) == 1)
		continue;
	return last == '\n';
}

static inline int do_job(void *argument)
{
	const enum job job = (enum job)(size_t)argument;

	if (job == SLEEP_3_MS)
		nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
	if (job == AWAIT_LINE)
		await_line();
	return job == FAULT;
}

/* A launch's argument list. */
#define TO_DO(job) ((void *[]){&(size_t){job}})

/* Runs those that the command line names. The list ends with a null name. */
static inline int run_scenarios(char *const *words, const struct scenario *scenarios)
{
	setlinebuf(stdout);
	while (*++words) {
		const struct scenario *scenario = scenarios;

		while (scenario->name && strcmp(scenario->name, *words) != 0)
			scenario++;
		EXPECT(scenario->name);
		scenario->run();
	}
	return EXIT_SUCCESS;
}
