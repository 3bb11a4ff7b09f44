/* The start and end of the library and of a rank that a rule fails, and so which calls are traced.
 */
#pragma once

#include "agent/mpi/backend/call.h"

/* The slow side of call_enter. */
bool call_admit(struct call *call, uintptr_t frame) PER_ABI(call_admit);

/* False if the call is not to be traced; `call->next` is set either way. */
AGENT_INLINE bool call_enter(struct call *call, uintptr_t frame)
{
	call_prepare(call);
	if (!call_is_usual() && !call_admit(call, frame))
		return false;
	call_open(call, frame, agent_records(API_MPI));
	return true;
}

int life_init(uintptr_t frame, int *argc, char ***argv) PER_ABI(life_init);
int life_init_thread(uintptr_t frame, int *argc, char ***argv, int required, int *provided)
	PER_ABI(life_init_thread);
int life_query_thread(uintptr_t frame, int *provided) PER_ABI(life_query_thread);
int life_finalize(uintptr_t frame) PER_ABI(life_finalize);
int life_session_init(uintptr_t frame, MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
	PER_ABI(life_session_init);
int life_session_finalize(uintptr_t frame, MPI_Session *session) PER_ABI(life_session_finalize);

/*
 * Carries out a `fail` rule that is due, and so may block or never return. False on the thread that
 * has finalized a silent rank: the calls of its exit handlers must not reach the library.
 */
bool life_obey_faults(void) PER_ABI(life_obey_faults);

/*
 * A rank that is going to fall silent must not block where only another silent rank could free it.
 * If it is such a rank, these poll until a message or any of the requests is ready.
 */
void life_await_message(int source, int tag, MPI_Comm comm) PER_ABI(life_await_message);
void life_await_any(const MPI_Request *requests, int count) PER_ABI(life_await_any);
