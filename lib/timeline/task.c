#include "lib/timeline/task.h"

#include <errno.h>

#include "lib/abi/limits.h"
#include "lib/store/space.h"

#define SPARE_BYTES_MAX (256 * MIB)

void task_begin(struct export_task *task, unsigned effort_total)
{
	/* Stores stop at the reserve, so an export that reached it would cost them events. */
	const uint64_t share = space_available(task->folder) / 8;

	task->spare_bytes = share < SPARE_BYTES_MAX ? share : SPARE_BYTES_MAX;
	task->effort_done = task->effort_now = 0;
	task->effort_total = effort_total;
}

void task_begin_stage(struct export_task *task, unsigned effort)
{
	task->effort_done += task->effort_now;
	task->effort_now = effort;
}

int task_advance(const struct export_task *task, uint64_t done, uint64_t total)
{
	const double share = done < total ? (double)done / (double)total : 1;
	const double effort = task->effort_done + share * task->effort_now;

	if (task->progress &&
	    !task->progress(task->context, (int)(1000 * effort / task->effort_total)))
		return -ECANCELED;
	return task_room(task) ? 0 : -ENOSPC;
}

uint64_t task_room(const struct export_task *task)
{
	const uint64_t available = space_available(task->folder);

	return available > task->spare_bytes ? available - task->spare_bytes : 0;
}
