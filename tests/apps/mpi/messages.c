/*
 * Every way to pass a message, on four ranks. Each message holds its sender's world rank and has
 * as many ints as its tag. The receiver prints "got SRC DST TAG BYTES", for a test to compare.
 */
#include "tests/apps/mpi/support.h"

#define ROOM 8192
#define MANY 100
#define EMPTY_POLLS 1000
#define NOBODY_SENDS 9999

typedef int send_function(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int isend_function(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static int me, next, previous, tag;
static int out[ROOM], in[ROOM], other_in[ROOM];

static void got(int *buffer, int ints)
{
	CHECK(buffer[0] >= 0 && buffer[ints - 1] == buffer[0] && buffer[ints] == -1);
	SAY("got %d %d %d %zu", buffer[0], me, ints, ints * sizeof(int));
	memset(buffer, -1, sizeof(in));
}

static MPI_Request post(int *buffer, int wanted_tag, MPI_Comm comm)
{
	MPI_Request request;

	MPI_Irecv(buffer, ROOM, MPI_INT, MPI_ANY_SOURCE, wanted_tag, comm, &request);
	return request;
}

static void send_modes(void)
{
	send_function *const sends[] = {MPI_Send, MPI_Bsend, MPI_Rsend, MPI_Ssend};
	isend_function *const isends[] = {MPI_Isend, MPI_Ibsend, MPI_Irsend, MPI_Issend};
	isend_function *const inits[] = {MPI_Send_init, MPI_Bsend_init, MPI_Rsend_init,
					 MPI_Ssend_init};
	static int ins[12][ROOM];
	MPI_Request receives[12], request;

	memset(ins, -1, sizeof(ins));
	for (int i = 0; i < 12; i++)
		receives[i] = post(ins[i], tag + 1 + i, WORLD);
	MPI_Barrier(WORLD);
	for (int i = 0; i < 4; i++) {
		tag++;
		sends[i](out, tag, MPI_INT, next, tag, WORLD);
		tag++;
		isends[i](out, tag, MPI_INT, next, tag, WORLD, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		tag++;
		inits[i](out, tag, MPI_INT, next, tag, WORLD, &request);
		MPI_Start(&request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		MPI_Request_free(&request);
	}
	MPI_Waitall(12, receives, MPI_STATUSES_IGNORE);
	for (int i = 0; i < 12; i++)
		got(ins[i], tag - 11 + i);
}

static void ring(MPI_Comm comm, int dest)
{
	tag++;
	MPI_Sendrecv(out, tag, MPI_INT, dest, tag, in, ROOM, MPI_INT, MPI_ANY_SOURCE, tag, comm,
		     MPI_STATUS_IGNORE);
	got(in, tag);
}

static void replace(void)
{
	tag++;
	memcpy(in, out, tag * sizeof(int));
	MPI_Sendrecv_replace(in, tag, MPI_INT, next, tag, previous, tag, WORLD, MPI_STATUS_IGNORE);
	got(in, tag);
}

static void persistent(void)
{
	MPI_Request requests[2];

	tag++;
	MPI_Recv_init(in, ROOM, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &requests[0]);
	MPI_Send_init(out, tag, MPI_INT, next, tag, WORLD, &requests[1]);
	for (int i = 0; i < 3; i++) {
		MPI_Status statuses[2];

		MPI_Startall(2, requests);
		MPI_Waitall(2, requests, statuses);
		CHECK(statuses[0].MPI_SOURCE == previous && statuses[0].MPI_TAG == tag);
		MPI_Wait(&requests[0], MPI_STATUS_IGNORE); /* idle: no message */
		got(in, tag);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

static void send_next(void)
{
	tag++;
	MPI_Bsend(out, tag, MPI_INT, next, tag, WORLD);
}

static void probes(void)
{
	MPI_Message message;
	MPI_Request request;
	MPI_Status status;
	int flag = 0;

	send_next();
	MPI_Probe(MPI_ANY_SOURCE, tag, WORLD, &status);
	MPI_Recv(in, ROOM, MPI_INT, status.MPI_SOURCE, MPI_ANY_TAG, WORLD, &status);
	got(in, status.MPI_TAG);

	send_next();
	MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(in, ROOM, MPI_INT, &message, MPI_STATUS_IGNORE);
	got(in, tag);

	send_next();
	while (!flag)
		MPI_Improbe(MPI_ANY_SOURCE, tag, WORLD, &flag, &message, MPI_STATUS_IGNORE);
	MPI_Imrecv(in, ROOM, MPI_INT, &message, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	got(in, tag);
}

enum completion {
	WAITANY,
	WAITSOME,
	TEST,
	TESTANY,
	TESTSOME,
	TESTALL,
	PEEK,
	COMPLETIONS
};

static void complete_some(enum completion how, MPI_Request requests[3])
{
	MPI_Request *open = &requests[requests[0] == MPI_REQUEST_NULL ? 2 : 0];
	int flag, count, indices[3];

	if (how == WAITANY)
		MPI_Waitany(3, requests, indices, MPI_STATUS_IGNORE);
	if (how == WAITSOME)
		MPI_Waitsome(3, requests, &count, indices, MPI_STATUSES_IGNORE);
	if (how == TEST)
		MPI_Test(open, &flag, MPI_STATUS_IGNORE);
	if (how == TESTANY)
		MPI_Testany(3, requests, indices, &flag, MPI_STATUS_IGNORE);
	if (how == TESTSOME)
		MPI_Testsome(3, requests, &count, indices, MPI_STATUSES_IGNORE);
	if (how == TESTALL)
		MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
	if (how == PEEK && !MPI_Request_get_status(*open, &flag, MPI_STATUS_IGNORE) && flag)
		MPI_Request_free(open);
}

static void completions(void)
{
	for (enum completion how = 0; how < COMPLETIONS; how++) {
		MPI_Request requests[3] = {post(in, tag + 1, WORLD), MPI_REQUEST_NULL,
					   post(other_in, tag + 2, WORLD)};

		send_next();
		send_next();
		while (requests[0] != MPI_REQUEST_NULL || requests[2] != MPI_REQUEST_NULL)
			complete_some(how, requests);
		got(in, tag - 1);
		got(other_in, tag);
	}
}

/* Open MPI gives these sends one handle. */
static void many_small(void)
{
	MPI_Request requests[MANY];

	tag++;
	for (int i = 0; i < MANY; i++)
		MPI_Isend(out, tag, MPI_INT, next, tag, WORLD, &requests[i]);
	for (int i = 0; i < MANY; i++) {
		MPI_Recv(in, ROOM, MPI_INT, previous, tag, WORLD, MPI_STATUS_IGNORE);
		got(in, tag);
	}
	MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
}

static void no_messages(void)
{
	MPI_Request requests[2];
	MPI_Status status;
	int flag;

	MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
	MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
	MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
		     MPI_STATUS_IGNORE);

	requests[0] = post(in, NOBODY_SENDS, WORLD);
	MPI_Cancel(&requests[0]);
	MPI_Wait(&requests[0], &status);
	MPI_Test_cancelled(&status, &flag);
	CHECK(flag);

	for (int i = 0; i < EMPTY_POLLS; i++)
		MPI_Iprobe(MPI_ANY_SOURCE, NOBODY_SENDS, WORLD, &flag, MPI_STATUS_IGNORE);

	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	CHECK(MPI_Ssend(out, 1, MPI_INT, size_of(WORLD), 0, WORLD) != MPI_SUCCESS);
	CHECK(MPI_Send(out, 1, MPI_INT, next, -7, WORLD) != MPI_SUCCESS);
	CHECK(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, WORLD) != MPI_SUCCESS);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Each type is freed at once, so the next may get its handle. */
static void derived_types(void)
{
	for (int i = 0; i < 2; i++) {
		MPI_Request requests[2] = {post(in, ++tag, WORLD)};
		MPI_Datatype strided;

		MPI_Type_vector(tag, 1, 3, MPI_INT, &strided);
		MPI_Type_commit(&strided);
		MPI_Isend(out, 1, strided, next, tag, WORLD, &requests[1]);
		MPI_Type_free(&strided);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		got(in, tag);
	}
}

static void ring_and_free(MPI_Comm *comm)
{
	ring(*comm, (rank_in(*comm) + 1) % size_of(*comm));
	MPI_Comm_free(comm);
}

static void communicators(void)
{
	MPI_Comm comm, half, inter;
	MPI_Request request;
	MPI_Group all, shuffled;

	MPI_Comm_split(WORLD, 0, -me, &comm);
	ring_and_free(&comm);
	MPI_Comm_dup(WORLD, &comm);
	ring_and_free(&comm);
	MPI_Comm_idup(WORLD, &comm, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	ring_and_free(&comm);

	MPI_Comm_group(WORLD, &all);
	MPI_Group_incl(all, 4, (const int[]){2, 0, 3, 1}, &shuffled);
	MPI_Comm_create_group(WORLD, shuffled, 0, &comm);
	MPI_Cart_create(comm, 2, (const int[]){2, 2}, (const int[]){1, 1}, 1, &half);
	ring_and_free(&comm);
	MPI_Cart_sub(half, (const int[]){1, 0}, &comm);
	ring_and_free(&comm);
	ring_and_free(&half);
	MPI_Group_free(&shuffled);
	MPI_Group_free(&all);

	MPI_Comm_split(WORLD, me % 2, me, &half);
	MPI_Intercomm_create(half, 0, WORLD, 1 - me % 2, NOBODY_SENDS - 1, &inter);
	ring(inter, 1 - rank_in(inter));
	MPI_Intercomm_merge(inter, me % 2 == 0, &comm);
	ring_and_free(&comm);
	MPI_Comm_free(&inter);

	/* A receive from any rank that outlives its communicator's handle. */
	request = post(in, ++tag, half);
	MPI_Ssend(out, tag, MPI_INT, 1 - rank_in(half), tag, half);
	MPI_Comm_free(&half);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	got(in, tag);
	ring(MPI_COMM_SELF, 0);
}

int main(void)
{
	static char attached[1 << 16];

	MPI_Init(NULL, NULL);
	MPI_Buffer_attach(attached, sizeof(attached));
	me = rank_in(WORLD);
	next = (me + 1) % 4;
	previous = (me + 3) % 4;
	for (int i = 0; i < ROOM; i++) {
		out[i] = me;
		in[i] = other_in[i] = -1;
	}
	send_modes();
	ring(WORLD, next);
	replace();
	persistent();
	probes();
	completions();
	many_small();
	no_messages();
	derived_types();
	communicators();
	tag = ROOM / 2; /* too large to be sent eagerly */
	ring(WORLD, next);
	MPI_Finalize();
	return 0;
}
