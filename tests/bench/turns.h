/*
 * A machine's speed drifts, so programs that are compared stay alive and take short turns. TURNS
 * names a FIFO: each byte from it starts a turn, and its end ends them. Without it there is one.
 */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/abi/clock.h"

static inline bool await_turn(void)
{
	static int fifo = -1;
	static bool has_had_one;
	const char *path = getenv("TURNS");
	const bool is_first = !has_had_one;
	char byte;

	has_had_one = true;
	if (!path)
		return is_first;
	if (is_first && (fifo = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		err(1, "%s", path);
	return read(fifo, &byte, 1) == 1;
}

static inline void tell_turn(double ns)
{
	printf("turn %.3f\n", ns);
	fflush(stdout);
}

/* Does `count` steps, and gives the ns of one. The first twentieth wakes the caches, untimed. */
static inline double time_steps(void (*run)(long steps), long count)
{
	const long untimed = count / 20;

	run(untimed);

	const int64_t start_ns = monotonic_ns();

	run(count - untimed);
	return (double)(monotonic_ns() - start_ns) / (double)(count - untimed);
}
