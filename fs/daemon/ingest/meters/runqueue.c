#include "fs/daemon/ingest/meters/runqueue.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"
#include "lib/text/units.h"

/* A short run is read at each drain, and a long one each second. */
#define LEAST_PERIOD_NS (150 * NS_PER_MS)
#define MOST_PERIOD_NS (950 * NS_PER_MS)
#define PERIODS_IN_A_RUN 16
#define MOST_THREADS_OF_A_CORE 8

/* False if the process has gone, or the kernel keeps no such figures. */
static bool read_times(const struct process *process, int64_t *running_ns, int64_t *queued_ns)
{
	SCOPED_BUFFER text = {0};
	char *rest =
		process->caller.pid ? proc_read(process->caller.pid, "schedstat", &text) : NULL;

	*running_ns = rest ? strtoll(rest, &rest, 10) : 0;
	*queued_ns = rest ? strtoll(rest, NULL, 10) : 0;
	return *running_ns > 0 || *queued_ns > 0;
}

void runqueue_begin(struct runqueue *runqueue, const struct process *process, uint64_t events)
{
	const int64_t now = process_now(process);

	*runqueue = (struct runqueue){now, now, .events = events};
	read_times(process, &runqueue->running_ns, &runqueue->queued_ns);
}

/* Named by its lowest CPU, which leads the list of its threads. */
static long core_of(int32_t cpu)
{
	SCOPED char *path =
		must_format("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
	SCOPED_BUFFER text = {0};

	return read_file(AT_FDCWD, path, 4 * KIB, &text) ? cpu
							 : strtol(buffer_text(&text), NULL, 10);
}

static void put_binding(struct buffer *out, pid_t pid)
{
	int32_t cpus[MOST_THREADS_OF_A_CORE];
	size_t count = 0;
	cpu_set_t set;

	if (sched_getaffinity(pid, sizeof(set), &set) || CPU_COUNT(&set) > MOST_THREADS_OF_A_CORE)
		return;
	for (size_t cpu = 0; count < (size_t)CPU_COUNT(&set); cpu++)
		if (CPU_ISSET(cpu, &set)) {
			cpus[count++] = (int32_t)cpu;
			if (count > 1 && core_of(cpus[0]) != core_of((int32_t)cpu))
				return;
		}
	if (count == 1 || (count && (long)count < sysconf(_SC_NPROCESSORS_ONLN)))
		format_rank_list(out, cpus, count, SIZE_MAX);
}

static int32_t own_number_of(pid_t pid)
{
	pid_t ids[PID_LEVELS_MAX];
	const size_t count = proc_nested_ids(pid, ids);

	return count ? ids[count - 1] : pid;
}

void runqueue_take(struct runqueue *runqueue, const struct process *process, uint64_t events,
		   struct recorder *recorder)
{
	const bool has_worked = events != runqueue->events;
	const int64_t now = process_now(process);
	int64_t running_ns, queued_ns;
	SCOPED_BUFFER cpus = {0};

	runqueue->events = events;
	if (!has_worked ||
	    now - runqueue->read_ns < clamp((now - runqueue->began_ns) / PERIODS_IN_A_RUN,
					    LEAST_PERIOD_NS, MOST_PERIOD_NS) ||
	    !read_times(process, &running_ns, &queued_ns) || running_ns < runqueue->running_ns ||
	    queued_ns < runqueue->queued_ns)
		return;
	runqueue->thread = runqueue->thread ?: own_number_of(process->caller.pid);
	put_binding(&cpus, process->caller.pid);
	recorder_add_own(
		recorder,
		&(struct event){
			.type = EVENT_RUNQUEUE,
			.ts = now,
			.name = &name_empty,
			.process = &process->info,
			.field = {[RUNQUEUE_THREAD].integer = runqueue->thread,
				  [RUNQUEUE_PERIOD].integer = now - runqueue->read_ns,
				  [RUNQUEUE_RUNNING].integer = running_ns - runqueue->running_ns,
				  [RUNQUEUE_QUEUED].integer = queued_ns - runqueue->queued_ns,
				  [RUNQUEUE_CPUS].text =
					  name_pool_text(process->name_pool, buffer_text(&cpus))},
		});
	runqueue->read_ns = now;
	runqueue->running_ns = running_ns;
	runqueue->queued_ns = queued_ns;
}
