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
#include "agent/core/work.h"
#include "agent/cuda/cupti/buffers.h"
#include "agent/cuda/cupti/clock.h"
#include "agent/cuda/cupti/guest.h"
#include "agent/cuda/devices.h"
#include "agent/cuda/follow.h"
#include "agent/cuda/origins.h"
#include "lib/abi/count_of.h"

#define BATCH_SIZE 8192U
/* Times further than this from when the work can have run are garbage. */
#define CLOCK_SLACK_NS NS_PER_S
#define OVERDUE_POLLS (2 * NS_PER_S / AGENT_POLL_NS)

struct work {
	struct agent_work what;
	struct work_run run; /* its times are monotonic ns, or 0 where the device gave none */
	bool was_due;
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

static _Atomic int64_t prepared_ns;
static _Atomic unsigned delivered;
static _Atomic uint32_t window;
static _Atomic bool closing;
static bool was_on; /* since the last collection */
/* Kernels launched, less those that came, were dropped or were given up on. */
static _Atomic int64_t kernels_due;

/* Buffers come back in any order and on any thread, so their work is sorted here first.
 * The lock also serialises the use of clock.h. */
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
	return work->run.end != 0;
}

static void emit_work(struct agent_thread *thread, struct work *work, uint32_t pid)
{
	struct cuda_origin *origin = cuda_origin_of((uint32_t)work->run.corr);
	const bool is_kernel = work->what.type == EVENT_KERNEL;
	unsigned flags = RECORD_IN_NS;

	if (origin)
		atomic_store_explicit(&origin->has_ended, true, memory_order_relaxed);
	work->run.tid = origin ? origin->tid : pid;
	work->run.call = origin ? origin->call : NAME_NONE;
	if (!has_times(work)) {
		work->run.timing = TIMING_HOST;
		work->run.start = work->run.end = origin ? origin->ticks : agent_ticks();
		flags = atomic_load(&closing) ? EVENT_UNFINISHED : 0;
	} else if (origin && is_kernel) {
		atomic_store_explicit(&origin->start, work->run.start, memory_order_relaxed);
		atomic_store_explicit(&origin->end, work->run.end, memory_order_release);
	}
	cuda_devices_note(work->run.device);
	agent_emit_work(thread, API_CUDA, flags, &work->what, &work->run);
	if (work->was_due)
		agent_expect_events(thread, -1);
}

