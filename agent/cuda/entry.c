/* The ways into the backend. */
#include <errno.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/cuda/backend.h"
#include "agent/cuda/cuda.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/cuda/cupti/subscription.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/loaded.h"

_Thread_local bool cuda_calls_are_ours;
static _Atomic bool was_injected;

static bool start(void)
{
	const int saved = errno;

	agent_thread();
	agent_saw_api(API_CUDA);

	const bool is_traced = cuda_start();

	errno = saved;
	return is_traced;
}

int InitializeInjection(void)
{
	was_injected = true;
	if (agent_enabled())
		start();
	return 1;
}

enum cuda_attach cuda_attach_late(void)
{
	char path[PATH_MAX];

	if (!cuda_find_loaded("*/libcuda.so*", path))
		return CUDA_ABSENT;
	if (!was_injected)
		agent_log("cuda: NVTX and NCCL cannot be attached to; they need `gputrace launch`");
	return start() ? CUDA_TRACED : CUDA_UNTRACED;
}

bool cuda_serves_guest(void)
{
	return subscription_has(SUBSCRIBER_GUEST) || cuda_guest.request_buffer;
}
