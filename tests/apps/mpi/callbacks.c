/* On two ranks. Rank 0 sends rank 1 a message from each kind of callback, under that kind's tag. */
#include "tests/apps/mpi/support.h"

enum tag {
	IN_ERROR_HANDLER = 1,
	IN_REQUEST_FREE,
	IN_WINDOW_DELETE,
	IN_COMM_COPY,
	IN_REDUCTION,
	IN_FINALIZE,
	OUTER, /* of the receive that MPI_Waitall completes beside the generalized request */
	INNER, /* of the messages that a callback completes meanwhile */
};

static int me;
static const int word = 1;

/* When optimised this ends in a jump, so the return address is in the library. */
static int tell(enum tag tag)
{
	return me ? MPI_SUCCESS : MPI_Send(&word, 1, MPI_INT, 1, (int)tag, WORLD);
}

static void hear(enum tag tag)
{
	int got;

	if (me)
		MPI_Recv(&got, 1, MPI_INT, 0, (int)tag, WORLD, MPI_STATUS_IGNORE);
}

static void on_error(MPI_Comm *comm, int *code, ...)
{
	(void)comm, (void)code;
	tell(IN_ERROR_HANDLER);
}

static int on_query(void *state, MPI_Status *status)
{
	(void)state, (void)status;
	return MPI_SUCCESS;
}

static int on_cancel(void *state, int is_complete)
{
	(void)state, (void)is_complete;
	return MPI_SUCCESS;
}

static void post_to_self(enum tag tag, int *got, MPI_Request requests[2])
{
	MPI_Irecv(got, 1, MPI_INT, me, (int)tag, WORLD, &requests[0]);
	MPI_Isend(&word, 1, MPI_INT, me, (int)tag, WORLD, &requests[1]);
}

static int on_free(void *state)
{
	MPI_Request requests[2];
	int got;

	(void)state;
	post_to_self(INNER, &got, requests);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	return tell(IN_REQUEST_FREE);
}

static int on_window_delete(MPI_Win window, int key, void *value, void *state)
{
	(void)window, (void)key, (void)value, (void)state;
	return tell(IN_WINDOW_DELETE);
}

static int on_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keeps)
{
	(void)comm, (void)key, (void)state, (void)value, (void)copy;
	*keeps = 0;
	return tell(IN_COMM_COPY);
}

static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
	(void)comm, (void)key, (void)value, (void)state;
	hear(IN_FINALIZE);
	return tell(IN_FINALIZE);
}

static void on_reduce(void *in, void *out, int *count, MPI_Datatype *type)
{
	(void)in, (void)out, (void)count, (void)type;
	tell(IN_REDUCTION);
}

static void complete_generalized_request(void)
{
	MPI_Request requests[3];
	int got;

	MPI_Grequest_start(on_query, on_free, on_cancel, NULL, &requests[0]);
	MPI_Grequest_complete(requests[0]);
	post_to_self(OUTER, &got, &requests[1]);
	MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

int main(void)
{
	MPI_Errhandler handler;
	MPI_Comm copy;
	MPI_Win window;
	MPI_Op op;
	int key, sum;
	void *base;

	MPI_Init(NULL, NULL);
	me = rank_in(WORLD);

	MPI_Comm_create_errhandler(on_error, &handler);
	MPI_Comm_set_errhandler(WORLD, handler);
	MPI_Send(&word, 1, MPI_INT, size_of(WORLD), 0, WORLD);

	complete_generalized_request();

	MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
	MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_window_delete, &key, NULL);
	MPI_Win_set_attr(window, key, NULL);
	MPI_Win_free(&window);

	MPI_Comm_create_keyval(on_copy, on_finalize, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
	MPI_Comm_dup(MPI_COMM_SELF, &copy);

	MPI_Op_create(on_reduce, 1, &op);
	MPI_Reduce(&word, &sum, 1, MPI_INT, op, 0, WORLD);

	for (enum tag tag = IN_ERROR_HANDLER; tag < IN_FINALIZE; tag++)
		hear(tag);
	MPI_Finalize();
	return 0;
}