static int by_end(const void *left, const void *right)
{
	const struct work *a = left, *b = right;

	if (a->run.end != b->run.end)
		return a->run.end - 1 < b->run.end - 1 ? -1 : 1; /* so that 0, no end, sorts last */
	return (a->run.corr > b->run.corr) - (a->run.corr < b->run.corr);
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

/* Every kind of record names these members alike, but puts them in different places. */
#define RUN_OF(record, its_graph)                           \
	((struct work_run){.device = (record)->deviceId,    \
			   .queue = (record)->streamId,     \
			   .corr = (record)->correlationId, \
			   .graph = (its_graph),            \
			   .start = (record)->start,        \
			   .end = (record)->end})

/* Not every launch is counted, as during a capture, and its record must not hide another's loss. */
static bool was_expected(const CUpti_ActivityKernel9 *kernel)
{
	struct cuda_origin *origin = cuda_origin_of(kernel->correlationId);

	return !origin || atomic_exchange(&origin->tally, TALLY_CAME) == TALLY_EXPECTED;
}

static struct work kernel_work(const CUpti_ActivityKernel9 *kernel)
{
	const bool was_due = !kernel->graphId && was_expected(kernel);

	if (was_due)
		atomic_fetch_sub_explicit(&kernels_due, 1, memory_order_relaxed);
	return (struct work){
		.what = {.type = EVENT_KERNEL,
			 .name = agent_name_cached(kernel->name ? kernel->name
								: "(unnamed kernel)"),
			 .grid = {(size_t)kernel->gridX, (size_t)kernel->gridY,
				  (size_t)kernel->gridZ},
			 .block = {(size_t)kernel->blockX, (size_t)kernel->blockY,
				   (size_t)kernel->blockZ}},
		.run = RUN_OF(kernel, kernel->graphId),
		.was_due = was_due,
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

#define COPY_WORK(record, text, its_kind)          \
	((struct work){{.type = EVENT_COPY,        \
			.name = AGENT_NAME(text),  \
			.kind = (its_kind),        \
			.bytes = (record)->bytes}, \
		       .run = RUN_OF(record, 0)})

static bool read_record(const void *record, struct work *work)
{
	const CUpti_ActivityMemcpy5 *copy = record;
	const CUpti_ActivityMemset4 *fill = record;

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
		*work = COPY_WORK(fill, "memset", COPY_FILL);
		return fill->bytes != sizeof(uint32_t) || (fill->value & ~0xffU) != CUDA_OWN_FILL;
	default:
		return false;
	}
}

/* Times that are missing, reversed or far off become 0, so that they enter no total. */
static void convert_times(struct work_run *run, int64_t now)
{
	const uint64_t start = cuda_clock_to_monotonic(run->start);
	const uint64_t end = cuda_clock_to_monotonic(run->end);
	const bool are_sound = run->start && run->end >= run->start &&
			       (int64_t)start > prepared_ns - CLOCK_SLACK_NS && start <= end &&
			       end < (uint64_t)(now + CLOCK_SLACK_NS);

	if (run->end && !are_sound)
		agent_log(
			"cuda: CUPTI gave impossible times for some work, which has `timing: host`");
	run->start = are_sound ? start : 0;
	run->end = are_sound ? end : 0;
}

static void read_buffer(uint8_t *records, size_t used)
{
	CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
	const int64_t now = monotonic_ns();
	CUpti_Activity *record = NULL;
	uint64_t busy_ns = 0;
	uint32_t timed = 0;
	struct work work;

	pthread_mutex_lock(&batch_lock);
	cuda_clock_compare();
	while (used && !(result = cupti.ActivityGetNextRecord(records, used, &record))) {
		if (!read_record(record, &work))
			continue;
		convert_times(&work.run, now);
		timed += has_times(&work);
		busy_ns += work.run.end - work.run.start;
		if (batch_count == BATCH_SIZE)
			emit_batch();
		batch[batch_count++] = work;
	}
	pthread_mutex_unlock(&batch_lock);
	if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
		cupti_check(result, "read a buffer to its end");
	cuda_buffer_return(records, timed, busy_ns);
	delivered++;
}

void cuda_activity_request_buffer(uint8_t **records, size_t *size, size_t *record_limit)
{
	const CUpti_BuffersCallbackRequestFunc guest_request = cuda_guest.request_buffer;

	if (!cuda_guest.has_records || !guest_request) {
		cuda_buffer_lend(records, size, record_limit);
		return;
	}
	guest_request(records, size, record_limit);
	cuda_guest.buffers_out += *records != NULL;
}

void cuda_activity_complete_buffer(CUcontext context, uint32_t stream, uint8_t *records,
				   size_t size, size_t used)
{
	const CUpti_BuffersCallbackCompleteFunc guest_complete = cuda_guest.complete_buffer;
	const int saved = errno;

	if (cuda_buffer_is_ours(records)) {
		read_buffer(records, used);
	} else if (guest_complete) {
		guest_complete(context, stream, records, size, used);
		cuda_guest.buffers_out -= records != NULL;
	}
	errno = saved;
}

bool cuda_activity_awaits_kernels(void)
{
	return atomic_load(&kernels_due) > 0;
}

unsigned cuda_activity_delivered(void)
{
	return delivered;
}

bool cuda_activity_prepare(void)
{
	atomic_store(&closing, false);
	prepared_ns = monotonic_ns();
	return cupti_check(cupti.ActivityRegisterCallbacks(cuda_activity_request_buffer,
							   cuda_activity_complete_buffer),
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
	for (size_t i = 0; i < COUNT_OF(traced_kinds); i++) {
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
		cuda_origins_cancel();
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

	if (missing > 0) {
		agent_count_lost((uint64_t)missing);
		cuda_origins_cancel();
	}
	agent_cancel_events(missing);
	return missing > 0;
}
