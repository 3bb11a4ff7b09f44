/* A thread spins on the clock. Each line of input prints the longest gap that it saw since the
 * last. */
#include <gputrace.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "lib/abi/clock.h"

static _Atomic int64_t longest_ns;

static void *watch_the_clock(void *unused)
{
	for (int64_t before = monotonic_ns(), now; before; before = now) {
		now = monotonic_ns();
		if (now - before > longest_ns)
			longest_ns = now - before;
	}
	return unused;
}

int main(void)
{
	pthread_t thread;
	char line[16];

	gputrace_mark("joined");
	if (pthread_create(&thread, NULL, watch_the_clock, NULL))
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		printf("gap %" PRId64 "\n", atomic_exchange(&longest_ns, 0));
		fflush(stdout);
	}
	return 0;
}
