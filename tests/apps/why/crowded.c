/*
 * crowded hog|together: ranks that do the same work. With `hog`, rank 1 gets a tenth of its core.
 * With `together`, all are bound to one.
 */
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define STEPS 10
#define WORK_NS 10000000

static _Atomic bool is_over;

static long own_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *hog(void *unused)
{
	while (!is_over)
		continue;
	return unused;
}

static void bind_to_one(bool is_last)
{
	cpu_set_t set;
	int chosen = -1;

	sched_getaffinity(0, sizeof(set), &set);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &set) && (is_last || chosen < 0))
			chosen = cpu;
	CPU_ZERO(&set);
	CPU_SET(chosen, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

int main(int argc, char **argv)
{
	const bool hogs = !strcmp(argv[1], "hog");
	pthread_t thread;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	bind_to_one(hogs && rank == 1);
	if (hogs && rank == 1) {
		pthread_create(&thread, NULL, hog, NULL);
		setpriority(PRIO_PROCESS, (id_t)gettid(), 10);
	}
	for (int step = 0; step < (hogs ? STEPS : 3 * STEPS); step++) {
		MPI_Barrier(MPI_COMM_WORLD);
		for (const long start = own_ns(); own_ns() - start < WORK_NS;)
			continue;
	}
	MPI_Barrier(MPI_COMM_WORLD);
	is_over = true;
	return MPI_Finalize();
}
