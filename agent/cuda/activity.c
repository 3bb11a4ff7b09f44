/*
 * Records are read through CUPTI 12.0's structs. Every later version has only added to their
 * ends, and CUPTI itself steps from one record to the next.
 */
#include "agent/cuda/activity.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/cuda/buffers.h"
#include "agent/cuda/origins.h"

#define BATCH_SIZE 8192U
#define OVERDUE_POLLS (2 * NS_PER_S / AGENT_POLL_NS)

struct work {
	enum event_type type;
	uint32_t name;
	uint32_t corr;
	uint64_t start, end; /* monotonic ns; 0 where the device gave none */
	int64_t fields[EVENT_MAX_FIELDS];
};

static const struct {
	CUpti_ActivityKind kind;
	const char *what;
} traced_kinds[] = {
	{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, "trace kernels"},
	{CUPTI_ACTIVITY_KIND_MEMCPY, "trace copies"},
	{CUPTI_ACTIVITY_KIND_MEMCPY2, "trace copies between devices"},
	{CUPTI_ACTIVITY_KIND_MEMSET, "trace fills"},
};

static _Atomic clockid_t record_clock = CLOCK_MONOTONIC;
static _Atomic uint32_t window;
static _Atomic bool closing;
static bool was_on; /* since the last collection */
/* Kernels launched, less those that came, were dropped or were given up on. */
static _Atomic int64_t kernels_due;

/* Buffers come back in any order and on any thread, so their work is sorted here first. */
static pthread_mutex_t batch_lock = PTHREAD_MUTEX_INITIALIZER;
static struct work batch[BATCH_SIZE];
static uint32_t batch_count;
static struct agent_thread lane;

uint32_t cuda_activity_window(void)
{
	return atomic_load(&window);
}

void cuda_activity_expect_kernel(void)
{
	struct agent_thread *thread = agent_thread();

	atomic_fetch_add_explicit(&kernels_due, 1, memory_order_relaxed);
	if (thread)
		agent_expect_events(thread, 1);
}

static bool has_times(const struct work *work)
{
	return work->start && work->end >= work->start;
}

static void emit_work(struct agent_thread *thread, struct work *work, uint32_t pid)
{
	struct cuda_origin *origin = cuda_origin_of(work->corr);
	const bool is_kernel = work->type == EVENT_KERNEL;
	unsigned flags = RECORD_IN_NS;

	work->fields[is_kernel ? (int)KERNEL_CORR : (int)COPY_CORR] = work->corr;
	if (!has_times(work)) {
		work->fields[is_kernel ? (int)KERNEL_TIMING : (int)COPY_TIMING] = TIMING_HOST;
		work->start = work->end = origin ? origin->ticks : agent_ticks();
		flags = atomic_load(&closing) ? EVENT_UNFINISHED : 0;
	} else if (origin && is_kernel) {
		atomic_store_explicit(&origin->start, work->start, memory_order_relaxed);
		atomic_store_explicit(&origin->end, work->end, memory_order_release);
	}
	agent_emit_as(thread, origin ? origin->tid : pid, work->type, API_CUDA, flags, work->name,
		      work->start, work->end, work->fields);
	if (is_kernel && !work->fields[KERNEL_GRAPH])
		agent_expect_events(thread, -1);
}

static int by_end(const void *left, const void *right)
{
	const struct work *a = left, *b = right;

	if (a->end != b->end)
		return a->end - 1 < b->end - 1 ? -1 : 1; /* so that 0, no end, sorts last */
	return (a->corr > b->corr) - (a->corr < b->corr);
}

/* The caller holds batch_lock. */
static void emit_batch(void)
{
	struct agent_thread *thread = batch_count ? agent_lane(&lane) : NULL;

	if (thread) {
		const uint32_t pid = (uint32_t)getpid();

		qsort(batch, batch_count, sizeof(*batch), by_end);
		for (uint32_t i = 0; i < batch_count; i++)
			emit_work(thread, &batch[i], pid);
	}
	batch_count = 0;
}

static void emit_waiting(void)
{
	pthread_mutex_lock(&batch_lock);
	emit_batch();
	pthread_mutex_unlock(&batch_lock);
}

static struct work kernel_work(const CUpti_ActivityKernel9 *kernel)
{
	if (!kernel->graphId)
		atomic_fetch_sub_explicit(&kernels_due, 1, memory_order_relaxed);
	return (struct work){
		.type = EVENT_KERNEL,
		.name = agent_name_cached(kernel->name ? kernel->name : "(unnamed kernel)"),
		.corr = kernel->correlationId,
		.start = kernel->start,
		.end = kernel->end,
		.fields = {[KERNEL_DEVICE] = kernel->deviceId,
			   [KERNEL_QUEUE] = kernel->streamId,
			   [KERNEL_GRID_X] = kernel->gridX,
			   [KERNEL_GRID_Y] = kernel->gridY,
			   [KERNEL_GRID_Z] = kernel->gridZ,
			   [KERNEL_BLOCK_X] = kernel->blockX,
			   [KERNEL_BLOCK_Y] = kernel->blockY,
			   [KERNEL_BLOCK_Z] = kernel->blockZ,
			   [KERNEL_GRAPH] = kernel->graphId},
	};
}

static enum copy_kind copy_kind_of(CUpti_ActivityMemcpyKind kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
		return COPY_H2D;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
		return COPY_D2H;
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
		return COPY_H2H;
	default:
		return COPY_D2D;
	}
}

