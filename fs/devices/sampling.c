/*
 * CUPTI's PM sampling. The GPU writes its counters to a buffer at a fixed interval, whichever
 * process it works for, so no kernel is replayed or serialised and the job takes no part.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/devices/modes.h"
#include "fs/devices/profiler.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define DECODE_EVERY_MS 100
#define CLOCK_READINGS 3
#define SAMPLES_AT_ONCE 2048
#define HARDWARE_BUFFER_BYTES (128 * MIB)
/* Times that are further off than this are by another clock than CUPTI's. */
#define CLOCK_SLACK_NS (20 * NS_PER_MS)

struct sampler {
	struct profiler profiler;
	int64_t period_ns;
	CUpti_PmSampling_Object *object;
	uint8_t *data;
	size_t data_size;
	int64_t started_ns; /* CLOCK_MONOTONIC */
	bool has_sampled;   /* since then */
	int64_t skew_ns;    /* from the samples' clock to CUPTI's */
	struct gpu_samples batch;
};

static void tell(enum gpu_message kind, const char *text)
{
	static struct gpu_samples message;

	message.kind = kind;
	snprintf(message.text, sizeof(message.text), "%s", text);
	send(STDIN_FILENO, &message, offsetof(struct gpu_samples, text) + sizeof(message.text),
	     MSG_NOSIGNAL);
}

static void send_batch(struct gpu_samples *batch)
{
	batch->kind = GPU_SAMPLES;
	if (batch->count)
		send(STDIN_FILENO, batch,
		     offsetof(struct gpu_samples, samples) + batch->count * sizeof(*batch->samples),
		     MSG_NOSIGNAL);
	batch->count = 0;
}

static CUptiResult clear_data(const struct sampler *sampler)
{
	return cupti.PmSamplingCounterDataImageInitialize(&PARAMETERS(
		PmSampling_CounterDataImage_Initialize, .pPmSamplingObject = sampler->object,
		.counterDataSize = sampler->data_size, .pCounterData = sampler->data));
}

static CUptiResult configure(struct sampler *sampler)
{
	struct profiler *profiler = &sampler->profiler;
	/* These have no timer. Their clock's cycles take about 1 ns, and each sample has its times.
	 */
	const bool counts_cycles =
		!strncmp(profiler->chip, "TU", 2) || !strcmp(profiler->chip, "GA100");
	__auto_type size =
		PARAMETERS(PmSampling_GetCounterDataSize, .pPmSamplingObject = sampler->object,
			   .pMetricNames = profiler->metrics, .numMetrics = profiler->metric_count,
			   .maxSamples = SAMPLES_AT_ONCE);
	const CUptiResult result =
		cupti.PmSamplingSetConfig(&PARAMETERS(
			PmSampling_SetConfig, .pPmSamplingObject = sampler->object,
			.configSize = profiler->config_size, .pConfig = profiler->config,
			.hardwareBufferSize = HARDWARE_BUFFER_BYTES,
			.samplingInterval = (uint64_t)sampler->period_ns,
			.triggerMode = counts_cycles
					       ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
					       : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL))
			?: cupti.PmSamplingGetCounterDataSize(&size);

	sampler->data_size = size.counterDataSize;
	sampler->data = must_realloc(sampler->data, sampler->data_size + 1, 1);
	return result ?: clear_data(sampler);
}

static int start(struct sampler *sampler, struct failure *why)
{
	__auto_type enable = PARAMETERS(PmSampling_Enable, .deviceIndex = sampler->profiler.device);
	int error = profiler_check(cupti.PmSamplingEnable(&enable),
				   "have the GPU's counters, which another profiler may hold", why);

	sampler->object = enable.pPmSamplingObject;
	error = error ?: profiler_check(configure(sampler), "set the GPU's counters up", why);
	if (error)
		return error;
	sampler->started_ns = monotonic_ns();
	return profiler_check(cupti.PmSamplingStart(&PARAMETERS(
				      PmSampling_Start, .pPmSamplingObject = sampler->object)),
			      "start sampling", why);
}

/* By the quickest of a few readings, since this thread may lose its processor during one. */
static int64_t monotonic_less_cuptis(void)
{
	int64_t offset_ns = 0, least_ns = INT64_MAX;

	for (int i = 0; i < CLOCK_READINGS; i++) {
		const int64_t before_ns = monotonic_ns();
		uint64_t theirs = 0;

		cupti.GetTimestamp(&theirs);

		const int64_t took_ns = monotonic_ns() - before_ns;

		if (took_ns < least_ns) {
			least_ns = took_ns;
			offset_ns = (int64_t)((uint64_t)(before_ns + took_ns / 2) - theirs);
		}
	}
	return offset_ns;
}

