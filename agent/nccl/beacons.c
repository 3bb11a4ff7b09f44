#include "agent/nccl/beacons.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "agent/core/base/names.h"
#include "agent/core/unseen.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/loaded.h"
#include "agent/hook/hook.h"
#include "lib/abi/count_of.h"

#define BEACONS 65536U
#define POOL_BYTES (BEACONS * sizeof(uint32_t))
#define REGISTER_PORTABLE_AND_MAPPED 3
#define CAPTURE_MODE_RELAXED 2

/* CUDA's driver and HIP agree on these functions, apart from their names. Each returns 0 if it
 * works. */
static struct {
	int (*current_context)(void **context);
	int (*exchange_capture_mode)(int *mode);
	int (*register_memory)(void *host, size_t bytes, unsigned flags);
	int (*device_pointer)(uintptr_t *device, void *host, unsigned flags);
	int (*is_capturing)(void *stream, int *status);
	int (*write_word)(void *stream, uintptr_t device, uint32_t value, unsigned flags);
	int (*fill_words)(uintptr_t device, uint32_t value, size_t count, void *stream);
	int (*peek_error)(void), (*take_error)(void); /* HIP's only */
} driver;

static const struct {
	void *function;
	const char *cuda, *hip;
} driver_names[] = {
	{&driver.current_context, "cuCtxGetCurrent", "hipCtxGetCurrent"},
	{&driver.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",
	 "hipThreadExchangeStreamCaptureMode"},
	{&driver.register_memory, "cuMemHostRegister_v2", "hipHostRegister"},
	{&driver.device_pointer, "cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer"},
	{&driver.is_capturing, "cuStreamIsCapturing", "hipStreamIsCapturing"},
	{&driver.write_word, "cuStreamWriteValue32_v2", "hipStreamWriteValue32"},
	{&driver.fill_words, "cuMemsetD32Async", "hipMemsetD32Async"},
};

/* Never unregistered: a write may be queued behind the last kernel of a destroyed communicator. */
struct beacon_pool {
	struct beacon_pool *next;
	void *context;
	_Atomic uint32_t *words;
	uintptr_t device_words;
	_Atomic uint32_t cursor;
};

/* Protects `driver` and `pools`. Only the making of a communicator takes it. */
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct beacon_pool *pools;

static bool find_driver(void)
{
	char path[PATH_MAX];
	const bool is_hip = cuda_find_loaded("*/librccl.so*", path);
	void *library = cuda_find_loaded(is_hip ? "*/libamdhip64.so*" : "*/libcuda.so*", path)
				? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
				: NULL;
	bool is_complete = library;

	for (size_t i = 0; is_complete && i < COUNT_OF(driver_names); i++) {
		void **function = driver_names[i].function;

		*function =
			hook_dlsym(library, is_hip ? driver_names[i].hip : driver_names[i].cuda);
		is_complete = *function;
	}
	if (is_complete && is_hip) {
		driver.peek_error = hook_dlsym(library, "hipPeekAtLastError");
		driver.take_error = hook_dlsym(library, "hipGetLastError");
	}
	dlerror(); /* or the program would find our failures there */
	return is_complete;
}

/* HIP keeps a refusal of ours for the program to read. Returns whether it has one already. */
static bool begin_own_calls(void)
{
	cuda_calls_are_ours = true;
	return driver.peek_error && driver.peek_error();
}

static void end_own_calls(bool had_error)
{
	if (driver.take_error && !had_error)
		driver.take_error();
	cuda_calls_are_ours = false;
}

static bool map_to_device(struct beacon_pool *pool)
{
	/* In any other mode, registering would ruin a graph that another thread is capturing. */
	int mode = CAPTURE_MODE_RELAXED;

	if (driver.exchange_capture_mode(&mode))
		return false;
	/* A reset of the device undoes the registration, and may keep the context's handle. */
	const bool is_mapped =
		(pool->device_words &&
		 !driver.device_pointer(&pool->device_words, pool->words, 0)) ||
		(!driver.register_memory(pool->words, POOL_BYTES, REGISTER_PORTABLE_AND_MAPPED) &&
		 !driver.device_pointer(&pool->device_words, pool->words, 0));

	driver.exchange_capture_mode(&mode);
	return is_mapped;
}

static struct beacon_pool *pool_of(void *context)
{
	struct beacon_pool *pool = pools;

	while (pool && pool->context != context)
		pool = pool->next;
	if (pool || !(pool = malloc(sizeof(*pool))))
		return pool;
	/* Shared, so that a fork cannot move the pages from under the device. */
	void *words =
		mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (words == MAP_FAILED) {
		free(pool);
		return NULL;
	}
	*pool = (struct beacon_pool){.next = pools, .context = context, .words = words};
	return pools = pool;
}

struct beacon_pool *beacon_pool_here(void)
{
	struct beacon_pool *pool = NULL;
	void *context;

	pthread_mutex_lock(&pools_lock);
	const bool has_driver = pools || find_driver();
	const bool had_error = begin_own_calls();

	if (has_driver && !driver.current_context(&context))
		pool = pool_of(context);
	if (pool && !map_to_device(pool))
		pool = NULL;
	end_own_calls(had_error);
	pthread_mutex_unlock(&pools_lock);
	if (!pool)
		agent_unseen(API_NCCL,
			     "`hang` cannot follow operations on the device, as the driver "
			     "does not map the agent's memory");
	return pool;
}

struct beacon beacon_take(struct beacon_pool *pool)
{
	for (uint32_t tried = 0; pool && tried < BEACONS; tried++) {
		_Atomic uint32_t *word = &pool->words[pool->cursor++ % BEACONS];
		uint32_t free_word = BEACON_FREE;

		if (atomic_compare_exchange_strong(word, &free_word, BEACON_QUEUED))
			return (struct beacon){word, pool};
	}
	return (struct beacon){0};
}

void beacon_free(struct beacon beacon)
{
	*beacon.word = BEACON_FREE;
}

bool stream_is_captured(void *stream)
{
	const bool had_error = begin_own_calls();
	int status = 0;

	driver.is_capturing(stream, &status);
	end_own_calls(had_error);
	return status != 0;
}

/*
 * A write costs the device less than a fill. But the CUDA runtime does not know the node that one
 * leaves in a graph, and would fail a program that looks at its graph's nodes.
 */
bool beacon_set_after(struct beacon beacon, enum beacon_state state, void *stream, bool is_captured)
{
	const uintptr_t word = beacon.pool->device_words +
			       ((uintptr_t)beacon.word - (uintptr_t)beacon.pool->words);

	const bool had_error = begin_own_calls();
	const int error = is_captured ? driver.fill_words(word, CUDA_OWN_FILL | state, 1, stream)
				      : driver.write_word(stream, word, CUDA_OWN_FILL | state, 0);

	end_own_calls(had_error);
	return !error;
}

enum beacon_state beacon_look(struct beacon beacon)
{
	uint32_t word = *beacon.word;
	const enum beacon_state state = (enum beacon_state)(word & 0xff);

	if (state == BEACON_STARTED)
		atomic_compare_exchange_strong(beacon.word, &word, BEACON_STILL_STARTED);
	return state;
}