/* The three kinds of record name these members alike, but put them in different places. */
#define COPY_WORK(record, text, kind)                                      \
	((struct work){.type = EVENT_COPY,                                 \
		       .name = AGENT_NAME(text),                           \
		       .corr = (record)->correlationId,                    \
		       .start = (record)->start,                           \
		       .end = (record)->end,                               \
		       .fields = {[COPY_KIND] = (kind),                    \
				  [COPY_BYTES] = (int64_t)(record)->bytes, \
				  [COPY_DEVICE] = (record)->deviceId,      \
				  [COPY_QUEUE] = (record)->streamId}})

static bool read_record(const void *record, struct work *work)
{
	const CUpti_ActivityMemcpy5 *copy = record;

	switch (((const CUpti_Activity *)record)->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		*work = kernel_work(record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		*work = COPY_WORK(copy, "memcpy", copy_kind_of(copy->copyKind));
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		*work = COPY_WORK((const CUpti_ActivityMemcpyPtoP4 *)record, "memcpy peer",
				  COPY_D2D);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		*work = COPY_WORK((const CUpti_ActivityMemset4 *)record, "memset", COPY_FILL);
		return true;
	default:
		return false;
	}
}

static void add_to_batch(const struct work *work)
{
	pthread_mutex_lock(&batch_lock);
	if (batch_count == BATCH_SIZE)
		emit_batch();
	batch[batch_count++] = *work;
	pthread_mutex_unlock(&batch_lock);
}

static void buffer_completed(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
			     size_t used)
{
	const int saved = errno;
	CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
	CUpti_Activity *record = NULL;
	uint64_t first = UINT64_MAX, last = 0;
	uint32_t timed = 0;
	struct work work;

	(void)context, (void)stream, (void)size;
	while (used && !(result = cupti.ActivityGetNextRecord(records, used, &record))) {
		if (!read_record(record, &work))
			continue;
		add_to_batch(&work);
		if (has_times(&work)) {
			timed++;
			first = work.start < first ? work.start : first;
			last = work.end > last ? work.end : last;
		}
	}
	if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
		cupti_check(result, "read a buffer to its end");
	cuda_buffer_return(records, timed, timed ? last - first : 0);
	errno = saved;
}

static uint64_t timestamp(void)
{
	return (uint64_t)clock_ns(atomic_load_explicit(&record_clock, memory_order_relaxed));
}

void cuda_activity_restore_clock(void)
{
	record_clock = CLOCK_REALTIME;
}

bool cuda_activity_prepare(void)
{
	atomic_store(&closing, false);
	return cupti_check(cupti.ActivityRegisterTimestampCallback(timestamp), "use our clock") &&
	       cupti_check(cupti.ActivityRegisterCallbacks(cuda_buffer_lend, buffer_completed),
			   "take our buffers");
}

void cuda_activity_switch(bool on)
{
	static uint32_t windows;

	if (on == (cuda_activity_window() != 0))
		return;
	/* The window lies inside the time for which CUPTI makes records. */
	atomic_store(&window, 0);
	was_on = true;
	for (size_t i = 0; i < sizeof(traced_kinds) / sizeof(*traced_kinds); i++) {
		if (on)
			cupti_check(cupti.ActivityEnable(traced_kinds[i].kind),
				    traced_kinds[i].what);
		else
			cupti.ActivityDisable(traced_kinds[i].kind);
	}
	if (on)
		atomic_store(&window, ++windows);
}

void cuda_activity_flush(void)
{
	if (cuda_activity_window() || cuda_buffers_room())
		cupti.ActivityFlushAll(0);
}

/* CUPTI may ask for a buffer only as it flushes, so holding none does not mean it has nothing. */
static bool may_have_records(void)
{
	return was_on || cuda_activity_window() || cuda_buffers_room();
}

static void record_delivered(void)
{
	size_t dropped = 0;

	if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS && dropped) {
		agent_count_lost(dropped);
		atomic_fetch_sub(&kernels_due, (int64_t)dropped);
		agent_cancel_events((int64_t)dropped);
	}
	emit_waiting();
}

static void report_missing(void)
{
	agent_log("cuda: CUPTI gave no records for some kernels; another profiler in the process "
		  "may have taken them");
}

void cuda_activity_collect(void)
{
	static int64_t polls_overdue;

	if (may_have_records()) {
		cupti.ActivityFlushAll(0);
		record_delivered();
	} else {
		emit_waiting();
	}
	was_on = false;
	/* More are due than our buffers hold. They are counted at the end, when it is sure. */
	if (atomic_load(&kernels_due) <= (int64_t)cuda_buffers_room())
		polls_overdue = 0;
	else if (++polls_overdue == OVERDUE_POLLS)
		report_missing();
}

void cuda_activity_close(void)
{
	cuda_activity_collect();
	atomic_store(&closing, true);
	if (may_have_records()) {
		cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
		record_delivered();
	}
	if (cuda_activity_give_up())
		report_missing();
}

bool cuda_activity_give_up(void)
{
	atomic_store(&window, 0);
	emit_waiting();
	const int64_t missing = atomic_exchange(&kernels_due, 0);

	if (missing > 0)
		agent_count_lost((uint64_t)missing);
	agent_cancel_events(missing);
	return missing > 0;
}
