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
	uint8_t depths[PHASE_COUNT];
};
DEFINE_LOCAL(phases)

/* The name and site of the backward pass that is running, and the thread that began it. */
static _Atomic uint32_t backward, backward_tid;

uint32_t phase_sited(enum phase phase)
{
	return agent_sited(agent_name_cached(names[phase]));
}

void phase_begin(struct agent_thread *thread, enum phase phase)
{
	uint8_t *depths = own_phases()->depths;
	uint32_t none = NAME_NONE;

	if (!thread || depths[phase] == UINT8_MAX || depths[phase]++)
		return;

	const uint32_t name = phase_sited(phase);

	/* Reentrant checkpointing begins another pass inside the first, on the device's thread. */
	if (phase == PHASE_BACKWARD && atomic_compare_exchange_strong(&backward, &none, name))
		backward_tid = thread->tid;
	agent_range_push(thread, API_TORCH, phase, agent_records(API_TORCH), name);
}

void phase_end(struct agent_thread *thread, enum phase phase)
{
	uint8_t *depths = own_phases()->depths;

	if (!depths[phase] || --depths[phase])
		return;
	if (phase == PHASE_BACKWARD && (!thread || backward_tid == thread->tid))
		backward = backward_tid = 0;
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
