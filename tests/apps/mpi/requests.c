/* On 2 ranks: each way in which a request begins and ends. The tags tell the cases apart. */
#include "tests/apps/mpi/support.h"

/* Large enough that no library completes its send at once. */
static char sent[1 << 20], received[1 << 20];

static void start_pair(int peer, int tag, MPI_Request *requests)
{
	MPI_Irecv(received, sizeof(received), MPI_CHAR, peer, tag, WORLD, &requests[0]);
	MPI_Issend(sent, sizeof(sent), MPI_CHAR, peer, tag, WORLD, &requests[1]);
}

static void persistent(int peer)
{
	MPI_Request requests[2];

	MPI_Recv_init(received, sizeof(received), MPI_CHAR, peer, 3, WORLD, &requests[0]);
	MPI_Send_init(sent, sizeof(sent), MPI_CHAR, peer, 3, WORLD, &requests[1]);
	for (int round = 0; round < 2; round++) {
		MPI_Startall(2, requests);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE); /* it is not started, so nothing ends */
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv)
{
	MPI_Request requests[2];
	MPI_File file;
	int index;

	MPI_Init(&argc, &argv);

	const int peer = 1 - rank_in(WORLD);

	start_pair(peer, 1, requests);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

	start_pair(peer, 2, requests);
	gentle_wait(&requests[0], MPI_STATUS_IGNORE);
	MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);

	persistent(peer);

	MPI_Irecv(received, 1, MPI_CHAR, peer, 4, WORLD, &requests[0]);
	MPI_Cancel(&requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

	MPI_Issend(sent, 1, MPI_CHAR, peer, 5, WORLD, &requests[1]);
	MPI_Request_free(&requests[1]);
	MPI_Recv(received, 1, MPI_CHAR, peer, 5, WORLD, MPI_STATUS_IGNORE);

	MPI_Iallreduce(sent, received, 4, MPI_INT, MPI_BXOR, WORLD, &requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

	MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
	MPI_File_iwrite_at(file, peer, sent, 1, MPI_CHAR, &requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	MPI_File_close(&file);
	return MPI_Finalize();
}
