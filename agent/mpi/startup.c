/* Notes, before main runs, whether the program is linked to MPI. */
#include <dlfcn.h>
#include <errno.h>

#include "agent/faults/faults.h"
#include "agent/hook/symbols.h"

static __attribute__((constructor)) void look_for_mpi(void)
{
	const int saved = errno;

	if (agent_find_next("MPI_Init"))
		faults_expect_mpi();
	dlerror(); /* our failed look-up is not the program's */
	errno = saved;
}
