#include "tests/apps/cuda/profiler.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "lib/abi/clock.h"
#include "tests/doubles/cupti/double.h"

#define BUFFER_BYTES 65536
#define TICKS_PER_NS 3

#define CUPTI(function) ((__typeof__(function) *)dlsym(dlopen(CUPTI_DOUBLE, RTLD_NOW), #function))

static CUpti_SubscriberHandle subscriber;
static _Atomic long timed_kernels, callbacks;

static void count_callback(void *count, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			   const void *details)
{
	(void)domain, (void)id, (void)details;
	++*(_Atomic long *)count;
}

/* As PyTorch's, it counts cycles. */
static uint64_t ticks(void)
{
	return TICKS_PER_NS * (uint64_t)monotonic_ns();
}

static void lend(uint8_t **records, size_t *size, size_t *record_limit)
{
	*records = malloc(*size = BUFFER_BYTES);
	*record_limit = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
		      size_t used)
{
	(void)context, (void)stream, (void)size;
	for (CUpti_Activity *record = NULL;
	     !CUPTI(cuptiActivityGetNextRecord)(records, used, &record);)
		timed_kernels += ((const CUpti_ActivityKernel9 *)record)->end != 0;
	free(records);
}

long profile(const struct line *line)
{
	const char *step = line->word[0];

	if (strcmp(step, "subscribe") == 0)
		return CUPTI(cuptiSubscribe)(&subscriber, count_callback, &callbacks);
	if (strcmp(step, "subscribe-v2") == 0)
		return CUPTI(cuptiSubscribe_v2)(&subscriber, count_callback, &callbacks, NULL);
	if (strcmp(step, "unsubscribe") == 0)
		return CUPTI(cuptiUnsubscribe)(subscriber);
	if (strcmp(step, "listen") == 0)
		return CUPTI(cuptiEnableDomain)(line->number[1], subscriber,
						CUPTI_CB_DOMAIN_DRIVER_API);
	if (strcmp(step, "heard") == 0)
		return callbacks;
	if (strcmp(step, "finalize") == 0)
		return CUPTI(cuptiFinalize)();
	if (strcmp(step, "clock") == 0)
		return CUPTI(cuptiActivityRegisterTimestampCallback)(ticks);
	if (strcmp(step, "buffers") == 0)
		return CUPTI(cuptiActivityRegisterCallbacks)(lend, take_back);
	if (strcmp(step, "enable") == 0)
		return CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	if (strcmp(step, "disable") == 0)
		return CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return timed_kernels;
}
