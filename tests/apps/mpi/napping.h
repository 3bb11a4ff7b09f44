/*
 * An idle rank of Open MPI calls sched_yield without end, which takes the processors from the other
 * ranks and tests, and so makes their pace erratic. In a program with this header it naps instead.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool naps_when_idle;

__attribute__((visibility("default"))) int sched_yield(void)
{
	return naps_when_idle ? usleep(500) : (int)syscall(SYS_sched_yield);
}
