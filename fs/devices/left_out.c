/* For a build without CUPTI's headers. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/devices/modes.h"
#include "lib/counters/gpu.h"

#define REASON "this gputrace was built without the CUPTI of CUDA 12.6 or later"

int serve_count(void)
{
	static const struct gpu_samples refusal = {GPU_FAILED, .text = REASON};
	struct gpu_order order;

	recv(STDIN_FILENO, &order, sizeof(order), 0);
	return send(STDIN_FILENO, &refusal, sizeof(refusal), MSG_NOSIGNAL) < 0;
}

int find_gpu_counters(bool *is_offered, struct failure *why)
{
	(void)is_offered;
	return FAIL(why, EINVAL, REASON);
}
