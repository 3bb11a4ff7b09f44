/* A kernel that works for a fifth of a second of a processor's time, and one that does nothing. */
#include <time.h>

#include "tests/apps/opencl/support.h"

static void CL_CALLBACK work(void *unused)
{
	struct timespec start, now;

	(void)unused;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 200000000);
}

int main(void)
{
	const struct rig rig = rig_open(0);

	launch(rig.queue, rig.tick, NULL, NULL);
	OK(clFinish(rig.queue));
	OK(clEnqueueNativeKernel(rig.queue, work, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
	OK(clFinish(rig.queue));
	work(NULL);
	rig_close(&rig);
	return 0;
}
