/*
 * CUPTI holds back a stuck kernel's record and its neighbours, and forcing them out would lose
 * their times. So this reads copies of the buffers that it holds. Nothing promises what they show,
 * so only ids are taken from them, and a kernel is named only if they leave no doubt.
 */
#include "agent/cuda/stuck.h"

#include <stdlib.h>

#include "agent/core/runtime.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/cupti/buffers.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/origins.h"

#define LOOK_POLLS (500 * NS_PER_MS / AGENT_POLL_NS)
#define BUFFERS_READ 16

struct untimed {
	uint32_t oldest; /* its correlation id */
	unsigned count;	 /* apart from NCCL's */
};

static _Atomic uint32_t stuck_name;
/* A held record has had times, so one without has not ended. Otherwise any of them may have. */
static bool times_come_early;

uint32_t cuda_stuck_kernel(void)
{
	return stuck_name;
}

static uint32_t name_of(uint32_t corr)
{
	const struct cuda_origin *origin = cuda_origin_of(corr);

	return origin ? origin->name : NAME_NONE;
}

static void read_copy(uint8_t *records, size_t size, struct untimed *untimed)
{
	CUpti_Activity *record = NULL;

	while (!cupti.ActivityGetNextRecord(records, size, &record) && record->kind) {
		const CUpti_ActivityKernel9 *kernel = (const void *)record;

		if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			continue;
		times_come_early |= kernel->end != 0;
		if (kernel->end || cuda_is_nccl_kernel(name_of(kernel->correlationId)))
			continue;
		if (!untimed->count++ || (int32_t)(kernel->correlationId - untimed->oldest) < 0)
			untimed->oldest = kernel->correlationId;
	}
}

void cuda_stuck_look(unsigned delivered)
{
	static unsigned delivered_before, quiet_polls;
	struct untimed untimed = {0};
	uint8_t *copy;
	size_t size;

	if (delivered != delivered_before) {
		delivered_before = delivered;
		quiet_polls = 0;
		stuck_name = NAME_NONE;
	}
	if (++quiet_polls % LOOK_POLLS)
		return;
	for (unsigned i = 0; i < BUFFERS_READ && (copy = cuda_buffer_copy(i, &size)); i++) {
		read_copy(copy, size, &untimed);
		free(copy);
	}
	stuck_name = untimed.count == 1 || times_come_early ? name_of(untimed.oldest) : NAME_NONE;
}
