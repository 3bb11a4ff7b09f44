#include "agent/mpi/backend/call.h"

#include <stdlib.h>

#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/outbox.h"
#include "agent/mpi/callers.h"

/* A callback's call is traced. It sets aside what the call under way will need again. */
static bool admit_nested(struct call *call)
{
	const uint32_t epoch = agent_epoch;

	if (mpi_self.frame == FRAME_ALL_NESTED ||
	    mpi_is_librarys_call(hook_door(API_MPI), mpi_self.caller) || world.epoch != epoch ||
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

void call_resume_outer(struct outer_call outer)
{
	free(mpi_self.scratch.memory);
	mpi_self.scratch = outer.scratch;
	mpi_self.is_hushed = outer.is_hushed;
	if (!(outer.flags & WAIT_IN_CALL) || outer.flags & WAIT_POLLING)
		return;
	call_targets()[0] = outer.target;
	agent_wait_begin(&agent_self, API_MPI, outer.name, outer.since,
			 outer.flags | (outer.target_count > 1 ? WAIT_TRUNCATED : 0),
			 outer.target_count > 0);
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
