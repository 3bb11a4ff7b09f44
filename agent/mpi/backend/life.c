#include "agent/mpi/backend/life.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/mpi/backend/outbox.h"
#include "agent/mpi/backend/request.h"
#include "agent/mpi/callers.h"

#define NOT_RAISED (-1)
#define OTHERS_POLL_US 1000

typedef int init_function(int *argc, char ***argv);
typedef int init_thread_function(int *argc, char ***argv, int required, int *provided);
typedef int finalize_function(void);
typedef int session_init_function(MPI_Info info, MPI_Errhandler handler, MPI_Session *session);
typedef int session_finalize_function(MPI_Session *session);

/* The thread level that the program believes in, where the outbox made us ask for more. */
static int shown_level = NOT_RAISED;
/* The thread that takes a silent rank out of the job. */
static _Atomic(const struct mpi_thread *) undertaker;

/* The caller holds the lock. */
static bool learn(uint32_t epoch, bool from_start)
{
	static uint64_t learned_in = NO_EPOCH;
	int level = MPI_THREAD_SINGLE;

	agent_set_status(STATUS_MPI_FINISHED, false);
	if (learned_in == epoch)
		return true; /* a session has brought the library back */
	if (!world.threaded && world_runs())
		pmpi.Query_thread(&level);
	if (level == MPI_THREAD_MULTIPLE)
		world.threaded = true;
	if (!requests_reset() || !comms_reset(from_start))
		return false;
	learned_in = epoch;
	agent_saw_api(API_MPI);
	agent_set_rank(world.comm->rank, world.comm->size);
	agent_set_status(STATUS_MPI_STARTED, true);
	faults_mpi_started();
	agent_set_status(STATUS_MPI_COMPARABLE, from_start);
	if (!from_start)
		agent_log(
			"MPI was running before the tracing began: receives posted earlier are not recorded, and collectives on earlier communicators are numbered from here");
	return true;
}

/*
 * Forgets every handle and learns the world anew, unless it is current. `from_start` says that no
 * call has been missed. False if the library is not running.
 */
static bool world_learn(const struct agent_thread *thread, bool from_start)
{
	if (atomic_load_explicit(&world.epoch, memory_order_acquire) == thread->epoch)
		return true;
	if (!world_is_in_use()) {
		agent_unseen(API_MPI, "it is called outside MPI_Init and MPI_Finalize, and in no "
				      "session that was seen to open");
		return false;
	}
	pthread_mutex_lock(&world.lock);
	const bool known = world.epoch == thread->epoch || learn(thread->epoch, from_start);

	if (known)
		atomic_store_explicit(&world.epoch, thread->epoch, memory_order_release);
	pthread_mutex_unlock(&world.lock);
	return known;
}

/* MPI_Finalize or MPI_Session_finalize has returned. The library may still be in use. */
static void world_end(void)
{
	if (world_is_in_use())
		return;
	world.epoch = NO_EPOCH;
	agent_set_status(STATUS_MPI_FINISHED, true);
}

/* A callback's call is traced. It sets aside what the call under way will need again. */
static bool admit_nested(struct call *call)
{
	const uint32_t epoch = agent_epoch;

	if (mpi_self.frame == FRAME_ALL_NESTED ||
	    mpi_is_librarys_call(hook_door(API_MPI), mpi_caller) || world.epoch != epoch ||
	    agent_self.epoch != epoch)
		return false;

	const struct shared_wait *wait = &agent_self.shared->wait;

	call->outer = (struct outer_call){.frame = mpi_self.frame,
					  .since = wait->since,
					  .name = wait->name,
					  .target_count = wait->target_count,
					  .flags = wait->flags,
					  .is_hushed = mpi_self.is_hushed,
					  .target = wait->targets[0],
					  .scratch = mpi_self.scratch};
	mpi_self.is_hushed = false;
	mpi_self.scratch = (struct scratch){0};
	return true;
}

static int do_nothing(void)
{
	return MPI_SUCCESS;
}

