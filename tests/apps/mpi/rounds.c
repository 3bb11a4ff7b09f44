/*
 * rounds N [ENDING]: N rounds, in which each rank sends to the next. It says "ready", and then:
 *	wait	all wait for the file `go`, and do N more
 *	hang	the last rank but one waits for that file, and the others for it
 *	crash	that rank crashes
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/apps/mpi/support.h"

static void do_rounds(long count)
{
	const int rank = rank_in(WORLD), size = size_of(WORLD);

	for (long round = 0, theirs; round < count; round++)
		MPI_Sendrecv(&round, 1, MPI_LONG, (rank + 1) % size, 0, &theirs, 1, MPI_LONG,
			     (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
	gentle_barrier();
}

/*
 * Over TCP, MPICH 4.0 hangs in MPI_Finalize, traced or not, if one rank begins it while another is
 * still in an earlier call. So they can meet outside MPI first, at a file that all of them see.
 */
static void meet_at(const char *path)
{
	const int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);

	CHECK(write(file, "", 1) == 1);
	while (lseek(file, 0, SEEK_END) < size_of(WORLD))
		usleep(2000);
}

int main(int argc, char **argv)
{
	const char *ending = argc > 2 ? argv[2] : "";
	const char *meeting = getenv("ROUNDS_MEETING");

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	MPI_Init(NULL, NULL);

	const bool is_culprit = rank_in(WORLD) == size_of(WORLD) - 2;

	do_rounds(strtol(argv[1], NULL, 10));
	if (!rank_in(WORLD))
		SAY("ready");
	if (!strcmp(ending, "wait")) {
		await_file("go");
		do_rounds(strtol(argv[1], NULL, 10));
	}
	if (!strcmp(ending, "hang") && is_culprit)
		await_file("go"); /* the line at fault */
	if (!strcmp(ending, "crash") && is_culprit)
		raise(SIGSEGV);
	MPI_Barrier(WORLD);
	if (meeting)
		meet_at(meeting);
	return MPI_Finalize();
}
