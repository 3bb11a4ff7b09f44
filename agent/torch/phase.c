#include "agent/torch/phase.h"

#include "agent/core/base/identity.h"
#include "agent/core/base/names.h"
#include "agent/markers/ranges.h"
#include "agent/torch/local.h"

static const char *const names[PHASE_COUNT] = {
	[PHASE_FORWARD] = "forward",
	[PHASE_BACKWARD] = "backward",
	[PHASE_OPTIMIZER] = "optimizer",
	[PHASE_DATA] = "data",
	[PHASE_CHECKPOINT] = "checkpoint",
	[PHASE_COMPILE] = "compile",
	[PHASE_GC] = "gc",
};

struct phases {
	uint32_t epoch;
	uint8_t depths[PHASE_COUNT];
	bool marks_forward; /* PyTorch does so for this thread's model */
	/* What is a plain model's forward pass, if a backward pass or a message comes next. */
	uint32_t forward_name;
	uint64_t forward_start; /* ticks, or 0 */
};
DEFINE_LOCAL(phases)

/* The name and site of the backward pass that is running, and the thread that began it. */
static _Atomic uint32_t backward, backward_tid;

uint32_t phase_sited(enum phase phase)
{
	return agent_sited(agent_name_cached(names[phase]));
}

void phase_note_differentiable(void)
{
	/* A process does not join for this, which a loader's worker may do too. */
	if (agent_state != AGENT_TRACED || !agent_records(API_TORCH))
		return;

	struct phases *own = own_phases();

	if (own->forward_start || own->marks_forward || own->depths[PHASE_DATA] ||
	    own->depths[PHASE_COMPILE] || backward_is_running() || !agent_thread())
		return;
	own->forward_name = phase_sited(PHASE_FORWARD);
	own->forward_start = agent_ticks();
}

void phase_end_plain_forward(struct agent_thread *thread)
{
	struct phases *own = own_phases();

	if (thread && own->forward_start)
		agent_emit(thread, EVENT_RANGE, API_TORCH, 0, own->forward_name, own->forward_start,
			   agent_ticks(), NULL);
	own->forward_start = 0;
}

void phase_begin(struct agent_thread *thread, enum phase phase)
{
	struct phases *own = own_phases();
	uint32_t none = NAME_NONE;

	if (!thread || own->depths[phase] == UINT8_MAX || own->depths[phase]++)
		return;
	/* The compiler traces the other phases, and does not run them. */
	if (own->depths[PHASE_COMPILE] && phase != PHASE_COMPILE && phase != PHASE_GC)
		return;
	own->marks_forward |= phase == PHASE_FORWARD;
	if (phase == PHASE_BACKWARD)
		phase_end_plain_forward(thread);
	else if (phase != PHASE_GC)
		own->forward_start = 0;
	/* An exception may have skipped FSDP's marks of its end. */
	if (phase == PHASE_OPTIMIZER)
		phase_abandon(thread, PHASE_FORWARD);

	const uint32_t name = phase_sited(phase);

	/* Reentrant checkpointing begins another pass inside the first, on the device's thread. */
	if (phase == PHASE_BACKWARD && atomic_compare_exchange_strong(&backward, &none, name))
		backward_tid = thread->tid;
	agent_range_push(thread, API_TORCH, phase, agent_records(API_TORCH), name);
}

void phase_end(struct agent_thread *thread, enum phase phase)
{
	struct phases *own = own_phases();

	/* Also of a pass that began in an earlier session, and so has no depth. */
	if (phase == PHASE_BACKWARD && own->depths[phase] <= 1 &&
	    (!thread || backward_tid == thread->tid))
		backward = backward_tid = 0;
	if (!own->depths[phase] || --own->depths[phase])
		return;
	if (phase != PHASE_GC)
		own->forward_start = 0;
	if (thread)
		agent_range_pop(thread, API_TORCH, phase);
}

void phase_abandon(struct agent_thread *thread, enum phase phase)
{
	uint8_t *depths = own_phases()->depths;

	depths[phase] = depths[phase] != 0;
	phase_end(thread, phase);
}

bool backward_is_running(void)
{
	return backward != NAME_NONE;
}

uint32_t torch_sited(const char *name)
{
	const uint32_t id = agent_name_cached(name), began = backward;

	return began && !own_phases()->depths[PHASE_BACKWARD] ? agent_sited_as(id, began)
							      : agent_sited(id);
}
