/* A CUDA program on the double, stepped through its standard input. */
#include <dlfcn.h>
#include <errno.h>
#include <gputrace.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/apps/cuda/profiler.h"
#include "tests/apps/cuda/script.h"
#include "tests/doubles/cupti/double.h"

#define CROWD_SIZE 4
#define STREAM ((cudaStream_t)21)

/* A kernel's handle is the address of its name. */
static const char *const kernels[] = {"_Z5scalePfi", "stencil", "reduce"};
static const dim3 grid = {2, 3, 4}, block = {32, 2, 1};
static int subscription;

static long init(const struct line *line)
{
	(void)line;
	errno = EDOM;
	cudaDeviceSynchronize();
	return errno == EDOM && !dlerror() ? getpid() : -1;
}

static int launch_one(const char *way, const void *kernel, long ns)
{
	void *arguments[] = {&ns};
	const cudaLaunchConfig_t runtime = {.gridDim = grid, .blockDim = block, .stream = STREAM};
	const CUlaunchConfig driver = {grid.x,	grid.y,	 grid.z,	   block.x,
				       block.y, block.z, .hStream = STREAM};

	if (strcmp(way, "driver") == 0)
		return cuLaunchKernel((CUfunction)kernel, grid.x, grid.y, grid.z, block.x, block.y,
				      block.z, 0, STREAM, arguments, NULL);
	if (strcmp(way, "driver-ex") == 0)
		return cuLaunchKernelEx(&driver, (CUfunction)kernel, arguments, NULL);
	if (strcmp(way, "ex") == 0)
		return cudaLaunchKernelExC(&runtime, kernel, arguments);
	return cudaLaunchKernel(kernel, grid, strcmp(way, "huge") == 0 ? (dim3){2048, 1, 1} : block,
				arguments, 0, STREAM);
}

/* launch KERNEL COUNT NS [WAY] */
static long launch(const struct line *line)
{
	int result = 0;

	for (long i = 0; i < line->number[1]; i++) {
		result |= launch_one(line->word[3], &kernels[line->number[0]], line->number[2]);
		cudaGetErrorName(cudaGetLastError());
	}
	return result;
}

/* distinct COUNT: so many kernels, each launched once */
static long launch_distinct(const struct line *line)
{
	int result = 0;

	for (long i = 0; i < line->number[0]; i++) {
		char *name;

		if (asprintf(&name, "_Z4stepILi%ldEEvPf", i) < 0)
			return -1;
		double_register(name, name);
		result |= launch_one("", name, 1000);
	}
	return result;
}

static void launch_three(void)
{
	launch(&(struct line){.word[3] = "", .number = {1, 3, 1000}});
}

static long launch_at_exit(const struct line *line)
{
	(void)line;
	return atexit(launch_three);
}

static void *launch_and_tell_tid(void *line)
{
	launch(line);
	return (void *)(intptr_t)gettid();
}

static long launch_on_thread(const struct line *line)
{
	pthread_t thread;
	void *tid;

	pthread_create(&thread, NULL, launch_and_tell_tid, (void *)line);
	pthread_join(thread, &tid);
	return (intptr_t)tid;
}

/* graph REPLAYS, of two kernels */
static long graph(const struct line *line)
{
	cudaGraphExec_t executable;
	cudaGraph_t captured;

	cudaStreamBeginCapture(STREAM, cudaStreamCaptureModeGlobal);
	launch_one("", &kernels[2], 3000);
	launch_one("", &kernels[2], 3000);
	cudaStreamEndCapture(STREAM, &captured);
	cudaGraphInstantiate(&executable, captured, 0);
	for (long i = 0; i < line->number[0]; i++)
		cudaGraphLaunch(executable, STREAM);
	return 0;
}

/* One kernel runs while another stream is being captured. */
static long launch_beside_capture(const struct line *line)
{
	long ns = 1000;
	cudaGraph_t captured;

	(void)line;
	cudaStreamBeginCapture(STREAM, cudaStreamCaptureModeGlobal);
	cudaLaunchKernel(&kernels[2], grid, block, (void *[]){&ns}, 0,
			 (cudaStream_t)DOUBLE_UNCAPTURED_STREAM);
	return cudaStreamEndCapture(STREAM, &captured);
}

static long copies(const struct line *line)
{
	(void)line;
	return cudaMemcpy(NULL, NULL, 100, cudaMemcpyHostToDevice) |
	       cudaMemcpy(NULL, NULL, 200, cudaMemcpyDeviceToHost) |
	       cudaMemcpy(NULL, NULL, 300, cudaMemcpyDeviceToDevice) |
	       cudaMemcpy(NULL, NULL, 400, cudaMemcpyHostToHost) |
	       cudaMemcpyPeer(NULL, 0, NULL, 1, 5L << 30) | cudaMemset(NULL, 0, 600);
}

