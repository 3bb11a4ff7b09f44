/*
 * On two ranks. Each letter of the argument is a step: I for MPI_Init, F for MPI_Finalize, ( and )
 * to open and close a session, and a digit to exchange a message with that tag through the session.
 */
#include "tests/apps/mpi/support.h"

#ifdef MPI_SESSION_NULL
static void exchange(MPI_Session session, int tag)
{
	const int backwards[] = {1, 0};
	MPI_Group everybody, group;
	MPI_Comm comm;
	int word = 0;

	MPI_Group_from_session_pset(session, "mpi://WORLD", &everybody);
	MPI_Group_incl(everybody, 2, backwards, &group);
	MPI_Comm_create_from_group(tag % 2 ? everybody : group, "test", MPI_INFO_NULL,
				   MPI_ERRORS_ARE_FATAL, &comm);
	MPI_Sendrecv_replace(&word, 1, MPI_INT, 1 - rank_in(comm), tag, MPI_ANY_SOURCE, tag, comm,
			     MPI_STATUS_IGNORE);
	MPI_Comm_free(&comm);
	MPI_Group_free(&group);
	MPI_Group_free(&everybody);
}

int main(int argc, char **argv)
{
	MPI_Session session = MPI_SESSION_NULL;

	CHECK(argc == 2);
	for (const char *step = argv[1]; *step; step++) {
		if (*step == 'I')
			MPI_Init(NULL, NULL);
		else if (*step == 'F')
			MPI_Finalize();
		else if (*step == '(')
			MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
		else if (*step == ')')
			MPI_Session_finalize(&session);
		else
			exchange(session, *step - '0');
	}
	return 0;
}
#else
int main(void)
{
	SAY("this MPI has no sessions");
	return 1;
}
#endif
