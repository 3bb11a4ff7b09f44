/*
 * export_bench FOLDER [EVENTS [FORMAT...]] makes a store in FOLDER, as of 8 ranks that launch
 * kernels and exchange halos, and measures each export in a process of its own. It leaves the
 * results in FOLDER/FORMAT.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "tests/apps/export/made_store.h"

#define RANKS 8
#define KERNEL_NAMES 40
#define EVENTS_PER_STEP 10
#define STEP_NS 100000
/* The daemon drains one ring at a time, so a store holds stretches of each rank in turn. */
#define STEPS_PER_DRAIN 500

struct rank {
	struct made_store *made;
	struct process_info process;
	int64_t step_ns;
	unsigned seed;
};

/* Times are in thousandths of a step, and get some noise. */
static void add(struct rank *rank, const char *name, int64_t from, int64_t to, struct event event)
{
	event.name = name_pool_text(&rank->made->names, name);
	event.process = &rank->process;
	event.tid = rank->process.pid;
	event.ts = rank->step_ns + from * (STEP_NS / 1000) + rand_r(&rank->seed) % 400;
	event.dur = to > from ? (to - from) * (STEP_NS / 1000) + rand_r(&rank->seed) % 400 : 0;
	made_store_add(rank->made, &event);
}

static void add_step(struct rank *rank, int64_t step)
{
	const int64_t next = (rank->process.rank + 1) % RANKS;
	const int64_t previous = (rank->process.rank + RANKS - 1) % RANKS;

	rank->step_ns = step * STEP_NS;
	for (int64_t i = 0; i < 2; i++) {
		const int64_t corr = 2 * step + i + 1;
		char name[64];

		snprintf(name, sizeof(name), "stencil<%d>(float*, int)",
			 (int)(corr % KERNEL_NAMES));
		add(rank, "cudaLaunchKernel", 10 + 50 * i, 50 + 50 * i,
		    (struct event){.type = EVENT_CALL, .api = API_CUDA, .field = {{corr}}});
		add(rank, name, 70 + 250 * i, 300 + 250 * i,
		    (struct event){.type = EVENT_KERNEL,
				   .api = API_CUDA,
				   .field = {{0}, {1}, {512}, {8}, {1}, {256}, {1}, {1}, {corr}}});
	}
	add(rank, "cudaMemcpy", 570, 620,
	    (struct event){
		    .type = EVENT_COPY, .api = API_CUDA, .field = {{COPY_D2H}, {65536}, {0}, {1}}});
	add(rank, "MPI_Send", 640, 680,
	    (struct event){.type = EVENT_SEND, .api = API_MPI, .field = {{next}, {7}, {65536}}});
	add(rank, "MPI_Recv", 690, 800,
	    (struct event){
		    .type = EVENT_RECV, .api = API_MPI, .field = {{previous}, {7}, {65536}}});
	add(rank, "MPI_Allreduce", 810, 950,
	    (struct event){.type = EVENT_COLL,
			   .api = API_MPI,
			   .field = {{0}, {step + 1}, {8}, {-1}, {RANKS}}});
	add(rank, "residual", 960, 960,
	    (struct event){.type = EVENT_COUNTER,
			   .api = API_USER,
			   .field = {{.real = 1 / (double)(step + 1)}}});
	add(rank, "step", 0, 990, (struct event){.type = EVENT_RANGE, .api = API_USER});
}

static void fill(struct made_store *made, int64_t steps)
{
	struct rank rank = {.made = made,
			    .process = {.job = 1,
					.host = name_pool_text(&made->names, "node"),
					.command = name_pool_text(&made->names, "./solver")}};

	for (int64_t first = 0; first < steps; first += STEPS_PER_DRAIN) {
		for (int32_t i = 0; i < RANKS; i++) {
			rank.process.rank = i;
			rank.process.pid = 1000 + i;
			rank.process.key = (uint64_t)rank.process.pid;
			for (int64_t step = first; step < first + STEPS_PER_DRAIN && step < steps;
			     step++)
				add_step(&rank, step);
		}
	}
	made_store_end_block(made);
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void measure(struct made_store *made, const char *folder, const char *format, int64_t events)
{
	const int64_t began_ns = monotonic_ns();
	struct rusage usage;
	int status;

	fflush(stdout);

	const pid_t child = fork();

	if (!child) {
		made_store_export(made, must_format("export %s", format),
				  (struct task){.folder = must_format("%s/%s", folder, format)});
		_exit(0);
	}
	if (child < 0 || wait4(child, &status, 0, &usage) < 0 || status)
		errx(1, "the export to %s failed", format);

	const double wall_s = (double)(monotonic_ns() - began_ns) / NS_PER_S;
	const double cpu_s = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);

	printf("%-8s %10" PRId64 " %12.0f %16.0f %10ld\n", format, events, (double)events / wall_s,
	       (double)events / cpu_s, usage.ru_maxrss * 1024);
}

int main(int argc, char **argv)
{
	const int64_t steps =
		(argc > 2 ? strtoll(argv[2], NULL, 10) : 10000000) / (RANKS * EVENTS_PER_STEP);
	const int64_t events = steps * RANKS * EVENTS_PER_STEP;
	struct made_store made;

	if (argc < 2 || steps <= 0)
		errx(2, "usage: export_bench FOLDER [EVENTS [FORMAT...]]");

	char *store = must_format("%s/store", argv[1]);

	if (!access(store, F_OK))
		errx(1, "%s is there already", store);
	made_store_open(&made, store);
	fill(&made, steps);
	printf("FORMAT       EVENTS EVENTS_PER_S EVENTS_PER_CPU_S PEAK_BYTES\n");
	for (int i = 3; i < argc; i++)
		measure(&made, argv[1], argv[i], events);
	for (unsigned i = 0; argc <= 3 && i < export_format_count; i++)
		measure(&made, argv[1], export_formats[i].name, events);
	made_store_close(&made);
	free(store);
	return 0;
}
