/* What the MPI test programs share. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

#define CHECK(condition)                                                                        \
	do {                                                                                    \
		if (!(condition)) {                                                             \
			fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                                \
		}                                                                               \
	} while (0)

/* One write a line, so that the ranks' lines do not mix. */
#define SAY(...)                                                 \
	do {                                                     \
		char said[256];                                  \
		snprintf(said, sizeof(said), __VA_ARGS__);       \
		CHECK(dprintf(STDOUT_FILENO, "%s\n", said) > 0); \
	} while (0)

static inline int rank_in(MPI_Comm comm)
{
	int rank;

	MPI_Comm_rank(comm, &rank);
	return rank;
}

static inline int size_of(MPI_Comm comm)
{
	int size;

	MPI_Comm_size(comm, &size);
	return size;
}

/* A test steps any rank by making a file in the job's folder. */
static inline void await_file(const char *name)
{
	while (access(name, F_OK) != 0)
		usleep(2000);
}

/* These two leave the processor to the other ranks. */
static inline void gentle_wait(MPI_Request *request, MPI_Status *status)
{
	for (int done = 0; !MPI_Test(request, &done, status) && !done;)
		usleep(1000);
}

static inline void gentle_barrier(void)
{
	MPI_Request request;

	MPI_Ibarrier(WORLD, &request);
	gentle_wait(&request, MPI_STATUS_IGNORE);
}
