#include "agent/core/base/state.h"

static struct page_control idle_control;

struct agent_lock state_lock;
_Atomic enum agent_state agent_state;
_Atomic uint32_t agent_epoch = 1;
struct page *agent_page;
struct rule_page *agent_rules;
struct page_control *_Atomic agent_control = &idle_control;
_Atomic pid_t agent_traced_pid;
_Thread_local bool is_link_thread;

bool await_change(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns)
{
	const int64_t deadline = monotonic_ns() + timeout_ns;

	for (; *word == seen && timeout_ns > 0; timeout_ns = deadline - monotonic_ns())
		futex_wait(word, seen, timeout_ns);
	return *word != seen;
}

void agent_count_lost(uint64_t count)
{
	if (agent_state == AGENT_TRACED)
		agent_page->status.lost += count;
}

void agent_cancel_events(int64_t count)
{
	if (agent_state == AGENT_TRACED)
		agent_page->status.events_due -= count;
}
