/*
 * Obeys rank 0's standard input, a command a line, and every rank answers "done". The ranks share a
 * clock, so a message can carry the time at which it was sent.
 *	pairs		each rank sends to each other on a reversed communicator: "took SRC DST NS"
 *	compute		rank 0 sends a strided message, and makes no call until rank 1 has it
 *	flood		rank 0 sends more than there is room to copy
 *	last		rank 0 sends, and all finalize
 *	Send, Ssend...	rank 0 sends to rank 1 so: "returned NS", "completed NS" and "took NS"
 */
#include <ctype.h>

#include "lib/abi/clock.h"
#include "tests/apps/mpi/support.h"

#define STRIDED_INTS 100000
#define FLOOD_MESSAGES 10
#define FLOOD_BYTES (32 << 20)

static int me;

static long receive_age(int source, MPI_Comm comm)
{
	int64_t sent;

	MPI_Recv(&sent, 1, MPI_INT64_T, source, 0, comm, MPI_STATUS_IGNORE);
	return monotonic_ns() - sent;
}

static void send_time(int dest, MPI_Comm comm)
{
	const int64_t now = monotonic_ns();

	MPI_Send(&now, 1, MPI_INT64_T, dest, 0, comm);
}

static void pairs(void)
{
	const int last = size_of(WORLD) - 1;
	MPI_Comm reversed;

	MPI_Comm_split(WORLD, 0, -me, &reversed);
	for (int source = 0; source <= last; source++) {
		for (int dest = 0; dest <= last; dest++) {
			if (source != dest && me == source)
				send_time(last - dest, reversed);
			if (source != dest && me == dest)
				SAY("took %d %d %ld", source, dest,
				    receive_age(last - source, reversed));
			gentle_barrier();
		}
	}
	MPI_Comm_free(&reversed);
}

static void send_in_mode(const char *mode)
{
	const int64_t start = monotonic_ns();
	int64_t stamp = start;
	MPI_Request request = MPI_REQUEST_NULL;

	if (!strcmp(mode, "Send"))
		MPI_Send(&stamp, 1, MPI_INT64_T, 1, 0, WORLD);
	if (!strcmp(mode, "Ssend"))
		MPI_Ssend(&stamp, 1, MPI_INT64_T, 1, 0, WORLD);
	if (!strcmp(mode, "Isend"))
		MPI_Isend(&stamp, 1, MPI_INT64_T, 1, 0, WORLD, &request);
	if (!strcmp(mode, "Issend"))
		MPI_Issend(&stamp, 1, MPI_INT64_T, 1, 0, WORLD, &request);
	if (!strcmp(mode, "Sendrecv"))
		MPI_Sendrecv(&stamp, 1, MPI_INT64_T, 1, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0,
			     WORLD, MPI_STATUS_IGNORE);
	if (!strcmp(mode, "Start")) {
		MPI_Send_init(&stamp, 1, MPI_INT64_T, 1, 0, WORLD, &request);
		MPI_Start(&request);
	}
	SAY("returned %ld", monotonic_ns() - start);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	SAY("completed %ld", monotonic_ns() - start);
	*(volatile int64_t *)&stamp = 0; /* the buffer is the program's again */
	if (request != MPI_REQUEST_NULL)
		MPI_Request_free(&request);
}

static void compute(void)
{
	static int words[2 * STRIDED_INTS];
	MPI_Datatype strided;

	if (me == 0) {
		for (int i = 0; i < 2 * STRIDED_INTS; i++)
			words[i] = i;
		MPI_Type_vector(STRIDED_INTS, 1, 2, MPI_INT, &strided);
		MPI_Type_commit(&strided);
		MPI_Send(words, 1, strided, 1, 0, WORLD);
		MPI_Type_free(&strided);
		memset(words, 0, sizeof(words));
		await_file("received");
		CHECK(!rmdir("received"));
	} else if (me == 1) {
		MPI_Recv(words, STRIDED_INTS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
		for (int i = 0; i < STRIDED_INTS; i++)
			CHECK(words[i] == 2 * i);
		CHECK(!mkdir("received", 0700));
	}
}

static void flood(void)
{
	char *bytes = calloc(1, FLOOD_BYTES);

	CHECK(bytes);
	for (char i = 1; i <= FLOOD_MESSAGES; i++) {
		if (me == 0) {
			bytes[FLOOD_BYTES - 1] = i;
			MPI_Send(bytes, FLOOD_BYTES, MPI_BYTE, 1, 0, WORLD);
			SAY("sent %d", i);
		} else if (me == 1) {
			MPI_Recv(bytes, FLOOD_BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
			CHECK(bytes[FLOOD_BYTES - 1] == i);
		}
	}
	free(bytes);
}

int main(void)
{
	char command[32];
	int level;

	MPI_Init(NULL, NULL);
	MPI_Query_thread(&level);
	CHECK(level == MPI_THREAD_SINGLE);
	me = rank_in(WORLD);
	for (;;) {
		SAY("done");
		if (me == 0 && scanf("%31s", command) != 1)
			command[0] = '\0';
		gentle_barrier();
		MPI_Bcast(command, sizeof(command), MPI_CHAR, 0, WORLD);
		if (!strcmp(command, "pairs"))
			pairs();
		else if (!strcmp(command, "compute"))
			compute();
		else if (!strcmp(command, "flood"))
			flood();
		else if (!isupper(command[0]))
			break;
		else if (me == 0)
			send_in_mode(command);
		else if (me == 1)
			SAY("took %ld", receive_age(0, WORLD));
	}
	if (!strcmp(command, "last") && me == 0)
		send_time(1, WORLD);
	if (!strcmp(command, "last") && me == 1)
		SAY("took %ld", receive_age(0, WORLD));
	MPI_Finalize();
	return 0;
}
