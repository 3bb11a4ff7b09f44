#include "fs/daemon/ingest/meters/tallies.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/daemon/ingest/meters/device_use.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"
#include "lib/counters/processor.h"

/* For a thread that was there at the start, and those that it has made since. */
struct thread_tally {
	int fd;
	struct processor_count last;
};

struct tally {
	struct processor_counter counter;
	struct thread_tally *threads;
	size_t thread_count;
	int64_t read_ns; /* `ts` */
};

struct tallies {
	struct tally *items;
	size_t count;
};

static void close_tally(const struct tally *tally)
{
	for (size_t i = 0; i < tally->thread_count; i++)
		close(tally->threads[i].fd);
	free(tally->threads);
}

static int open_thread(struct tally *tally, const struct process *process, const char *thread,
		       struct failure *why)
{
	SCOPED char *path = must_format("/proc/%d/task/%s", process->caller.pid, thread);
	const int fd = processor_counter_open(&tally->counter, (pid_t)strtol(thread, NULL, 10),
					      process->caller.uid, why);
	struct rlimit files = {0};

	if (fd < 0)
		return fd == -ESRCH ? 0 : fd;
	/* If the thread has ended since it was listed, its number may be a stranger's by now. */
	if (access(path, F_OK))
		return close(fd);
	ARRAY_PUSH(tally->threads, tally->thread_count)->fd = fd;
	getrlimit(RLIMIT_NOFILE, &files);
	return (rlim_t)fd < files.rlim_cur / 2
		       ? 0
		       : FAIL(why, EMFILE,
			      "it takes a descriptor for each thread, and the daemon has "
			      "used half of its `ulimit -n`");
}

static int open_tally(struct tally *tally, const struct process *process, const char *name,
		      struct failure *why)
{
	struct listing threads = {0};
	int error = processor_counter_find(&tally->counter, name, why);

	if (!error && !process->caller.pid)
		error = FAIL(why, ESRCH, "the daemon cannot see into its PID namespace");
	if (!error)
		list_folder(AT_FDCWD, proc_path(process->caller.pid, "task").text, &threads);
	for (size_t i = 0; i < threads.count && !error; i++)
		error = open_thread(tally, process, threads.names[i], why);
	listing_free(&threads);
	tally->read_ns = process_now(process);
	return error;
}

struct tallies *tallies_open(const struct process *process, const struct count_request *request)
{
	struct tallies *tallies = must_calloc(1, sizeof(*tallies));
	struct failure why;

	for (size_t i = 0; i < request->count; i++) {
		struct tally tally = {0};

		if (!open_tally(&tally, process, request->names[i], &why)) {
			*ARRAY_PUSH(tallies->items, tallies->count) = tally;
			continue;
		}
		close_tally(&tally);
		failure_set(&why, "%s is not counted: %s", request->names[i], why.text);
		process_raise_blind(process, request->names[i], why.text);
	}
	return tallies;
}

/* False if the counter has not had its turn on the processor, so that nothing is known. */
static bool read_tally(struct tally *tally, double *value)
{
	bool has_run = false, has_waited = false;

	*value = 0;
	for (size_t i = 0; i < tally->thread_count; i++) {
		struct processor_count now, *last = &tally->threads[i].last;

		if (read(tally->threads[i].fd, &now, sizeof(now)) != sizeof(now))
			continue;
		if (now.running_ns == last->running_ns) {
			has_waited |= now.enabled_ns != last->enabled_ns;
			continue;
		}
		*value += round((double)(now.value - last->value) *
				((double)(now.enabled_ns - last->enabled_ns) /
				 (double)(now.running_ns - last->running_ns)));
		*last = now;
		has_run = true;
	}
	return has_run || (tally->thread_count && !has_waited);
}

void tallies_take(struct tallies *tallies, const struct process *process, struct recorder *recorder)
{
	struct device_use use;
	const bool runs_kernels = process_uses_device(process, ADDRESS_OF_PROCESSORS, &use);
	const int64_t now = process_now(process);

	for (struct tally *tally = tallies->items; tally < tallies->items + tallies->count;
	     tally++) {
		struct event event = {
			.type = EVENT_COUNTER,
			.api = runs_kernels ? use.api : API_NONE,
			.ts = now,
			.name = name_pool_text(process->name_pool, tally->counter.name),
			.process = &process->info,
			.field = {[COUNTER_PERIOD].integer = now - tally->read_ns,
				  [COUNTER_KERNELS_ON].integer = runs_kernels ? 1 + use.number : 0},
		};

		if (now <= tally->read_ns || !read_tally(tally, &event.field[COUNTER_VALUE].real))
			continue;
		recorder_add_own(recorder, &event);
		tally->read_ns = now;
	}
}

void tallies_close(struct tallies *tallies)
{
	for (size_t i = 0; i < tallies->count; i++)
		close_tally(&tallies->items[i]);
	free(tallies->items);
	free(tallies);
}