bool call_admit(struct call *call, uintptr_t frame)
{
	call->obeys_faults = faults_armed();
	if (call_is_nested(frame))
		return admit_nested(call);
	mpi_self.frame = 0;
	if (faults_armed() && !life_obey_faults()) {
		call->next = (mpi_function)do_nothing;
		return false;
	}
	const struct agent_thread *thread = agent_thread();

	if (thread)
		return world_learn(thread, false);
	if (faults_armed())
		outbox_flush(); /* an untraced send must not overtake the held ones */
	return false;
}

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
	/* Now, so that the daemon knows it well before it meets the call's event. */
	if (!world.comm)
		agent_set_status(STATUS_MPI_COMPARABLE, true);
	/* The making of the world is its collective number 0. */
	target_put(call_targets(),
		   (struct wait_target){.kind = TARGET_COLLECTIVE, .name = call->name});
	call_wait(call, 0, 1);
	return true;
}

/* Ends a call that starts the library. False if it has failed, or the tracing has ended. */
static bool start_world(struct call *call, int result)
{
	call_returned(call, result);
	const struct agent_thread *thread = agent_thread();
	const bool is_known = result == MPI_SUCCESS && thread && world_learn(thread, true);

	if (!thread)
		call->start = 0;
	call_end(call, 0);
	return is_known;
}

static void meet_parent(void)
{
	MPI_Comm parent = MPI_COMM_NULL;

	pmpi.Comm_get_parent(&parent);
	if (parent == MPI_COMM_NULL)
		return;
	comm_add_gathered(parent);
	agent_log(
		"it was spawned, so its ranks count from 0 again: files and columns by rank add up "
		"those of all jobs, and a peer in another job is -1");
}

static int init_end(struct call *call, int result)
{
	if (start_world(call, result)) {
		meet_parent();
		/* After a detach no hook would be left to keep later sends behind the held ones. */
		if (!agent_was_attached())
			outbox_open();
	}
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
	const int result = ((__typeof__(PMPI_Query_thread) *)hook_door(API_MPI)->real)(provided);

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
	coll_wait(&call, world.comm, 0);
	call_returned(&call, ((finalize_function *)call.next)());
	if (call.result == MPI_SUCCESS && agent_records(API_MPI) && !world_is_in_use())
		requests_report_leaks();
	if (call.result == MPI_SUCCESS)
		world_end();
	call_end(&call, 0);
	return call_leave(&call);
}

int life_session_init(uintptr_t frame, MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
	struct call call;

	call_prepare(&call);
	const bool traced = !call_is_nested(frame) && agent_thread();

	if (traced) {
		call_open(&call, frame, agent_records(API_MPI));
		call_wait(&call, 0, 0);
	}
	const int result = ((session_init_function *)call.next)(info, handler, session);

	if (result == MPI_SUCCESS)
		world_add_session(*session);
	if (!traced)
		return result;
	start_world(&call, result);
	return call_leave(&call);
}

int life_session_finalize(uintptr_t frame, MPI_Session *session)
{
	struct call call;
	const bool traced = call_enter(&call, frame);

	if (session)
		world_remove_session(*session);
	if (!traced)
		return ((session_finalize_function *)call.next)(session);
	call_wait(&call, 0, 0);
	outbox_flush();
	call_returned(&call, ((session_finalize_function *)call.next)(session));
	call_end(&call, 0);
	world_end();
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
	mpi_self.is_hushed = false;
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
	for (int found = 0; !found && keeps_polling();) {
		const struct hush hush = hush_begin();

		/* Open MPI cannot be hushed, so a bad tag is left to the real call. */
		if (!hush.holds || (tag < 0 && tag != MPI_ANY_TAG) ||
		    pmpi.Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE) != MPI_SUCCESS)
			found = 1;
		hush_end(hush);
	}
}

static bool none_is_ready(const MPI_Request *requests, int count)
{
	bool any_open = false;
	MPI_Status status;

	for (int i = 0; i < count; i++) {
		if (requests[i] == MPI_REQUEST_NULL)
			continue;
		if (request_progress(requests[i], &status) != STILL_OPEN)
			return false;
		any_open = true;
	}
	return any_open;
}

void life_await_any(const MPI_Request *requests, int count)
{
	for (bool waits = true; waits && keeps_polling();) {
		const struct hush hush = hush_for(requests, count);

		waits = hush.holds && none_is_ready(requests, count);
		hush_end(hush);
	}
}
