/*
 * One rank of an NCCL job: ranks SCENARIO RANK SIZE ID-FILE. The scenarios are at the end.
 * It prints "ready" when it has nothing left to do but what hangs, and ends with its input.
 */
#include <chrono>
#include <cstring>
#include <dlfcn.h>
#include <nccl.h>
#include <string>
#include <unistd.h>

#include "common.cuh"

constexpr size_t COUNT = 1024;
constexpr int REPLAYS = 3, TIMED_CALLS = 200;

static int rank, size;
static ncclUniqueId id;
static ncclComm_t world;
static cudaStream_t stream;
static float *values;

/* The double runs no device code, so it must be told how long NCCL's next kernels take. */
extern "C" void double_nccl_kernels_take(long ns) __attribute__((weak));
extern "C" long double_release(long unused) __attribute__((weak));

static void succeed(ncclResult_t result, const char *call)
{
	while (result == ncclInProgress)
		ncclCommGetAsyncError(world, &result);
	if (result == ncclSuccess)
		return;
	printf("rank %d: %s: %s\n", rank, call, ncclGetErrorString(result));
	exit(EXIT_FAILURE);
}
#define NCCL(call) succeed((call), #call)

static void share_id(const std::string &path)
{
	FILE *file;

	if (rank == 0) {
		NCCL(ncclGetUniqueId(&id));
		file = fopen((path + ".new").c_str(), "w");
		fwrite(&id, sizeof(id), 1, file);
		fclose(file);
		rename((path + ".new").c_str(), path.c_str());
		return;
	}
	while (!(file = fopen(path.c_str(), "r")))
		usleep(10000);
	if (fread(&id, sizeof(id), 1, file) != 1)
		exit(EXIT_FAILURE);
	fclose(file);
}

static void ready()
{
	puts("ready");
}

static void expect_hang()
{
	if (double_nccl_kernels_take)
		double_nccl_kernels_take(STUCK);
	ready();
}

static void all_reduce(ncclComm_t comm)
{
	NCCL(ncclAllReduce(values, values, COUNT, ncclFloat, ncclSum, comm, stream));
}

static void join_world(int blocking = 1)
{
	ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

	config.blocking = blocking;
	NCCL(ncclCommInitRankConfig(&world, size, id, rank, &config));
}

/* The first collective connects the ranks, and waits for them on the host. */
static void warm_up()
{
	join_world();
	all_reduce(world);
	CHECK(cudaDeviceSynchronize());
}

/* Even and odd ranks, each in falling order, so that no rank keeps its number. */
static ncclComm_t halves()
{
	ncclComm_t half;

	NCCL(ncclCommSplit(world, rank % 2, -rank, &half, nullptr));
	return half;
}

/* Ranks 2 and 3 send to ranks 0 and 1. */
static void pass_down(ncclComm_t half)
{
	if (rank >= 2)
		NCCL(ncclSend(values, 5, ncclFloat, 1, half, stream));
	else
		NCCL(ncclRecv(values, 5, ncclFloat, 0, half, stream));
}

static cudaGraphExec_t capture_two_all_reduces()
{
	cudaGraphExec_t executable;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	all_reduce(world);
	all_reduce(world);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&executable, graph, 0));
	return executable;
}

static void healthy()
{
	warm_up();
	NCCL(ncclAllGather(values + COUNT * rank, values, 2 * COUNT, ncclBfloat16, world, stream));
	NCCL(ncclReduce(values, values, COUNT, ncclInt64, ncclSum, 1, world, stream));
	const ncclComm_t half = halves();

	NCCL(ncclReduce(values, values, 7, ncclFloat, ncclSum, 0, half, stream));
	pass_down(half);
	CHECK(cudaDeviceSynchronize());
	ready();
}

static void graph()
{
	warm_up();
	const cudaGraphExec_t executable = capture_two_all_reduces();

	for (int i = 0; i < REPLAYS; i++)
		CHECK(cudaGraphLaunch(executable, stream));
	all_reduce(world);
	CHECK(cudaDeviceSynchronize());
	ready();
}

/* Prints the host's time for one call, in ns. The device's would be that of sharing it. */
static void timed()
{
	warm_up();
	const auto start = std::chrono::steady_clock::now();

	for (int i = 0; i < TIMED_CALLS; i++)
		all_reduce(world);
	const std::chrono::duration<double, std::nano> taken =
		std::chrono::steady_clock::now() - start;

	CHECK(cudaDeviceSynchronize());
	printf("ready %.0f\n", taken.count() / TIMED_CALLS);
}

static void leave_out_rank_1()
{
	expect_hang();
	if (rank != 1)
		all_reduce(world);
}

static void skips()
{
	warm_up();
	leave_out_rank_1();
}

static void skips_the_first()
{
	join_world();
	leave_out_rank_1();
}

static void skips_in_a_half()
{
	warm_up();
	const ncclComm_t half = halves();

	all_reduce(half);
	CHECK(cudaDeviceSynchronize());
	expect_hang();
	if (rank == 1)
		all_reduce(half);
}

static void never_sends_again()
{
	warm_up();
	const ncclComm_t half = halves();

	pass_down(half);
	CHECK(cudaDeviceSynchronize());
	expect_hang();
	if (rank == 1)
		pass_down(half);
}

static void never_sends()
{
	warm_up();
	expect_hang();
	if (rank == 0)
		NCCL(ncclRecv(values, 5, ncclFloat, 1, world, stream));
}

