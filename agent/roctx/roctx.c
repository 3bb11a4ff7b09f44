/*
 * ROCTx ranges and marks, of libroctx64 and librocprofiler-sdk-roctx alike. The library still
 * gets every call, for the sake of other tools, and the program gets the library's results.
 */
#include <errno.h>
#include <stdlib.h>

#include "agent/hook/symbols.h"
#include "agent/markers/range.h"
#include "agent/timing/call.h"

#define SPAN_BUCKETS 4096
#define MAX_OPEN_SPANS 32768

AGENT_EXPORT void roctxMarkA(const char *text);
AGENT_EXPORT int roctxRangePushA(const char *text);
AGENT_EXPORT int roctxRangePop(void);
AGENT_EXPORT uint64_t roctxRangeStartA(const char *text);
AGENT_EXPORT void roctxRangeStop(uint64_t id);

/* A recorded start/stop range. Unlike NVTX's, its id is the library's, so it cannot index a slot.
 */
struct span {
	struct span *next;
	uint64_t id;
	uint64_t start;
	uint32_t name;
	uint32_t tid;
};

static const struct gpu_api roctx_api = {.id = API_ROCTX, .name = "roctx", .find = agent_find_real};

/* Guards the buckets and changes to the count. It is not held while an event is emitted. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct span *buckets[SPAN_BUCKETS];
static _Atomic uint32_t open_spans;
static _Atomic bool enlisted;

/* These stand in for the library in a program that found the functions without it. */
static _Atomic uint64_t last_id;
static _Thread_local int depth;

static struct agent_thread *traced_thread(void)
{
	struct agent_thread *thread = agent_thread();

	if (thread)
		agent_saw_api(API_ROCTX);
	return thread;
}

void roctxMarkA(const char *text)
{
	void (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxMarkA);
	struct agent_thread *thread = traced_thread();

	if (thread && agent_records(API_ROCTX))
		agent_emit(thread, EVENT_MARK, API_ROCTX, 0, agent_name_cached(text), agent_ticks(),
			   0, NULL);
	if (real)
		real(text);
}

int roctxRangePushA(const char *text)
{
	int (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxRangePushA);
	const int level = real ? real(text) : depth++;
	struct agent_thread *thread = traced_thread();
	const bool recorded = thread && agent_records(API_ROCTX);

	if (thread)
		agent_range_push(thread, API_ROCTX, 0, recorded,
				 recorded ? agent_name_cached(text) : NAME_NONE);
	return level;
}

int roctxRangePop(void)
{
	int (*const real)(void) = GPU_FUNCTION(&roctx_api, roctxRangePop);
	struct agent_thread *thread = traced_thread();

	if (thread)
		agent_range_pop(thread, API_ROCTX, 0);
	if (real)
		return real();
	return depth ? --depth : -1;
}

/* Emits and frees a list of spans. With no thread they are only freed. */
static void end_spans(struct agent_thread *thread, struct span *span, unsigned flags)
{
	const int saved_errno = errno;

	for (struct span *next; span; span = next) {
		next = span->next;
		if (thread) {
			agent_emit_as(thread, span->tid, EVENT_RANGE, API_ROCTX, flags, span->name,
				      span->start, agent_ticks(), NULL);
			agent_expect_events(thread, -1);
		}
		free(span);
	}
	errno = saved_errno;
}

static struct span *take_all(void)
{
	struct span *all = NULL;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < SPAN_BUCKETS; i++) {
		while (buckets[i]) {
			struct span *span = buckets[i];

			buckets[i] = span->next;
			span->next = all;
			all = span;
		}
	}
	open_spans = 0;
	pthread_mutex_unlock(&lock);
	return all;
}

static void finish(void)
{
	end_spans(agent_thread(), take_all(), EVENT_UNFINISHED);
}

static void released(void)
{
	end_spans(NULL, take_all(), 0);
}

static void forked(void)
{
	pthread_mutex_init(&lock, NULL);
	for (size_t i = 0; i < SPAN_BUCKETS; i++)
		buckets[i] = NULL;
	open_spans = 0;
	enlisted = false;
}

static void open_span(struct agent_thread *thread, uint64_t id, const char *text)
{
	static const struct agent_runtime lifecycle = {
		.finish = finish,
		.forked = forked,
		.released = released,
	};
	const int saved_errno = errno;
	struct span *span = open_spans < MAX_OPEN_SPANS ? malloc(sizeof(*span)) : NULL;

	errno = saved_errno;
	if (!span) {
		agent_count_lost(1);
		agent_log("roctx: more than %d start/stop ranges were open; those beyond are lost",
			  MAX_OPEN_SPANS);
		return;
	}
	if (!enlisted)
		agent_add_runtime(&lifecycle);
	enlisted = true;
	*span = (struct span){.id = id, .name = agent_name_cached(text), .tid = thread->tid};
	agent_expect_events(thread, 1);
	span->start = agent_ticks();
	pthread_mutex_lock(&lock);
	span->next = buckets[id % SPAN_BUCKETS];
	buckets[id % SPAN_BUCKETS] = span;
	open_spans++;
	pthread_mutex_unlock(&lock);
}

static struct span *take_span(uint64_t id)
{
	struct span **link = &buckets[id % SPAN_BUCKETS];

	pthread_mutex_lock(&lock);
	while (*link && (*link)->id != id)
		link = &(*link)->next;
	struct span *span = *link;

	if (span) {
		*link = span->next;
		span->next = NULL;
		open_spans--;
	}
	pthread_mutex_unlock(&lock);
	return span;
}

uint64_t roctxRangeStartA(const char *text)
{
	uint64_t (*const real)(const char *) = GPU_FUNCTION(&roctx_api, roctxRangeStartA);
	const uint64_t id = real ? real(text) : ++last_id;
	struct agent_thread *thread = traced_thread();

	if (thread && agent_records(API_ROCTX))
		open_span(thread, id, text);
	return id;
}

void roctxRangeStop(uint64_t id)
{
	void (*const real)(uint64_t) = GPU_FUNCTION(&roctx_api, roctxRangeStop);

	if (open_spans)
		end_spans(traced_thread(), take_span(id), 0);
	if (real)
		real(id);
}
