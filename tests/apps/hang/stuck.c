/*
 * An MPI job that goes wrong in the way its argument names. It says "ready", begins once the file
 * `go` exists, and where it can end, does so once `end` exists.
 */
#include <gputrace.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/apps/mpi/napping.h"
#include "tests/apps/mpi/support.h"
#include "tests/apps/opencl/support.h"

#define TAG 7
#define AN_HOUR_MS 3600000
#define STEPS 10
#define STEP_MS 100

static int rank;
static struct rig rig;

static void receive_from(int peer)
{
	MPI_Recv(NULL, 0, MPI_INT, peer, TAG, WORLD, MPI_STATUS_IGNORE);
}

static int largest(int value)
{
	MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, WORLD);
	return value;
}

/* Rank 2 waits too, but is no part of the cycle. */
static void cycle(void)
{
	receive_from(rank ? 0 : 1);
}

static void skip(void)
{
	if (rank != 2)
		largest(0);
}

static void different(void)
{
	if (rank == 1)
		MPI_Barrier(WORLD);
	else
		largest(0);
}

static void waitall(void)
{
	MPI_Request requests[3];

	if (rank == 0) {
		for (int i = 0; i < 3; i++)
			MPI_Irecv(NULL, 0, MPI_INT, i + 1, TAG, WORLD, &requests[i]);
		MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
	} else if (rank != 2) {
		MPI_Send(NULL, 0, MPI_INT, 0, TAG, WORLD);
	}
	await_file("end");
}

/* The kernel to name is neither the first nor the last that clFinish waits for. */
static void kernel(void)
{
	if (rank == 1) {
		launch_times(rig.queue, rig.tick, 500);
		launch_nap(&rig, AN_HOUR_MS, NULL);
		launch_times(rig.queue, rig.tock, 3);
		OK(clFinish(rig.queue));
	}
	largest(0);
}

static void dead(void)
{
	if (rank == 1)
		raise(SIGKILL);
	receive_from(1);
}

static void stopped(void)
{
	if (rank == 1)
		raise(SIGSTOP);
	receive_from(MPI_ANY_SOURCE);
}

/* Small sends complete at once, so each rank gets one step further than the one before it. */
static void shift(void)
{
	int value = 0;

	if (rank == 1)
		await_file("end");
	for (int step = 0; step < STEPS; step++)
		MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % 4, TAG, (rank + 3) % 4, TAG,
				     WORLD, MPI_STATUS_IGNORE);
}

static void slow(void)
{
	if (rank == 2) {
		gputrace_range_push("load input");
		await_file("end");
		gputrace_range_pop();
	}
	largest(0);
}

/* Rank 1 is nearly always in a call, but each one completes. */
static void busy(void)
{
	do
		usleep(rank ? 0 : 20000);
	while (!largest(!access("end", F_OK)));
}

static void straggler(void)
{
	for (int step = 0; step < STEPS; step++) {
		launch_nap(&rig, rank == 5 ? STEP_MS * 6 / 5 : STEP_MS, NULL);
		launch(rig.queue, rig.tick, NULL, NULL);
		OK(clFinish(rig.queue));
		largest(0);
	}
}

static void *listen_for_requests(void *unused)
{
	receive_from(MPI_ANY_SOURCE);
	return unused;
}

static void listeners(void)
{
	pthread_t listener;

	REQUIRE(!pthread_create(&listener, NULL, listen_for_requests, NULL));
	if (rank == 2)
		await_file("end");
	largest(0);
}

static void wrong_tag(void)
{
	if (rank == 0)
		MPI_Send(NULL, 0, MPI_INT, 1, TAG, WORLD); /* sent */
	if (rank == 1)
		MPI_Recv(NULL, 0, MPI_INT, 0, TAG + 1, WORLD, MPI_STATUS_IGNORE); /* tag */
	largest(0);
}

static __attribute__((noinline)) void lock_twice(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);
	pthread_mutex_lock(&mutex); /* lock */
	pthread_mutex_unlock(&mutex);
}

static void lock(void)
{
	if (rank == 1)
		lock_twice();
	largest(0);
}

/* Rank 1 fails as the variable HOW says. */
static void fails(void)
{
	const char *how = getenv("HOW");

	REQUIRE(how);
	MPI_Barrier(WORLD); /* last call */
	if (rank == 1 && !strcmp(how, "abort"))
		MPI_Abort(WORLD, 5); /* abort */
	if (rank == 1 && !strncmp(how, "exit ", strlen("exit ")))
		exit((int)strtol(how + strlen("exit "), NULL, 10));
	if (rank == 1)
		raise((int)strtol(how, NULL, 10));
	largest(0);
}

/* Rank 2 never gets as far as MPI_Init: see main. */
static void absent(void)
{
}

static const struct scene {
	const char *name;
	void (*run)(void);
} scenes[] = {
	{"cycle", cycle},   {"skip", skip},	{"different", different}, {"waitall", waitall},
	{"kernel", kernel}, {"dead", dead},	{"stopped", stopped},	  {"slow", slow},
	{"shift", shift},   {"busy", busy},	{"straggler", straggler}, {"listeners", listeners},
	{"absent", absent}, {"tag", wrong_tag}, {"lock", lock},		  {"fails", fails},
};

static const struct scene *scene_named(const char *name)
{
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
		if (!strcmp(name, scenes[i].name))
			return &scenes[i];
	return NULL;
}

static void compile_kernels(void)
{
	rig = rig_open(0);
	launch_nap(&rig, 0, NULL);
	launch(rig.queue, rig.tick, NULL, NULL);
	OK(clFinish(rig.queue));
}

int main(int argc, char **argv)
{
	const struct scene *scene = argc == 2 ? scene_named(argv[1]) : NULL;
	const char *launched_as = getenv("OMPI_COMM_WORLD_RANK");

	REQUIRE(scene);
	if (scene->run == absent && launched_as && !strcmp(launched_as, "2")) {
		SAY("ready");
		await_file("end");
	}
	naps_when_idle = true;
	MPI_Init_thread(&argc, &argv,
			scene->run == listeners ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
			&(int){0});
	rank = rank_in(WORLD);
	if (scene->run == straggler || (scene->run == kernel && rank == 1))
		compile_kernels();
	MPI_Barrier(WORLD);
	if (rank == 0)
		SAY("ready");
	await_file("go");
	/* A stuck rank spins, and must not starve the other tests. */
	if (scene->run != busy && scene->run != straggler)
		setpriority(PRIO_PROCESS, 0, 19);
	scene->run();
	MPI_Finalize();
	return EXIT_SUCCESS;
}
