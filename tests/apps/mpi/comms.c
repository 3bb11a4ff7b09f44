/*
 * On 6 ranks: communicators of several shapes. It makes and names some, says "made", and waits for
 * the file `go`. Then it uses them, makes more, and goes on until the file `end` exists.
 */
#include "tests/apps/mpi/support.h"

static void keep_first(void *in, void *inout, int *count, MPI_Datatype *type)
{
	(void)type;
	memcpy(inout, in, (size_t)*count * sizeof(int));
}

/* Each member sends to the next, which takes it from any. */
static void pass_on(MPI_Comm comm, int tag)
{
	int value = 0;

	MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank_in(comm) + 1) % size_of(comm), tag,
			     MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE);
}

static void reduce(MPI_Comm comm)
{
	int values[2] = {0}, results[2];
	MPI_Op own;

	MPI_Op_create(keep_first, false, &own);
	MPI_Reduce(values, results, 1, MPI_INT, MPI_SUM, 1, comm);
	MPI_Allreduce(values, results, 1, MPI_2INT, MPI_MINLOC, comm);
	MPI_Scan(values, results, 1, MPI_INT, own, comm);
	MPI_Bcast(values, 1, MPI_INT, 0, comm);
	MPI_Op_free(&own);
}

int main(int argc, char **argv)
{
	MPI_Comm parity, backwards, bridge, brief;

	MPI_Init(&argc, &argv);

	const int rank = rank_in(WORLD);

	MPI_Comm_split(WORLD, rank % 2, rank, &parity);
	MPI_Comm_split(WORLD, 0, -rank, &backwards);
	MPI_Comm_set_name(parity, rank % 2 ? "odd" : "even");
	gentle_barrier();
	if (!rank)
		SAY("made");
	await_file("go");

	pass_on(parity, 1);
	pass_on(WORLD, 2);
	reduce(backwards);
	MPI_Comm_set_name(backwards, "backwards");
	MPI_Intercomm_create(parity, 0, WORLD, 1 - rank % 2, 3, &bridge);
	MPI_Comm_set_name(bridge, "bridge");
	MPI_Comm_dup(parity, &brief);
	MPI_Comm_set_name(brief, "brief");
	MPI_Comm_free(&brief);

	for (int goes_on = true; goes_on; usleep(1000)) {
		goes_on = access("end", F_OK) != 0;
		MPI_Bcast(&goes_on, 1, MPI_INT, 0, backwards);
	}
	return MPI_Finalize();
}
