#include "agent/mpi/backend/life.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/core/runtime.h"
#include "agent/mpi/backend/collective.h"
#include "agent/mpi/backend/outbox.h"

#define NOT_RAISED (-1)
#define OTHERS_POLL_US 1000

typedef int init_function(int *argc, char ***argv);
typedef int init_thread_function(int *argc, char ***argv, int required, int *provided);
typedef int finalize_function(void);

/* The thread level that the program believes in, where the outbox made us ask for more. */
static int shown_level = NOT_RAISED;
/* The thread that takes a silent rank out of the job. */
static _Atomic(const struct mpi_thread *) undertaker;

static bool wants_outbox(void)
{
	const char *faults = getenv("GPUTRACE_FAULTS");

	return faults && strcmp(faults, "1") == 0;
}

static bool init_begin(struct call *call, uintptr_t frame)
{
	call_prepare(call);
	if (call_is_nested(frame))
		return false;
	faults_mpi_starts();
	if (!agent_thread())
		return false;
	call_open(call, frame, agent_records(API_MPI));
	/* The making of the world is its collective number 0. */
	target_put(call_targets(),
		   (struct wait_target){.kind = TARGET_COLLECTIVE, .name = call->name});
	call_wait(call, 0, 1);
	return true;
}

static int init_end(struct call *call, int result)
{
	call_returned(call, result);
	const struct agent_thread *thread = agent_thread();

	/* After a detach no hook would be left to keep later sends behind the held ones. */
	if (result == MPI_SUCCESS && thread && world_learn(thread, true) && world.threaded &&
	    !agent_was_attached())
		outbox_open();
	if (!thread)
		call->start = 0;
	call_end(call, 0);
	return call_leave(call);
}

static int init_for_outbox(mpi_function init_thread, int *argc, char ***argv, int required,
			   int *provided)
{
	const int result =
		((init_thread_function *)init_thread)(argc, argv, MPI_THREAD_MULTIPLE, provided);

	if (result == MPI_SUCCESS && *provided > required)
		*provided = shown_level = required;
	return result;
}

int life_init(uintptr_t frame, int *argc, char ***argv)
{
	struct call call;
	int provided;

	if (!init_begin(&call, frame))
		return ((init_function *)call.next)(argc, argv);
	if (!wants_outbox())
		return init_end(&call, ((init_function *)call.next)(argc, argv));
	return init_end(&call, init_for_outbox(mpi_real(MPI_FN_Init_thread), argc, argv,
					       MPI_THREAD_SINGLE, &provided));
}

int life_init_thread(uintptr_t frame, int *argc, char ***argv, int required, int *provided)
{
	struct call call;
	const bool traced = init_begin(&call, frame);
	init_thread_function *next = (init_thread_function *)call.next;

	if (!traced)
		return next(argc, argv, required, provided);
	if (!wants_outbox() || !provided || required < MPI_THREAD_SINGLE ||
	    required > MPI_THREAD_MULTIPLE)
		return init_end(&call, next(argc, argv, required, provided));
	return init_end(&call, init_for_outbox(call.next, argc, argv, required, provided));
}

int life_query_thread(uintptr_t frame, int *provided)
{
	const int result = ((__typeof__(MPI_Query_thread) *)hook_door(API_MPI)->real)(provided);

	if (result == MPI_SUCCESS && shown_level != NOT_RAISED && !call_is_nested(frame))
		*provided = shown_level;
	return result;
}

int life_finalize(uintptr_t frame)
{
	struct call call;

	if (!call_enter(&call, frame)) {
		if (!call_is_nested(frame))
			outbox_close(true);
		return ((finalize_function *)call.next)();
	}
	call_wait(&call, 0, 0);
	outbox_close(true);
	coll_begin(&call, MPI_COMM_WORLD);
	call_allow_callbacks();
	call_returned(&call, ((finalize_function *)call.next)());
	if (call.result == MPI_SUCCESS)
		world_end();
	call_end(&call, 0);
	return call_leave(&call);
}

static bool others_are_in_calls(void)
{
	const uint32_t used = agent_page->status.threads_used;

	for (uint32_t i = 0; i < used && i < LIMIT_THREADS; i++) {
		const struct shared_thread *other = &agent_page->threads[i];

		if (other != agent_self.shared && other->tid && other->wait.api == API_MPI &&
		    (other->wait.flags & (WAIT_IN_CALL | WAIT_POLLING)) == WAIT_IN_CALL)
			return true;
	}
	return false;
}

/* Waits in the library's finalization for the other ranks, as its launcher expects of a rank. */
static _Noreturn void fall_silent(void)
{
	finalize_function *finalize = (finalize_function *)mpi_real(MPI_FN_Finalize);

	mpi_self.frame = FRAME_ALL_NESTED;
	outbox_close(false);
	/* Twice, for a thread that had passed the check for faults but not yet shown its call. */
	for (int quiet = 0; world.threaded && quiet < 2; usleep(OTHERS_POLL_US))
		quiet = others_are_in_calls() ? 0 : quiet + 1;
	finalize();
	world_end();
	mpi_self.frame = 0;
	exit(EXIT_SUCCESS);
}

bool life_obey_faults(void)
{
	const struct mpi_thread *first = NULL;

	if (undertaker == &mpi_self)
		return false;
	if (!undertaker && (!faults_checkpoint() || !world_runs()))
		return true;
	if (agent_thread())
		agent_wait_end(&agent_self);
	if (atomic_compare_exchange_strong(&undertaker, &first, &mpi_self)) {
		faults_fall_silent();
		fall_silent();
	}
	for (;;)
		pause();
}

static bool keeps_polling(void)
{
	return faults_will_fall_silent() && life_obey_faults();
}

void life_await_message(int source, int tag, MPI_Comm comm)
{
	int found = 0;

	while (!found && keeps_polling())
		if (pmpi.Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE) != MPI_SUCCESS)
			return;
}

void life_await_any(const MPI_Request *requests, int count)
{
	for (bool any_open = abi_may_peek(); any_open && keeps_polling();) {
		any_open = false;
		for (int i = 0; i < count; i++) {
			int complete = 0;

			if (requests[i] == MPI_REQUEST_NULL)
				continue;
			if (pmpi.Request_get_status(requests[i], &complete, MPI_STATUS_IGNORE) !=
				    MPI_SUCCESS ||
			    complete)
				return;
			any_open = true;
		}
	}
}
