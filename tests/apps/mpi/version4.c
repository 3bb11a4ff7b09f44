/* What MPI 4 added, on two ranks. Each message has as many ints as its tag. */
#include "tests/apps/mpi/support.h"

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

int main(void)
{
	int out[8] = {0}, in[8];
	MPI_Request requests[2];

	MPI_Init(NULL, NULL);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
	const int other = 1 - rank_in(WORLD);

	MPI_Isendrecv(out, 2, MPI_INT, other, 2, in, 2, MPI_INT, other, 2, WORLD, &requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

	MPI_Precv_init(in, 2, 3, MPI_INT, other, 6, WORLD, MPI_INFO_NULL, &requests[0]);
	MPI_Psend_init(out, 2, 3, MPI_INT, other, 6, WORLD, MPI_INFO_NULL, &requests[1]);
	MPI_Startall(2, requests);
	MPI_Pready_range(0, 1, requests[1]);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
#endif
#if MPI_VERSION >= 4
	const MPI_Count counts[] = {3, 3};
	const MPI_Aint places[] = {0, 3};

	MPI_Irecv_c(in, 8, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
	MPI_Send_c(out, 1, MPI_INT, other, 1, WORLD);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

	MPI_Alltoallv_c(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD);
#endif
	MPI_Allreduce_init(out, in, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
	MPI_Start(&requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	MPI_Request_free(&requests[0]);
	MPI_Finalize();
	return 0;
}