/* The first sample ends after the start, and before it is read. */
static void check_clock(struct sampler *sampler, int64_t first_end_ns)
{
	if (first_end_ns > sampler->started_ns - CLOCK_SLACK_NS &&
	    first_end_ns < monotonic_ns() + CLOCK_SLACK_NS)
		return;
	sampler->skew_ns = sampler->started_ns + sampler->period_ns - first_end_ns;
	tell(GPU_NOTE, "the samples have a clock of their own, which is aligned by their start, so "
		       "their times may be some milliseconds off");
}

static CUptiResult add_sample(struct sampler *sampler, size_t index, int64_t offset_ns)
{
	struct profiler *profiler = &sampler->profiler;
	struct gpu_sample *sample = &sampler->batch.samples[sampler->batch.count];
	__auto_type times =
		PARAMETERS(PmSampling_CounterData_GetSampleInfo,
			   .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->data,
			   .counterDataImageSize = sampler->data_size, .sampleIndex = index);
	const CUptiResult result =
		cupti.PmSamplingCounterDataGetSampleInfo(&times)
			?: cupti.ProfilerHostEvaluateToGpuValues(&PARAMETERS(
				   Profiler_Host_EvaluateToGpuValues, .pHostObject = profiler->host,
				   .pCounterDataImage = sampler->data,
				   .counterDataImageSize = sampler->data_size, .rangeIndex = index,
				   .ppMetricNames = profiler->metrics,
				   .numMetrics = profiler->metric_count,
				   .pMetricValues = sample->values));

	sample->start_ns =
		(int64_t)(times.startTimestamp + (uint64_t)(offset_ns + sampler->skew_ns));
	sample->end_ns = (int64_t)(times.endTimestamp + (uint64_t)(offset_ns + sampler->skew_ns));
	if (result)
		return result;
	/* The first has counted since some time before the start, so only its end is of use. */
	if (!sampler->has_sampled)
		check_clock(sampler, sample->end_ns);
	sampler->batch.count += sampler->has_sampled;
	sampler->has_sampled = true;
	if (sampler->batch.count == GPU_SAMPLES_MAX)
		send_batch(&sampler->batch);
	return CUPTI_SUCCESS;
}

static int pass_on_samples(struct sampler *sampler, struct failure *why)
{
	__auto_type decode = PARAMETERS(PmSampling_DecodeData, .pPmSamplingObject = sampler->object,
					.pCounterDataImage = sampler->data,
					.counterDataImageSize = sampler->data_size);
	__auto_type counts =
		PARAMETERS(PmSampling_GetCounterDataInfo, .pCounterDataImage = sampler->data,
			   .counterDataImageSize = sampler->data_size);
	CUptiResult result;

	do {
		const int64_t offset_ns = monotonic_less_cuptis();

		result = cupti.PmSamplingDecodeData(&decode)
				 ?: cupti.PmSamplingGetCounterDataInfo(&counts);
		for (size_t i = 0; !result && i < counts.numCompletedSamples; i++)
			result = add_sample(sampler, i, offset_ns);
		send_batch(&sampler->batch);
		if (!result && counts.numCompletedSamples)
			result = clear_data(sampler);
	} while (!result && !decode.overflow &&
		 decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL);
	if (decode.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY)
		return FAIL(
			why, ENOBUFS,
			"the samples came faster than they could be read: `count` again, with a "
			"longer period");
	return profiler_check(result, "read the samples", why);
}

static int sample_until_dismissed(struct sampler *sampler, struct failure *why)
{
	struct pollfd daemon = {.fd = STDIN_FILENO, .events = POLLIN};
	int error = 0;

	while (!error && !poll(&daemon, 1, DECODE_EVERY_MS))
		error = pass_on_samples(sampler, why);
	cupti.PmSamplingStop(&PARAMETERS(PmSampling_Stop, .pPmSamplingObject = sampler->object));
	error = error ?: pass_on_samples(sampler, why);
	cupti.PmSamplingDisable(
		&PARAMETERS(PmSampling_Disable, .pPmSamplingObject = sampler->object));
	return error;
}

int serve_count(void)
{
	static struct sampler sampler;
	static struct gpu_order order;
	struct failure why;

	if (recv(STDIN_FILENO, &order, sizeof(order), 0) != sizeof(order))
		return 1;
	sampler.period_ns = order.request.period_ns;

	int error = profiler_open(&sampler.profiler, order.address, &why)
			    ?: profiler_choose(&sampler.profiler, &order.request, &why);

	if (!error && order.address)
		error = start(&sampler, &why);
	if (!error)
		tell(GPU_READY, "");
	if (!error && order.address)
		error = sample_until_dismissed(&sampler, &why);
	if (error)
		tell(GPU_FAILED, why.text);
	return error != 0;
}

int find_gpu_counters(bool *is_offered, struct failure *why)
{
	static struct count_request one = {.count = 1};
	static struct profiler profiler;
	const int error = profiler_open(&profiler, 0, why);

	for (size_t i = 0; !error && i < gpu_counter_count; i++) {
		snprintf(*one.names, sizeof(*one.names), "%s", gpu_counters[i].name);
		is_offered[i] = !profiler_choose(&profiler, &one, why);
	}
	return error;
}