static long synchronize(const struct line *line)
{
	return *line->word[0] ? cudaStreamSynchronize((cudaStream_t)line->number[0])
			      : cudaDeviceSynchronize();
}

static long query(const struct line *line)
{
	long result = 0;

	for (long i = 0; i < line->number[0]; i++)
		result = cudaStreamQuery(STREAM);
	return result;
}

static void *synchronize_after_launch(void *line)
{
	launch_one("", &kernels[1], DOUBLE_RUNS_UNTIL_RELEASED);
	return (void *)synchronize(line);
}

/* Another thread waits for a kernel, until `release`. */
static pthread_t stuck;

static long stick(const struct line *line)
{
	static struct line kept;

	kept = (struct line){.word = {*line->word[0] ? "stream" : ""}, .number = {line->number[0]}};
	return pthread_create(&stuck, NULL, synchronize_after_launch, &kept);
}

static void *call_that_blocks(void *is_copy)
{
	launch_one("", &kernels[1], DOUBLE_RUNS_UNTIL_RELEASED);
	return (void *)(long)(is_copy ? cudaMemcpyAsync(NULL, NULL, 1, cudaMemcpyDeviceToHost,
							STREAM)
				      : cudaFreeHost(NULL));
}

/* block IS-COPY: as `stick`, in another call */
static long block_in(const struct line *line)
{
	return pthread_create(&stuck, NULL, call_that_blocks, (void *)line->number[0]);
}

static long release(const struct line *line)
{
	double_release(0);
	return line->number[0] ? pthread_join(stuck, NULL) : 0;
}

/* Several threads launch until `disperse`. */
static pthread_t crowd[CROWD_SIZE];
static _Atomic bool disperses;

static void *launch_until_dispersed(void *unused)
{
	while (!disperses) {
		launch_one("", &kernels[1], 300000);
		cudaStreamSynchronize(STREAM);
	}
	return unused;
}

static long gather(const struct line *line)
{
	(void)line;
	for (int i = 0; i < CROWD_SIZE; i++)
		pthread_create(&crowd[i], NULL, launch_until_dispersed, NULL);
	return 0;
}

static long disperse(const struct line *line)
{
	(void)line;
	disperses = true;
	for (int i = 0; i < CROWD_SIZE; i++)
		pthread_join(crowd[i], NULL);
	return 0;
}

static void print_launch(const struct gputrace_launch *seen, void *user_data)
{
	const char *name = gputrace_kernel_name(seen->kernel);

	printf("%s %s %s %s %p %lu,%lu,%lu %lu,%lu,%lu\n", (char *)user_data, seen->api, seen->name,
	       name ? name : "-", seen->queue, seen->grid[0], seen->grid[1], seen->grid[2],
	       seen->block[0], seen->block[1], seen->block[2]);
}

static long subscribe(const struct line *line)
{
	if (line->number[0])
		return subscription = gputrace_subscribe(print_launch, "seen");
	gputrace_unsubscribe(subscription);
	return gputrace_kernel_name(&subscription) != NULL;
}

static long fork_and_exit(const struct line *line)
{
	const pid_t child = fork();
	int status;

	if (!child) {
		close(STDIN_FILENO);
		exit((int)line->number[0]);
	}
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* cupti FUNCTION [NUMBER]: one of the double's own */
static long ask_cupti(const struct line *line)
{
	void *library = dlopen(CUPTI_DOUBLE, RTLD_NOW);
	long (*function)(long) = dlsym(library, line->word[0]);

	return function(line->number[1]);
}

static long load_library(const struct line *line)
{
	return dlopen(line->word[0], RTLD_NOW) != NULL;
}

int main(void)
{
	static const struct command commands[] = {
		{"init", init},
		{"launch", launch},
		{"atexit", launch_at_exit},
		{"distinct", launch_distinct},
		{"thread", launch_on_thread},
		{"graph", graph},
		{"beside", launch_beside_capture},
		{"copies", copies},
		{"sync", synchronize},
		{"query", query},
		{"stick", stick},
		{"release", release},
		{"cupti", ask_cupti},
		{"subscribe", subscribe},
		{"fork", fork_and_exit},
		{"crowd", gather},
		{"disperse", disperse},
		{"profile", profile},
		{"block", block_in},
		{"load", load_library},
		{NULL, NULL},
	};

	for (size_t i = 0; i < sizeof(kernels) / sizeof(*kernels); i++)
		double_register(&kernels[i], kernels[i]);
	return run_script(commands);
}
