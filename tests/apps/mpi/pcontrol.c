/*
 * For two ranks, of which rank 0 runs far ahead. Each round's messages have its number as their
 * tag, and only the odd rounds are to be recorded. One more round waits for the test.
 */
#include "tests/apps/mpi/support.h"

#define ROUNDS 5
#define MESSAGES 3

static void pass(int rank, int tag)
{
	for (int i = 0, value = 0; i < MESSAGES; i++) {
		if (rank == 0)
			MPI_Send(&value, 1, MPI_INT, 1, tag, WORLD);
		else
			MPI_Recv(&value, 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
	}
}

int main(void)
{
	MPI_Init(NULL, NULL);

	const int rank = rank_in(WORLD);

	if (rank == 1)
		await_file("ahead");
	for (int round = 0; round < ROUNDS; round++) {
		MPI_Pcontrol(round % 2);
		MPI_Pcontrol(-1, "a level of another tool's");
		pass(rank, round);
	}
	if (rank == 0)
		CHECK(!mkdir("ahead", 0700));
	gentle_barrier();
	if (rank == 0)
		SAY("paused");
	await_file("again");
	pass(rank, ROUNDS);
	MPI_Finalize();
	return 0;
}
