/* Stands in for the backend, so that a CUDA job's empty tables come with a reason. */
#include "agent/core/base/names.h"
#include "agent/core/unseen.h"
#include "agent/cuda/backend.h"
#include "agent/cuda/follow.h"

bool cuda_start(void)
{
	agent_unseen(API_CUDA, "gputrace was built without CUPTI's headers; "
			       "build it again with CUDA_HOME set");
	return false;
}

uint32_t cuda_take_launch(void)
{
	return 0;
}

struct cuda_times cuda_kernel_times(uint32_t corr)
{
	(void)corr;
	return (struct cuda_times){0};
}

uint32_t cuda_stuck_kernel(void)
{
	return NAME_NONE;
}

void cuda_collect(void)
{
}
