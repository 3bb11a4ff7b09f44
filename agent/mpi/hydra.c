/*
 * When a rank dies, the launcher of MPICH and Intel MPI sends SIGKILL to the rest at once. If that
 * rank died of SIGKILL too, as when memory runs out, nothing would show which was first. So then
 * the launcher is made to wait a moment before its first kill, as Open MPI's does by itself. At no
 * other time may it wait: MPICH 5's MPI_Abort returns, and leaves it to the launcher to stop the
 * program.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "agent/core/base/environment.h"
#include "agent/core/base/listener.h"
#include "lib/abi/launchers.h"

#define MARGIN_NS (200 * NS_PER_MS)

/* A process's `stat` ends with its exit status, from the moment that it begins to exit. */
static bool has_killed_child(void)
{
	char children[4096], path[64], stat[1024];
	char *rest = children;

	read_small_file("/proc/thread-self/children", children, sizeof(children));
	for (long child; (child = strtol(rest, &rest, 10)) > 0;) {
		snprintf(path, sizeof(path), "/proc/%ld/stat", child);
		read_small_file(path, stat, sizeof(stat));

		const char *last = strrchr(stat, ' ');

		if (last && strtol(last, NULL, 10) == SIGKILL)
			return true;
	}
	return false;
}

static void delay_first_kill(pid_t to, int number)
{
	static atomic_flag has_killed = ATOMIC_FLAG_INIT;
	struct timespec left = timespec_of(KILLED_TOGETHER_NS + MARGIN_NS);

	(void)to;
	if (number != SIGKILL || strcmp(program_invocation_short_name, "hydra_pmi_proxy") != 0 ||
	    atomic_flag_test_and_set(&has_killed) || !has_killed_child())
		return;
	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}

AGENT_LISTENER = {.sends_signal = delay_first_kill};
