/*
 * On four ranks. Each argument names a scenario. The line that an alert must name ends in a comment
 * with the alert's kind and its ranks.
 */
#include "tests/apps/mpi/support.h"

#define RANKS 4

static int rank, next, previous, given[2 * RANKS], got[2 * RANKS];

static void make_survivable_mistakes(void)
{
	MPI_Comm copy;
	MPI_Request request;
	MPI_Op op = rank == 1 ? MPI_MAX : MPI_SUM;
	MPI_Datatype type = rank == 2 ? MPI_FLOAT : MPI_INT;

	MPI_Allreduce(given, got, 1, MPI_INT, op, WORLD); /* mismatch 1 */
	MPI_Bcast(given, 1, type, 0, WORLD);		  /* mismatch 2 */
	for (int i = 0; i < 3; i++) {
		MPI_Send(given, 1, MPI_INT, next, 0, WORLD); /* unsafe 0,1,2,3 */
		MPI_Recv(got, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
	}
	MPI_Comm_dup(WORLD, &copy);
	if (rank == 0) {
		MPI_Send(given, 1, MPI_INT, 3, 1, WORLD);	     /* unreceived 0 */
		MPI_Isend(given, 1, MPI_INT, 2, 2, WORLD, &request); /* leak 0 */
		MPI_Bcast(given, 1, MPI_INT, 0, copy);		     /* mismatch 0 */
	}
	if (rank == 1)
		MPI_Irecv(given, 1, MPI_INT, 0, 3, WORLD, &request); /* leak 1 */
	if (rank == 2)
		MPI_Recv(got, 1, MPI_FLOAT, 0, 2, WORLD, MPI_STATUS_IGNORE); /* mismatch 0,2 */
}

static void hang_on_the_root(void)
{
	MPI_Bcast(given, 1, MPI_INT, rank == 0 ? 1 : 0, WORLD); /* mismatch 0 */
	gentle_barrier();
}

static void have_an_error_returned(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (int i = 0; i < 3 && rank == 3; i++)
		CHECK(MPI_Send(given, 1, MPI_INT, RANKS, 0, WORLD)); /* error 3 */
	if (rank == 3)
		CHECK(MPI_Send(given, 1, MPI_INT, 0, -5, WORLD)); /* error 3 */
	gentle_barrier();
}

static void fail_in_a_call_that_is_not_traced(void)
{
	MPI_Datatype type;

	if (rank == 2)
		MPI_Type_contiguous(-1, MPI_INT, &type); /* error 2 */
	gentle_barrier();
}

static void abort_the_job(void)
{
	if (rank == 1)
		MPI_Abort(WORLD, 7); /* error 1 */
	gentle_barrier();
}

static void add_nothing(void *in, void *out, int *count, MPI_Datatype *type)
{
	(void)in, (void)out, (void)count, (void)type;
}

static void call_collectives_legally(void)
{
	const int counts[RANKS] = {1, 2, 1, 2}, places[RANKS] = {0, 2, 4, 6};
	MPI_Datatype pair;
	MPI_Comm half, both;
	MPI_Op op;

	MPI_Type_contiguous(2, MPI_INT, &pair);
	MPI_Type_commit(&pair);
	MPI_Op_create(add_nothing, true, &op);
	MPI_Gatherv(given, counts[rank], MPI_INT, got, counts, places, MPI_INT, 0, WORLD);
	MPI_Bcast(given, rank ? 2 : 1, rank ? MPI_INT : pair, 0, WORLD);
	MPI_Bcast(given, 0, rank ? MPI_INT : MPI_DOUBLE, 0, WORLD);
	MPI_Allreduce(given, got, 1, MPI_INT, op, WORLD);
	MPI_Gather(rank ? given : MPI_IN_PLACE, rank ? 1 : 5, rank ? MPI_INT : MPI_DOUBLE, got, 1,
		   rank ? MPI_DOUBLE : MPI_INT, 0, WORLD);
	MPI_Scatter(given, 1, rank ? MPI_DOUBLE : MPI_INT, rank ? got : MPI_IN_PLACE, rank ? 1 : 5,
		    rank ? MPI_INT : MPI_DOUBLE, 0, WORLD);
	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &both);
	MPI_Bcast(given, 1, MPI_INT, rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT, both);
	MPI_Allgather(given, 1 + rank % 2, MPI_INT, got, 2 - rank % 2, MPI_INT, both);
	if (rank % 2)
		MPI_Barrier(half);
}

static void end_requests_legally(void)
{
	MPI_Request requests[2];
	int index;

	MPI_Irecv(got, 1, MPI_INT, MPI_ANY_SOURCE, 9, WORLD, &requests[0]);
	MPI_Cancel(&requests[0]);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	MPI_Isend(given, 1, MPI_INT, next, 1, WORLD, &requests[0]);
	MPI_Request_free(&requests[0]);
	MPI_Recv(got, 1, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Isend(given, 1, MPI_INT, next, 2, WORLD, &requests[0]);
	MPI_Irecv(got, 1, MPI_INT, previous, 2, WORLD, &requests[1]);
	for (int i = 0; i < 2; i++)
		MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
	MPI_Send_init(given, 1, MPI_INT, next, 3, WORLD, &requests[0]);
	MPI_Recv_init(got, 1, MPI_INT, previous, 3, WORLD, &requests[1]);
	MPI_Startall(2, requests);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void be_legal(void)
{
	static char buffer[1024];
	MPI_Message message;
	MPI_File file;

	call_collectives_legally();
	MPI_Sendrecv(given, 1, MPI_INT, next, 0, got, 8, MPI_BYTE, previous, 0, WORLD,
		     MPI_STATUS_IGNORE);
	MPI_Buffer_attach(buffer, sizeof(buffer));
	MPI_Bsend(given, 1, MPI_INT, next, 0, WORLD);
	MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
	end_requests_legally();
	CHECK(MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
}

int main(int argc, char **argv)
{
#define SCENARIO(function)          \
	{                           \
#function, function \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		SCENARIO(make_survivable_mistakes),
		SCENARIO(hang_on_the_root),
		SCENARIO(have_an_error_returned),
		SCENARIO(fail_in_a_call_that_is_not_traced),
		SCENARIO(abort_the_job),
		SCENARIO(be_legal),
	};

	MPI_Init(&argc, &argv);
	rank = rank_in(WORLD);
	next = (rank + 1) % RANKS;
	previous = (rank + RANKS - 1) % RANKS;
	for (int i = 1; i < argc; i++)
		for (size_t at = 0; at < sizeof(scenarios) / sizeof(*scenarios); at++)
			if (!strcmp(argv[i], scenarios[at].name))
				scenarios[at].run();
	return MPI_Finalize();
}
