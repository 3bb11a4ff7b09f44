/*
 * When a rank dies, the launcher of MPICH and Intel MPI sends SIGKILL to the rest at once. If that
 * rank died of SIGKILL too, as when memory runs out, nothing would show which was first. So the
 * launcher is made to wait a moment before its first kill, as Open MPI's does by itself.
 */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "agent/core/runtime.h"
#include "agent/hook/hook.h"
#include "lib/abi/launchers.h"

#define MARGIN_NS (200 * NS_PER_MS)

static const struct hook_table kill_hooks = {.serves_every_copy = true, .has_preludes = true};

static void *before_kill(const uintptr_t *arguments)
{
	static atomic_flag has_waited = ATOMIC_FLAG_INIT;
	struct timespec left = timespec_of(KILLED_TOGETHER_NS + MARGIN_NS);

	if ((int)arguments[1] != SIGKILL ||
	    strcmp(program_invocation_short_name, "hydra_pmi_proxy") != 0 || !agent_enabled() ||
	    atomic_flag_test_and_set(&has_waited))
		return NULL;
	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
	return NULL;
}

HOOK_FUNCTION(&kill_hooks, kill, before_kill);
HOOK_FUNCTION(&kill_hooks, killpg, before_kill);
