/*
 * On one rank. Each way to complete a receive meets one that is too small, beside one that fits,
 * and prints what the program is told: the agent must change none of it.
 * With an argument it makes that one mistake, under the handler that ends the job.
 */
#include "tests/apps/mpi/support.h"

#ifdef MPI_ABI
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Group_f2c MPI_Group_fromint
#endif

enum way {
	WAIT,
	WAITALL,
	WAITANY,
	WAITSOME,
	TESTALL,
	WAYS
};

static int handled;

static void count_error(MPI_Comm *comm, int *code, ...)
{
	(void)comm, (void)code;
	handled++;
}

static int complete(enum way way, MPI_Request requests[2], MPI_Status *statuses)
{
	MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses;
	int count, indices[2];

	switch (way) {
	case WAIT:
		return MPI_Wait(&requests[0], status);
	case WAITALL:
		return MPI_Waitall(2, requests, statuses);
	case WAITANY:
		return MPI_Waitany(2, requests, indices, status);
	case WAITSOME:
		return MPI_Waitsome(2, requests, &count, indices, statuses);
	default:
		return MPI_Testall(2, requests, &count, statuses);
	}
}

static void overflow(enum way way, MPI_Status *statuses)
{
	int out[4] = {0}, in[2][4], class;
	MPI_Request requests[2], sends[2];

	MPI_Isend(out, 4, MPI_INT, 0, 0, WORLD, &sends[0]);
	MPI_Isend(out, 4, MPI_INT, 0, 1, WORLD, &sends[1]);
	MPI_Irecv(in[0], 1, MPI_INT, 0, 0, WORLD, &requests[0]);
	MPI_Irecv(in[1], 4, MPI_INT, 0, 1, WORLD, &requests[1]);
	handled = 0;
	MPI_Error_class(complete(way, requests, statuses), &class);
	SAY("way %d: class %d, %d handled, null %d %d", way, class, handled,
	    requests[0] == MPI_REQUEST_NULL, requests[1] == MPI_REQUEST_NULL);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
	MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
}

static void overflow_among_three(bool polls)
{
	int out[4] = {0}, in[3][4], done = 0;
	MPI_Request requests[3], send;

	for (int i = 0; i < 3; i++)
		MPI_Irecv(in[i], i ? 4 : 1, MPI_INT, 0, i, WORLD, &requests[i]);
	for (int i = 0; i < 3; i++) {
		MPI_Isend(out, 4, MPI_INT, 0, i, WORLD, &send);
		for (int poll = 0; polls && poll < 4; poll++)
			MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
	}
	MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

static void make_mistake(const char *mistake)
{
	const int no_handle = 12345;
	MPI_Comm made;

	if (!strcmp(mistake, "comm"))
		MPI_Barrier(MPI_Comm_f2c(no_handle));
	else if (!strcmp(mistake, "group"))
		MPI_Comm_create_group(WORLD, MPI_Group_f2c(no_handle), 0, &made);
	else
		overflow_among_three(!strcmp(mistake, "testall"));
}

int main(int argc, char **argv)
{
	MPI_Errhandler handler;
	MPI_Status statuses[2];

	MPI_Init(NULL, NULL);
	if (argc > 1)
		make_mistake(argv[1]);
	MPI_Comm_create_errhandler(count_error, &handler);
	MPI_Comm_set_errhandler(WORLD, handler);
	for (enum way way = 0; way < WAYS; way++) {
		overflow(way, statuses);
		overflow(way, MPI_STATUSES_IGNORE);
	}
	MPI_Finalize();
	return 0;
}
