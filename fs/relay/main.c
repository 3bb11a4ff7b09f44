/* One node's link to the rest of a session. `gputrace cluster` starts these with mpirun. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/relay/relay.h"
#include "lib/archive/node_record.h"
#include "lib/client/client.h"
#include "lib/client/remote.h"

#define FINALIZE_PATIENCE_S 3

/* Prepares the hello, and returns the session's origin here, or 0. */
static uint64_t meet_daemon(struct relay *relay)
{
	SCOPED_BUFFER answer = {0};
	struct node_record record;
	struct failure why;
	int error = client_find_place(&relay->place, &why);

	if (!error)
		error = client_ensure_daemon(&relay->place, &why);
	if (!error)
		error = client_fetch(&relay->place, WORDS("node-hello", relay->session), &answer,
				     &why);
	put_number(&relay->hello, (uint64_t)-error);
	if (error) {
		char host[HOST_NAME_MAX + 1] = {0};

		gethostname(host, sizeof(host) - 1);
		buffer_printf(&relay->hello, "%s cannot join: %s", host, why.text);
		return 0;
	}

	struct reader in = reader_of(answer.data, answer.size);

	/* By way of the wall clock, which the daemon shares even from another time namespace. */
	relay->epoch_monotonic_ns = get_signed(&in) - clock_gap_ns();
	buffer_append(&relay->hello, in.at, reader_left(&in));
	node_record_get(&in, &record);

	const uint64_t origin = record.origin;

	node_record_free(&record);
	return origin;
}

static void leave(int number)
{
	(void)number;
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static struct relay relay;
	struct buffer setup = {0}; /* a relay's is empty */

	if (argc != 4) {
		fputs("gputrace-relay: this is started by `gputrace cluster`\n", stderr);
		return 2;
	}
	relay.session = argv[1];
	remote_arrive(argv[3], &setup);
	buffer_free(&setup);

	/* Before MPI_Init, since it may fork. */
	const bool is_head = meet_daemon(&relay) == strtoull(argv[2], NULL, 10);

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &relay.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &relay.size);

	const int candidate = is_head ? relay.rank : relay.size;

	MPI_Allreduce(&candidate, &relay.head, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	if (relay.head == relay.rank)
		relay_head(&relay);
	else if (relay.head < relay.size)
		relay_node(&relay);
	else if (!relay.rank)
		fputs("gputrace-relay: mpirun put no relay on the node where `cluster` runs: run it "
		      "on a node of the allocation\n",
		      stderr);
	/* MPI_Finalize waits for every relay, and some may be dead. */
	signal(SIGALRM, leave);
	alarm(FINALIZE_PATIENCE_S);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
