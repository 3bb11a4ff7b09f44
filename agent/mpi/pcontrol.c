/* MPI_Pcontrol, which is alike in every ABI. Its other arguments are left for another tool. */
#include "agent/core/session/link.h"
#include "agent/hook/hook.h"

/* Only a change counts, since programs made for other tools call it for each region. */
static void *before_pcontrol(const uintptr_t *arguments)
{
	static _Atomic uint64_t latest; /* the level plus one, and above that the epoch */
	const int level = (int)arguments[0];
	struct agent_thread *thread = level == 0 || level == 1 ? agent_thread() : NULL;
	const uint64_t now = thread ? (uint64_t)thread->epoch << 2 | (uint64_t)(level + 1) : 0;

	if (thread && atomic_exchange(&latest, now) != now) {
		emit_folds(thread);
		link_set_recording(level, SCOPE_PROCESS);
	}
	return NULL;
}

HOOK_FUNCTION(&plain_preludes, MPI_Pcontrol, before_pcontrol);
HOOK_FUNCTION(&plain_preludes, PMPI_Pcontrol, before_pcontrol);
