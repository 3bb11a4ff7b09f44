/*
 * An MPI job that rank 0's input steps, a number a line. It says "ready" before each.
 *
 *	N > 0	N laps: a kernel on each rank, and a message of 8 bytes passed round the ring
 *	0	a barrier, to which the last rank is brought late by a kernel
 *	-1	ranks 1 and 2 wait for each other for ever
 */
#include "tests/apps/mpi/napping.h"
#include "tests/apps/mpi/support.h"
#include "tests/apps/opencl/support.h"

#define LAP_TAG 1
#define NEVER_TAG 2
#define END (-2)
#define LATE_MS 1000

static int rank, size;

/* Every rank has finished the last step by the time rank 0 says so. */
static long next_step(void)
{
	MPI_Request request;
	char line[32];
	long step = END;

	gentle_barrier();
	if (!rank) {
		SAY("ready");
		if (fgets(line, sizeof(line), stdin))
			step = strtol(line, NULL, 10);
	}
	MPI_Ibcast(&step, 1, MPI_LONG, 0, WORLD, &request);
	gentle_wait(&request, MPI_STATUS_IGNORE);
	return step;
}

static void lap(const struct rig *rig)
{
	double token = 0;

	launch(rig->queue, rig->tick, NULL, NULL);
	if (rank)
		MPI_Recv(&token, 1, MPI_DOUBLE, rank - 1, LAP_TAG, WORLD, MPI_STATUS_IGNORE);
	MPI_Send(&token, 1, MPI_DOUBLE, (rank + 1) % size, LAP_TAG, WORLD);
	if (!rank)
		MPI_Recv(&token, 1, MPI_DOUBLE, size - 1, LAP_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void meet_late(const struct rig *rig)
{
	if (rank == size - 1) {
		launch_nap(rig, LATE_MS, NULL);
		OK(clFinish(rig->queue));
	}
	MPI_Barrier(WORLD);
}

int main(void)
{
	naps_when_idle = true;
	MPI_Init(NULL, NULL);
	rank = rank_in(WORLD);
	size = size_of(WORLD);

	const struct rig rig = rig_open(0);

	for (long step; (step = next_step()) != END; OK(clFinish(rig.queue))) {
		for (long i = 0; i < step; i++)
			lap(&rig);
		if (step == 0)
			meet_late(&rig);
		if (step < 0 && (rank == 1 || rank == 2))
			MPI_Recv(NULL, 0, MPI_INT, 3 - rank, NEVER_TAG, WORLD, MPI_STATUS_IGNORE);
	}
	SAY("rank %d ran %u laps", rank, rig_count(&rig));
	rig_close(&rig);
	return MPI_Finalize();
}
