/*
 * CUPTI serves one client. If the program brings its own, as torch.profiler is, that one must
 * work as it does without us, so the calls with which a client begins make us leave first.
 */
#include "agent/cuda/entry.h"
#include "agent/hook/hook.h"

static void *give_way(const uintptr_t *unused)
{
	(void)unused;
	cuda_give_way();
	return NULL;
}

static const struct hook_table cupti_hooks = {
	.api = API_CUDA,
	.serves_every_copy = true,
	.has_preludes = true,
};

HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe, give_way);
HOOK_FUNCTION(&cupti_hooks, cuptiSubscribe_v2, give_way);
HOOK_FUNCTION(&cupti_hooks, cuptiActivityRegisterCallbacks, give_way);
HOOK_FUNCTION(&cupti_hooks, cuptiActivityRegisterTimestampCallback, give_way);
