// MPI from C++, on two ranks. A comment names each call that its line makes, and the function.
// clang-format off
#include <mpi.h>

#include <cstdio>

#define APART __attribute__((noinline))

namespace grid
{
template <typename Cell> struct Halo {
	Cell cells[4] = {};

	void swap(int peer)
	{
		MPI::COMM_WORLD.Sendrecv_replace(cells, sizeof(cells), MPI::BYTE, peer, 1, peer, 1); // MPI_Sendrecv_replace grid::Halo<double>::swap
	}
};

// Optimised, both calls are jumps.
APART int settle(int *value, MPI_Comm comm)
{
	if (value)
		return MPI_Bcast(value, 1, MPI_INT, 0, comm); // MPI_Bcast grid::settle
	return MPI_Barrier(comm); // MPI_Barrier grid::settle
}
} // namespace grid

int main(int argc, char **argv)
{
	MPI::Init(argc, argv); // MPI_Init main
	const int rank = MPI::COMM_WORLD.Get_rank();
	int value = rank;
	MPI_Comm reversed;
	MPI_Request request;

	MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed); // MPI_Comm_split main
	for (int step = 0; step < 3; step++) {
		grid::Halo<double>().swap(1 - rank);
		grid::settle(step + argc > 1 ? &value : nullptr, reversed);
	}
	if (rank) {
		MPI_Irecv(&value, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &request); // MPI_Irecv main
		MPI_Wait(&request, MPI_STATUS_IGNORE); // MPI_Wait main
	} else {
		getchar();
		MPI::COMM_WORLD.Send(&value, 1, MPI::INT, 1, 2); // MPI_Send main
	}
	MPI::Finalize(); // MPI_Finalize main
}
