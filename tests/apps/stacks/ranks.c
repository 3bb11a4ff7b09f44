/* Rank 1 waits for a file named `go`, while the others spin in a barrier. */
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline, used))

FRAME void await_input(const char *path)
{
	while (access(path, F_OK))
		usleep(50000);
}

FRAME void exchange(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(&argc, &argv);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 1) {
		puts("ready");
		fflush(stdout);
		await_input("go");
	}
	exchange();
	MPI_Finalize();
	return 0;
}