static void never_sends_to_a_poller()
{
	join_world(0);
	expect_hang();
	if (rank != 0)
		return;
	NCCL(ncclGroupStart());
	NCCL(ncclRecv(values, 5, ncclFloat, 1, world, stream));
	NCCL(ncclGroupEnd());
}

/* So many messages each way between two ranks, as one group. */
static void exchange(long messages)
{
	NCCL(ncclGroupStart());
	for (long i = 0; i < messages; i++) {
		NCCL(ncclSend(values, 5, ncclFloat, 1 - rank, world, stream));
		NCCL(ncclRecv(values + COUNT, 5, ncclFloat, 1 - rank, world, stream));
	}
	NCCL(ncclGroupEnd());
}

static void receive_first()
{
	warm_up();
	exchange(1);
	CHECK(cudaDeviceSynchronize());
	expect_hang();
	NCCL(ncclRecv(values, 5, ncclFloat, 1 - rank, world, stream));
}

/* NCCL's second name for a function passes the hooks by, as a static link does. */
static void never_sends_past_the_hooks()
{
	warm_up();
	exchange(1);
	CHECK(cudaDeviceSynchronize());
	expect_hang();
	if (rank == 0)
		NCCL(pncclRecv(values, 5, ncclFloat, 1, world, stream));
}

static void stuck_kernel()
{
	spin<<<1, 1, 0, stream>>>(1);
	tiny<<<1, 1, 0, stream>>>(1);
	warm_up();
	expect_hang();
	spin<<<1, 1, 0, stream>>>(rank == 1 ? STUCK : 1);
	tiny<<<1, 1, 0, stream>>>(1);
	all_reduce(world);
}

static void skips_a_replay()
{
	warm_up();
	const cudaGraphExec_t executable = capture_two_all_reduces();

	CHECK(cudaGraphLaunch(executable, stream));
	CHECK(cudaDeviceSynchronize());
	expect_hang();
	if (rank != 1)
		CHECK(cudaGraphLaunch(executable, stream));
}

/* The profiler comes by dlopen, and stays. */
static void skips_under_a_profiler()
{
	const char *named = getenv("GPUTRACE_CUPTI");
	void *cupti = dlopen(named ? named : "libcupti.so.13", RTLD_NOW), *subscriber;
	const auto subscribe = (int (*)(void **, void (*)(), void *))dlsym(cupti, "cuptiSubscribe");
	void (*const ignore)() = [] {};

	warm_up();
	if (!subscribe || subscribe(&subscriber, ignore, nullptr)) {
		puts("the profiler was refused");
		exit(EXIT_FAILURE);
	}
	leave_out_rank_1();
}

/* The driver holds its locks while cudaFree waits for the stuck collective. */
static void skips_while_others_free()
{
	skips();
	if (rank != 1)
		CHECK(cudaFree(values));
}

static void never_splits()
{
	warm_up();
	ready();
	if (rank != 1)
		halves();
}

static void never_joins()
{
	ready();
	if (rank != 1)
		join_world();
}

/* Carries out a line of its input at a time, and says "done". */
static void stepped()
{
	const int other = 1 - rank;
	char verb[32];

	warm_up();
	exchange(1);
	CHECK(cudaDeviceSynchronize());
	ready();
	for (char line[64]; fgets(line, sizeof(line), stdin); puts("done")) {
		long number = 0;

		sscanf(line, "%31s %ld", verb, &number);
		if (strcmp(verb, "reduce") == 0)
			all_reduce(world);
		else if (strcmp(verb, "send") == 0)
			NCCL(ncclSend(values, number, ncclInt8, other, world, stream));
		else if (strcmp(verb, "exchange") == 0)
			exchange(number);
		else if (strcmp(verb, "take") == 0)
			double_nccl_kernels_take(number);
		else if (strcmp(verb, "release") == 0)
			double_release(0);
		else if (strcmp(verb, "sync") == 0)
			CHECK(cudaDeviceSynchronize());
		else if (strcmp(verb, "destroy") == 0)
			NCCL(ncclCommDestroy(world));
		else if (strcmp(verb, "abort") == 0)
			NCCL(ncclCommAbort(world));
		else
			exit(EXIT_FAILURE);
	}
	exit(EXIT_SUCCESS);
}

/* clang-format off */
#define SCENARIO(function) {#function, function}
/* clang-format on */
static const struct {
	const char *name;
	void (*run)();
} scenarios[] = {
	SCENARIO(healthy),
	SCENARIO(graph),
	SCENARIO(timed),
	SCENARIO(stepped),
	SCENARIO(skips),
	SCENARIO(skips_the_first),
	SCENARIO(skips_in_a_half),
	SCENARIO(never_sends_again),
	SCENARIO(never_sends),
	SCENARIO(never_sends_to_a_poller),
	SCENARIO(receive_first),
	SCENARIO(never_sends_past_the_hooks),
	SCENARIO(stuck_kernel),
	SCENARIO(skips_a_replay),
	SCENARIO(skips_under_a_profiler),
	SCENARIO(skips_while_others_free),
	SCENARIO(never_splits),
	SCENARIO(never_joins),
};

int main(int count, char **words)
{
	if (count != 5)
		return 2;
	rank = atoi(words[2]);
	size = atoi(words[3]);
	setvbuf(stdout, nullptr, _IOLBF, 0);
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaMalloc((void **)&values, 16 * COUNT * sizeof(*values)));
	share_id(words[4]);
	for (const auto &scenario : scenarios) {
		if (strcmp(scenario.name, words[1]) != 0)
			continue;
		scenario.run();
		CHECK(cudaDeviceSynchronize());
		while (getchar() != EOF)
			;
		return 0;
	}
	return 2;
}
