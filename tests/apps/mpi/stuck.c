/*
 * On three ranks. In each step rank 0 waits for the others in another way, and rank 2 keeps it
 * waiting until the test makes the step's file.
 */
#include "tests/apps/mpi/support.h"

static int words[3];

static void wait_for_both(bool polls)
{
	MPI_Request requests[2];
	int done = 0;

	MPI_Irecv(&words[1], 1, MPI_INT, 1, 0, WORLD, &requests[0]);
	MPI_Irecv(&words[2], 1, MPI_INT, 2, 0, WORLD, &requests[1]);
	if (!polls)
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	while (polls && !MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE) && !done)
		usleep(100);
}

static void lead(void)
{
	wait_for_both(false);
	wait_for_both(true);
	MPI_Recv(words, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Ssend(words, 1, MPI_INT, 2, 0, WORLD);
}

static void lag(void)
{
	const char *const steps[] = {"waitall", "testall", "any"};

	for (int i = 0; i < 3; i++) {
		await_file(steps[i]);
		MPI_Send(words, 1, MPI_INT, 0, 0, WORLD);
	}
	await_file("ssend");
	MPI_Recv(words, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
	await_file("barrier");
}

static void hold_back(const char *step)
{
	if (rank_in(WORLD) == 2)
		await_file(step);
}

/* Collectives that are not over a communicator that exists. */
static void meet_otherwise(MPI_Comm comm)
{
	MPI_Group group;
	MPI_Comm made;
	MPI_Win window;
	MPI_File file;
	void *base;

	MPI_Comm_group(comm, &group);
	hold_back("group");
	MPI_Comm_create_group(comm, group, 0, &made);
	MPI_Win_allocate(8, 1, MPI_INFO_NULL, made, &base, &window);
	MPI_File_open(made, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
	hold_back("fence");
	MPI_Win_fence(0, window);
	hold_back("ordered");
	MPI_File_write_ordered(file, words, 1, MPI_INT, MPI_STATUS_IGNORE);
	hold_back("free");
	MPI_Win_free(&window);
	MPI_File_close(&file);
}

int main(void)
{
	MPI_Comm reversed;

	MPI_Init(NULL, NULL);

	const int me = rank_in(WORLD);

	MPI_Comm_split(WORLD, 0, -me, &reversed);
	if (me == 0)
		lead();
	if (me == 2)
		lag();
	if (me == 1) {
		MPI_Send(words, 1, MPI_INT, 0, 0, WORLD);
		MPI_Send(words, 1, MPI_INT, 0, 0, WORLD);
		await_file("ssend");
	}
	MPI_Barrier(reversed);
	meet_otherwise(reversed);
	MPI_Finalize();
	return 0;
}
