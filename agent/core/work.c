#include "agent/core/work.h"

#include "agent/core/sites/sites.h"

void agent_emit_work(struct agent_thread *thread, enum api api, unsigned flags,
		     const struct agent_work *work, const struct work_run *run)
{
	const uint32_t name = agent_sited_as(work->name, run->call);

	if (work->type == EVENT_COPY) {
		agent_emit_as(thread, run->tid, EVENT_COPY, api, flags, name, run->start, run->end,
			      (const int64_t[COPY_FIELDS]){
				      [COPY_KIND] = work->kind,
				      [COPY_BYTES] = (int64_t)work->bytes,
				      [COPY_DEVICE] = run->device,
				      [COPY_QUEUE] = run->queue,
				      [COPY_CORR] = run->corr,
				      [COPY_TIMING] = run->timing,
			      });
		return;
	}
	agent_emit_as(thread, run->tid, EVENT_KERNEL, api, flags, name, run->start, run->end,
		      (const int64_t[KERNEL_FIELDS]){
			      [KERNEL_DEVICE] = run->device,
			      [KERNEL_QUEUE] = run->queue,
			      [KERNEL_GRID_X] = (int64_t)work->grid[0],
			      [KERNEL_GRID_Y] = (int64_t)work->grid[1],
			      [KERNEL_GRID_Z] = (int64_t)work->grid[2],
			      [KERNEL_BLOCK_X] = (int64_t)work->block[0],
			      [KERNEL_BLOCK_Y] = (int64_t)work->block[1],
			      [KERNEL_BLOCK_Z] = (int64_t)work->block[2],
			      [KERNEL_CORR] = run->corr,
			      [KERNEL_TIMING] = run->timing,
			      [KERNEL_GRAPH] = run->graph,
			      [KERNEL_FUNCTION_TYPE] = work->function_type,
		      });
}
