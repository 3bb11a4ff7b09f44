/* Stands in for the backend, so that a CUDA job's empty tables come with a reason. */
#include "agent/core/base/names.h"
#include "agent/cuda/entry.h"
#include "agent/cuda/follow.h"

bool cuda_start(void)
{
	agent_log("cuda: not traced, as gputrace was built without CUPTI's headers; "
		  "build it again with CUDA_HOME set");
	return false;
}

void cuda_follow_nccl(void)
{
}

struct cuda_launch cuda_take_launch(void)
{
	return (struct cuda_launch){.kind = CUDA_LAUNCH_UNKNOWN};
}

struct cuda_times cuda_kernel_times(uint32_t corr)
{
	(void)corr;
	return (struct cuda_times){0};
}

uint64_t cuda_fence_place(const struct cuda_launch *launch)
{
	(void)launch;
	return 0;
}

bool cuda_fence_passed(uint64_t fence)
{
	return !fence;
}

void cuda_collect(void)
{
}
