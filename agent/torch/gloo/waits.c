/* The hooks that see gloo's operations end, and the program wait for them. */
#include "agent/torch/gloo/flights.h"
#include "agent/torch/guard.h"
#include "agent/torch/library.h"

static void *before_finish(const uintptr_t *arguments)
{
	flight_finish((const void *)arguments[0], false);
	return NULL;
}

static void *before_failure(const uintptr_t *arguments)
{
	flight_finish((const void *)arguments[0], true);
	return NULL;
}

HOOK_MANGLED(&gloo_preludes, GLOO_FINISH, before_finish);
HOOK_MANGLED(&gloo_preludes, GLOO_FAIL, before_failure);

struct wait {
	struct guard guard;
	void *real, *object;
	int64_t timeout_ms;
	bool result;
	struct awaiting awaiting;
};

static void run_work_wait(struct guard *guard)
{
	struct wait *wait = (struct wait *)guard;

	wait->result = ((bool (*)(void *, int64_t))wait->real)(wait->object, wait->timeout_ms);
}

static void run_finalize(struct guard *guard)
{
	const struct wait *wait = (struct wait *)guard;

	((void (*)(void *))wait->real)(wait->object);
}

static void wait_has_thrown(struct guard *guard)
{
	flights_awaited(&((struct wait *)guard)->awaiting, true, -1);
}

static bool await(struct wait wait, const void *work, bool is_receive)
{
	/* Only a process that has joined has flights. */
	struct agent_thread *thread = agent_state == AGENT_TRACED ? agent_thread() : NULL;

	if (!thread || !flights_await(thread, work, &wait.awaiting)) {
		wait.guard.run(&wait.guard);
		return wait.result;
	}
	wait.guard.thrown = wait_has_thrown;
	guard_run(&wait.guard);
	flights_awaited(&wait.awaiting, work && !wait.result,
			is_receive && torch.source_of ? torch.source_of(wait.object) : -1);
	return wait.result;
}

static struct wait wait_for_work(void *work, int64_t timeout_ms)
{
	return (struct wait){.guard.run = run_work_wait,
			     .real = hook_door(API_GLOO)->real,
			     .object = work,
			     .timeout_ms = timeout_ms};
}

static bool wait_work(void *work, int64_t timeout_ms)
{
	return await(wait_for_work(work, timeout_ms), work, false);
}

static bool wait_receive(void *work, int64_t timeout_ms)
{
	return await(wait_for_work(work, timeout_ms), work, true);
}

/* DistributedDataParallel waits here for its gradients, and for no Work. */
static void finalize_backward(void *reducer)
{
	await((struct wait){.guard.run = run_finalize,
			    .real = hook_door(API_GLOO)->real,
			    .object = reducer},
	      NULL, false);
}

HOOK_MANGLED(&gloo_wrappers, WORK_WAIT, wait_work);
HOOK_MANGLED(&gloo_wrappers, GLOO_SEND_WAIT, wait_work);
HOOK_MANGLED(&gloo_wrappers, GLOO_RECV_WAIT, wait_receive);
HOOK_MANGLED(&gloo_wrappers, REDUCER_FINALIZE, finalize_backward);
