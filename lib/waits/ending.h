/* How a process ended, as far as its agent or the kernel has told. A zeroed one knows nothing. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct ending {
	bool has_status;
	uint8_t status;
	uint8_t signal;	       /* that ended it, or 0 */
	bool is_by_exec;       /* it goes on as another program */
	bool was_aborting;     /* its MPI library was ending the job, for an error or on request */
	bool had_lost_parent;  /* when it exited: its launcher had gone */
	bool is_by_oom_killer; /* the kernel has killed for lack of memory just then */
};

static inline bool is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}
