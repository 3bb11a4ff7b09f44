/*
 * For two ranks; basic.F90 and basic.py make the same calls. With the argument "unseen" it starts
 * MPI behind the agent's back, as a process that is attached later has.
 */
#include "tests/apps/mpi/support.h"

#define ROUNDS 5

typedef __typeof__(PMPI_Init) init_function;

/* The loader runs this as it relocates, which is before the agent has bound its hooks. */
static __attribute__((used, no_sanitize("address", "undefined"))) init_function *find_init(void)
{
	return PMPI_Init;
}

static init_function init_unseen __attribute__((ifunc("find_init")));

int main(int argc, char **argv)
{
	int out[3] = {1, 2, 3}, in[8], sum;
	MPI_Request requests[2];
	MPI_Comm reversed;

	if (argc > 1 && !strcmp(argv[1], "unseen"))
		init_unseen(NULL, NULL);
	else
		MPI_Init(&argc, &argv);

	const int rank = rank_in(WORLD);

	for (int i = 0; i < ROUNDS; i++) {
		if (rank == 0)
			MPI_Send(out, 3, MPI_INT, 1, 7, WORLD);
		else
			MPI_Recv(in, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
				 MPI_STATUS_IGNORE);
	}
	MPI_Comm_split(WORLD, 0, -rank, &reversed);
	MPI_Irecv(in, 8, MPI_INT, MPI_ANY_SOURCE, 8, reversed, &requests[0]);
	MPI_Isend(out, 2, MPI_INT, rank, 8, reversed, &requests[1]);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	sum = in[1];
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
	CHECK(sum == 4);
	MPI_Comm_free(&reversed);
	MPI_Finalize();
	return 0;
}
