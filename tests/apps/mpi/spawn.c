/* One rank spawns two workers. Each gets 4 bytes and, once the file `answer` is made, gives 8. */
#include "tests/apps/mpi/support.h"

#define WORKERS 2

int main(int argc, char **argv)
{
	MPI_Comm others, all;
	int words[2] = {0};

	MPI_Init(&argc, &argv);
	MPI_Comm_get_parent(&others);

	const bool is_worker = others != MPI_COMM_NULL;

	if (is_worker) {
		MPI_Recv(words, 1, MPI_INT, 0, 0, others, MPI_STATUS_IGNORE);
		await_file("answer");
		MPI_Send(words, 2, MPI_INT, 0, 0, others);
	} else {
		MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, WORKERS, MPI_INFO_NULL, 0, WORLD, &others,
			       MPI_ERRCODES_IGNORE);
		for (int i = 0; i < WORKERS; i++)
			MPI_Send(words, 1, MPI_INT, i, 0, others);
		for (int i = 0; i < WORKERS; i++)
			MPI_Recv(words, 2, MPI_INT, MPI_ANY_SOURCE, 0, others, MPI_STATUS_IGNORE);
	}
	MPI_Barrier(others);
	MPI_Intercomm_merge(others, is_worker, &all);
	MPI_Allreduce(MPI_IN_PLACE, words, 1, MPI_INT, MPI_SUM, all);
	MPI_Comm_free(&all);
	MPI_Comm_disconnect(&others);
	MPI_Finalize();
	return 0;
}
