#include "agent/mpi/backend/call.h"

#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/outbox.h"

/*
 * A nested call is the library's own, or a tool's that passes ours on. The exception is one that
 * an attribute callback makes.
 */
static bool admit_nested(struct call *call)
{
	if (!(mpi_self.frame & FRAME_RUNS_CALLBACKS) || mpi_came_by_profiling_name())
		return false;
	const struct shared_wait *wait = &agent_self.shared->wait;

	call->outer.frame = mpi_self.frame;
	call->outer.name = wait->name;
	call->outer.since = wait->since;
	call->outer.target_count = wait->target_count;
	call->outer.target = wait->targets[0];
	return true;
}

void call_resume_outer(struct outer_call outer)
{
	call_targets()[0] = outer.target;
	agent_wait_begin(&agent_self, API_MPI, outer.name, outer.since, 0, outer.target_count);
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

void emit_call_event(uint32_t name, uint64_t start, uint64_t end, int result, int64_t bytes)
{
	agent_emit(&agent_self, EVENT_CALL, API_MPI, 0, name, start, end,
		   (const int64_t[CALL_FIELDS]){[CALL_ERROR] = result, [CALL_BYTES] = bytes});
}

void emit_request_call(uint32_t name, uint64_t start, uint64_t end, int64_t bytes, uint64_t request)
{
	agent_emit(&agent_self, long_form(EVENT_CALL), API_MPI, 0, name, start, end,
		   (const int64_t[CALL_FIELDS]){
			   [CALL_BYTES] = bytes, [CALL_REQUEST] = (int64_t)request});
}

/* Like a receive, it is recorded even if its call began before the recording did. */
void emit_request_step(const struct call *call, uint64_t request, enum request_action action)
{
	agent_emit(&agent_self, EVENT_REQUEST, API_MPI, EVENT_NESTED, call->name,
		   call->end >= agent_recording_since() ? call->end : agent_ticks(), 0,
		   (const int64_t[REQUEST_FIELDS]){
			   [REQUEST_ID] = (int64_t)request, [REQUEST_ACTION] = action});
}
