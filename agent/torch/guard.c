/*
 * The compiler's own clean-ups would make the agent need libgcc_s. So one frame names a personality
 * routine of ours, which the program's unwinder calls on its way through.
 */
#include "agent/torch/guard.h"

#include <unwind.h>

static _Thread_local struct guard *innermost;

__attribute__((used)) static _Unwind_Reason_Code guard_personality(int version,
								   _Unwind_Action actions)
{
	struct guard *guard = innermost;

	(void)version;
	if (actions & _UA_CLEANUP_PHASE && guard) {
		innermost = guard->outer;
		guard->thrown(guard);
	}
	return _URC_CONTINUE_UNWIND;
}

/* A sanitizer would give the frame a personality of its own. */
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) void
guard_run(struct guard *guard)
{
	__asm__ volatile(".cfi_personality 0x1b, guard_personality"); /* a 32-bit offset */
	guard->outer = innermost;
	innermost = guard;
	guard->run(guard);
	innermost = guard->outer;
}
