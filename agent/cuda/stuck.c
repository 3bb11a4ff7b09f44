/*
 * CUPTI holds back a buffer in which a stuck kernel has a place, and forcing it out would lose that
 * kernel's times. But a copy of the buffer shows the kernels that have ended, so the oldest launch
 * that has no record anywhere is the stuck one. Nothing promises what a held buffer shows, so only
 * ids are taken from it, and a kernel is named only if they leave no doubt.
 */
#include "agent/cuda/stuck.h"

#include <stdlib.h>

#include "agent/core/runtime.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/cupti/buffers.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/origins.h"

#define LOOK_POLLS (500 * NS_PER_MS / AGENT_POLL_NS)
#define BUFFERS_READ 16
#define CUPTI_13 130000 /* seen on a device to show them */

static _Atomic uint32_t stuck_name;
static bool has_shown_ended_kernels;

uint32_t cuda_stuck_kernel(void)
{
	return stuck_name;
}

static void note_ended(uint8_t *records, size_t size)
{
	CUpti_Activity *record = NULL;

	while (!cupti.ActivityGetNextRecord(records, size, &record) && record->kind) {
		const CUpti_ActivityKernel9 *kernel = (const void *)record;
		struct cuda_origin *origin =
			record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->end
				? cuda_origin_of(kernel->correlationId)
				: NULL;

		if (origin)
			origin->has_ended = has_shown_ended_kernels = true;
	}
}

static uint32_t oldest_unended(void)
{
	const struct cuda_origin *oldest = NULL, *before = NULL;
	unsigned count = 0;

	for (const struct cuda_origin *at = NULL; (at = cuda_origin_next_due(at));) {
		if (at->has_ended || cuda_is_nccl_kernel(at->name))
			continue;
		count++;
		if (!oldest || at->ticks < oldest->ticks)
			oldest = at;
	}
	for (const struct cuda_origin *at = NULL; oldest && (at = cuda_origin_next_due(at));)
		if (at->ticks < oldest->ticks && (!before || at->ticks > before->ticks))
			before = at;
	/* A graph has no name, and may be stuck halfway although some of its kernels have ended. */
	if (!oldest || (before && !before->name))
		return NAME_NONE;
	return count == 1 || has_shown_ended_kernels || cupti.version >= CUPTI_13 ? oldest->name
										  : NAME_NONE;
}

void cuda_stuck_look(void)
{
	const unsigned delivered = cuda_activity_delivered();
	static unsigned delivered_before, quiet_polls;
	unsigned buffers = 0;
	uint8_t *copy;
	size_t size;

	if (delivered != delivered_before || !cuda_activity_awaits_kernels()) {
		delivered_before = delivered;
		quiet_polls = 0;
		stuck_name = NAME_NONE;
	}
	if (++quiet_polls % LOOK_POLLS)
		return;
	while (buffers < BUFFERS_READ && (copy = cuda_buffer_copy(buffers++, &size))) {
		note_ended(copy, size);
		free(copy);
	}
	stuck_name = oldest_unended();
}
