/*
 * plant [napping] 'PATTERN DEVICE CAUSE CULPRIT STEPS WORK_US EXTRA_US BYTES'...
 *
 * Runs each job in turn, between marks `begin` and `end`, and prints `loop_ns N`. A step is work
 * and then the PATTERN's communication; DEVICE is none, sync or async. Work is sleep, also in
 * kernels, so that more ranks than cores can run it. The same job with CAUSE none is the mended
 * one.
 */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <gputrace.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "tests/apps/mpi/napping.h"

#define WORLD MPI_COMM_WORLD
#define MOST_BYTES (32 << 20)
#define MOST_RANKS 64
#define NEIGHBOURS 4
#define TASKS_PER_WORKER 2

struct job {
	char pattern[32], device[32], cause[32];
	int culprit, steps, work_us, extra_us, bytes;
};

static struct job job;
static int rank, size, step;
static char *out, *in;
static cl_command_queue queues[2];
static MPI_Comm row, column;
static int neighbours[NEIGHBOURS];

#define IS(what, name) (!strcmp(job.what, name))
#define SLEEPS(name)                                                                    \
	__attribute__((noinline)) static void name(long us)                             \
	{                                                                               \
		nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL); \
		__asm__ volatile("" ::"r"(#name)); /* keeps it apart from its twins */  \
	}
SLEEPS(advance)
SLEEPS(refine_mesh)
SLEEPS(write_snapshot)

static void CL_CALLBACK kernel(void *us)
{
	if (*(long *)us)
		advance(*(long *)us);
}

#define LAUNCH(queue, us)                                                                          \
	(clEnqueueNativeKernel(queues[queue], kernel, &(long){us}, sizeof(long), 0, NULL, NULL, 0, \
			       NULL, NULL),                                                        \
	 clFlush(queues[queue]))

static void open_device(void)
{
	cl_platform_id platform;
	cl_device_id device;

	if (queues[0])
		return;
	if (clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
		MPI_Abort(WORLD, 1);

	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);

	for (int i = 0; i < 2; i++) {
		queues[i] = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
		LAUNCH(i, 0);
		clFinish(queues[i]);
	}
}

static unsigned scrambled(int a, int b)
{
	unsigned mixed = ((unsigned)a * 2654435761U + (unsigned)b) * 2246822519U;

	mixed = (mixed ^ mixed >> 15) * 3266489917U;
	return mixed ^ mixed >> 16;
}

static bool has_master(void)
{
	return IS(pattern, "master") || IS(pattern, "pool");
}

/* The rank that is `places` after the culprit, among those that work. */
static bool follows_culprit(int places)
{
	const int first = has_master();

	return rank == first + (job.culprit - first + places) % (size - first);
}

static void lose_time(void)
{
	const bool is_guilty = rank == job.culprit;

	if (is_guilty && (IS(cause, "compute") || IS(cause, "decoy") || IS(cause, "two")))
		refine_mesh(job.extra_us);
	if (IS(cause, "two") && follows_culprit(1))
		refine_mesh(job.extra_us / 2);
	if (IS(cause, "pair") && (is_guilty || follows_culprit(2)))
		refine_mesh(job.extra_us);
	if (IS(cause, "late") && is_guilty && step >= job.steps / 2)
		refine_mesh(2L * job.extra_us);
	if (IS(cause, "pause") && is_guilty && step % 5 == 3)
		write_snapshot(5L * job.extra_us);
	if (IS(cause, "rotating") && follows_culprit(step))
		refine_mesh(job.extra_us);
}

/* What every working rank does in a step, which varies by 1% either way. */
static void work(void)
{
	const long us =
		job.work_us + job.work_us * ((long)(scrambled(rank, step) % 201) - 100) / 10000;
	const long kernel_us =
		us / 2 + (IS(cause, "kernel") && rank == job.culprit ? job.extra_us : 0);

	if (IS(cause, "launches")) {
		for (int i = 0; i < job.extra_us / 100; i++) {
			LAUNCH(0, 0);
			advance(50);
		}
		clFinish(queues[0]);
	}
	if (IS(device, "sync")) {
		LAUNCH(0, kernel_us);
		clFinish(queues[0]);
	} else if (IS(device, "async")) {
		LAUNCH(0, kernel_us + us / 4);
	}
	if (IS(cause, "decoy") && follows_culprit(1))
		LAUNCH(1, us / 3);
	advance(IS(device, "sync") ? us / 2 : us);
	lose_time();
	if (IS(device, "async"))
		clFinish(queues[0]);
	if (IS(cause, "decoy"))
		clFinish(queues[1]);
}

static int bytes(void)
{
	return IS(cause, "transfer") ? MOST_BYTES / 2 / size : job.bytes;
}

static void reduce_all(MPI_Comm comm)
{
	MPI_Allreduce(out, in, bytes(), MPI_SIGNED_CHAR, MPI_MAX, comm);
}

static int ring_rank(int places)
{
	return (rank + size + places) % size;
}

static void allreduce(void)
{
	work();
	reduce_all(WORLD);
}

static void overlapped(void)
{
	MPI_Request request;

	MPI_Iallreduce(out, in, bytes(), MPI_SIGNED_CHAR, MPI_MAX, WORLD, &request);
	work();
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void alltoall(void)
{
	work();
	MPI_Alltoall(out, bytes(), MPI_CHAR, in, bytes(), MPI_CHAR, WORLD);
}

static void chain(void)
{
	work();
	if (rank > 0)
		MPI_Recv(in, bytes(), MPI_CHAR, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
	if (rank < size - 1)
		MPI_Send(out, bytes(), MPI_CHAR, rank + 1, 0, WORLD);
	MPI_Barrier(WORLD);
}

static void pipeline(void)
{
	if (rank > 0)
		MPI_Recv(in, bytes(), MPI_CHAR, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
	work();
	if (rank < size - 1)
		MPI_Ssend(out, bytes(), MPI_CHAR, rank + 1, 0, WORLD);
}

static void ring(void)
{
	work();
	MPI_Sendrecv(out, bytes(), MPI_CHAR, ring_rank(1), 0, in, bytes(), MPI_CHAR, ring_rank(-1),
		     0, WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(out, bytes(), MPI_CHAR, ring_rank(-1), 1, in, bytes(), MPI_CHAR, ring_rank(1),
		     1, WORLD, MPI_STATUS_IGNORE);
}

static void even_odd(void)
{
	work();
	if (rank % 2) {
		MPI_Recv(in, bytes(), MPI_CHAR, ring_rank(-1), 0, WORLD, MPI_STATUS_IGNORE);
		MPI_Ssend(out, bytes(), MPI_CHAR, ring_rank(1), 0, WORLD);
	} else {
		MPI_Ssend(out, bytes(), MPI_CHAR, ring_rank(1), 0, WORLD);
		MPI_Recv(in, bytes(), MPI_CHAR, ring_rank(-1), 0, WORLD, MPI_STATUS_IGNORE);
	}
}

static void begin_halo(MPI_Request *requests, bool is_persistent)
{
	for (int i = 0; i < NEIGHBOURS; i++) {
		(is_persistent ? MPI_Recv_init : MPI_Irecv)(in + (size_t)i * (size_t)bytes(),
							    bytes(), MPI_CHAR, neighbours[i], i ^ 1,
							    WORLD, &requests[i]);
		(is_persistent ? MPI_Send_init : MPI_Isend)(out, bytes(), MPI_CHAR, neighbours[i],
							    i, WORLD, &requests[NEIGHBOURS + i]);
	}
}

static void halo(void)
{
	MPI_Request requests[2 * NEIGHBOURS];

	work();
	begin_halo(requests, false);
	MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
}

static void polling(void)
{
	MPI_Request requests[2 * NEIGHBOURS];

	work();
	begin_halo(requests, false);
	for (int is_done = 0; !is_done;)
		MPI_Testall(2 * NEIGHBOURS, requests, &is_done, MPI_STATUSES_IGNORE);
}

static void persistent(void)
{
	static MPI_Request requests[2 * NEIGHBOURS];

	if (!step)
		begin_halo(requests, true);
	work();
	MPI_Startall(2 * NEIGHBOURS, requests);
	MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
	for (int i = 0; step == job.steps - 1 && i < 2 * NEIGHBOURS; i++)
		MPI_Request_free(&requests[i]);
}

static void probing(void)
{
	MPI_Request request;

	work();
	MPI_Issend(out, bytes(), MPI_CHAR, ring_rank(1), 0, WORLD, &request);
	MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Recv(in, bytes(), MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void subcomms(void)
{
	work();
	reduce_all(row);
	reduce_all(column);
}

static void rooted(void)
{
	MPI_Bcast(in, bytes(), MPI_CHAR, size / 2, WORLD);
	work();
	MPI_Reduce(out, in, bytes(), MPI_SIGNED_CHAR, MPI_MAX, size / 2, WORLD);
}

static void scatter(void)
{
	MPI_Scatter(out, bytes(), MPI_CHAR, in, bytes(), MPI_CHAR, 0, WORLD);
	work();
	MPI_Gather(out, bytes(), MPI_CHAR, in, bytes(), MPI_CHAR, 0, WORLD);
}

static void master(void)
{
	if (rank) {
		MPI_Recv(in, bytes(), MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
		work();
		MPI_Send(out, bytes(), MPI_CHAR, 0, 0, WORLD);
		return;
	}
	if (IS(cause, "compute") && !job.culprit)
		refine_mesh(job.extra_us);
	for (int worker = 1; worker < size; worker++)
		MPI_Send(out, bytes(), MPI_CHAR, worker, 0, WORLD);
	for (int worker = 1; worker < size; worker++)
		MPI_Recv(in, bytes(), MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

/* All steps at once: a worker gets its next task, or with tag 1 none, as soon as it asks. */
static void pool(void)
{
	MPI_Status status;

	for (int left = TASKS_PER_WORKER * job.steps * (size - 1); !rank && left > 1 - size;
	     left--) {
		MPI_Recv(in, 1, MPI_CHAR, MPI_ANY_SOURCE, 2, WORLD, &status);
		MPI_Send(out, 1, MPI_CHAR, status.MPI_SOURCE, left <= 0, WORLD);
	}
	for (; rank; step++) {
		MPI_Send(out, 1, MPI_CHAR, 0, 2, WORLD);
		MPI_Recv(in, 1, MPI_CHAR, 0, MPI_ANY_TAG, WORLD, &status);
		if (status.MPI_TAG)
			break;
		work();
	}
	step = job.steps;
}

static void (*find_pattern(void))(void)
{
#define TRY(name)               \
	if (IS(pattern, #name)) \
	return name
	TRY(allreduce);
	TRY(overlapped);
	TRY(alltoall);
	TRY(chain);
	TRY(pipeline);
	TRY(ring);
	TRY(even_odd);
	TRY(halo);
	TRY(polling);
	TRY(persistent);
	TRY(probing);
	TRY(subcomms);
	TRY(rooted);
	TRY(scatter);
	TRY(master);
	TRY(pool);
	return NULL;
}

static void make_grid(void)
{
	int sides[2] = {0}, place[2];
	MPI_Comm grid;

	MPI_Dims_create(size, 2, sides);
	MPI_Cart_create(WORLD, 2, sides, (int[2]){0}, 0, &grid);
	MPI_Cart_coords(grid, rank, 2, place);
	MPI_Cart_shift(grid, 0, 1, &neighbours[0], &neighbours[1]);
	MPI_Cart_shift(grid, 1, 1, &neighbours[2], &neighbours[3]);
	MPI_Comm_split(WORLD, place[0], rank, &row);
	MPI_Comm_split(WORLD, place[1], rank, &column);
}

static void run(const char *words)
{
	/* NOLINTNEXTLINE(cert-err34-c) */
	if (sscanf(words, "%31s %31s %31s %d %d %d %d %d", job.pattern, job.device, job.cause,
		   &job.culprit, &job.steps, &job.work_us, &job.extra_us, &job.bytes) != 8 ||
	    !find_pattern() || job.bytes > MOST_BYTES / MOST_RANKS)
		MPI_Abort(WORLD, 2);
	if (!IS(device, "none"))
		open_device();
	MPI_Barrier(WORLD);

	void (*const take_step)(void) = find_pattern();
	const double start = MPI_Wtime();

	if (!rank)
		gputrace_mark("begin");
	for (step = 0; step < job.steps; step++)
		take_step();
	MPI_Barrier(WORLD);
	if (rank)
		return;
	gputrace_mark("end");
	printf("loop_ns %.0f\n", (MPI_Wtime() - start) * 1e9);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	naps_when_idle = argc > 1 && !strcmp(argv[1], "napping");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	prctl(PR_SET_TIMERSLACK, 1);
	out = calloc(MOST_BYTES, 1);
	in = calloc(MOST_BYTES, 1);
	make_grid();
	for (int i = 1 + naps_when_idle; i < argc; i++)
		run(argv[i]);
	MPI_Finalize();
	return 0;
}
