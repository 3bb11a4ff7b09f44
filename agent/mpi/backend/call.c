#include "agent/mpi/backend/call.h"

#include <stdlib.h>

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
