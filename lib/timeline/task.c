#include "lib/timeline/task.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/store/space.h"
#include "lib/text/units.h"

#define SPARE_BYTES_MAX (256 * MIB)

void task_begin(struct task *task, unsigned effort_total)
{
	/* Stores stop at the reserve, so a task that reached it would cost them events. */
	const uint64_t share = space_available(task->folder) / 8;

	task->spare_bytes = share < SPARE_BYTES_MAX ? share : SPARE_BYTES_MAX;
	task->began_ns = monotonic_ns();
	task->effort_done = task->effort_now = 0;
	task->effort_total = effort_total;
}

void task_begin_stage(struct task *task, unsigned effort)
{
	task->effort_done += task->effort_now;
	task->effort_now = effort;
}

unsigned task_split_stage(struct task *task)
{
	const unsigned second = task->effort_now / 2;

	task->effort_now -= second;
	return second;
}

int task_advance(const struct task *task, uint64_t done, uint64_t total)
{
	const double share = done < total ? (double)done / (double)total : 1;
	const double effort = task->effort_done + share * task->effort_now;

	if (task->progress &&
	    !task->progress(task->context, (int)(1000 * effort / task->effort_total)))
		return -ECANCELED;
	if (task->limit_ns && monotonic_ns() - task->began_ns > task->limit_ns)
		return -ETIME;
	return task->memory_bytes > TASK_MEMORY_BYTES ? -ENOMEM : 0;
}

uint64_t task_room(const struct task *task)
{
	const uint64_t available = space_available(task->folder);

	return available > task->spare_bytes ? available - task->spare_bytes : 0;
}

int task_explain(const struct task *task, int error, const char *what, struct failure *why)
{
	if (error == -ECANCELED)
		return FAIL(why, ECANCELED, "%s was cancelled", what);
	what = task->making ?: what;
	if (error == -ENOSPC)
		return FAIL(
			why, ENOSPC,
			"no space for %s beside the store; free some, or ask for less with 'last', 'from', 'to' or 'ranks'",
			what);
	if (error == -ETIME)
		return FAIL(why, ETIME, "%s takes more than %s to make", what,
			    readable_duration((double)task->limit_ns).text);
	if (task->memory_bytes > TASK_MEMORY_BYTES)
		return FAIL(why, ENOMEM, "%s needs more than %s of memory", what,
			    readable_size(TASK_MEMORY_BYTES).text);
	return FAIL(why, -error, "cannot make %s: %s", what,
		    why->text[0] ? why->text : strerror(-error));
}
