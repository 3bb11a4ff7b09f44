/*
 * The part of CUPTI's PM sampling that needs a device. Which metrics a chip has, and which fit one
 * pass, is the real library's answer. The device reads 1,000 bytes in each ns, and all else is 50.
 * CUPTI_DOUBLE_CHIP names the chip, and CUPTI_DOUBLE_COUNTERS is `reserved`, `taken` or `skewed`.
 */
#include <cupti_activity.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define BYTES_PER_NS 1000
#define SKEW_NS UINT64_C(37000000000)

struct image {
	size_t count;
	uint64_t first_ns;
};

static uint64_t period_ns, decoded_ns, stopped_ns;
static size_t most_samples;

static bool counters_are(const char *state)
{
	return !strcmp(getenv("CUPTI_DOUBLE_COUNTERS") ?: "", state);
}

static const char *chip(void)
{
	return getenv("CUPTI_DOUBLE_CHIP") ?: "GH100";
}

static uint64_t now(void)
{
	uint64_t ns;

	cuptiGetTimestamp(&ns);
	return ns + (counters_are("skewed") ? SKEW_NS : 0);
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *pParams)
{
	(void)pParams;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *pParams)
{
	pParams->pChipName = chip();
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *pParams)
{
	pParams->counterAvailabilityImageSize = 0;
	return counters_are("reserved") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *pParams)
{
	pParams->pPmSamplingObject = (CUpti_PmSampling_Object *)&period_ns;
	return counters_are("taken") ? CUPTI_ERROR_HARDWARE_BUSY : CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *pParams)
{
	(void)pParams;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *pParams)
{
	const bool has_timer = strcmp(chip(), "GA100") != 0;

	period_ns = pParams->samplingInterval;
	return pParams->configSize && (has_timer ||
				       pParams->triggerMode ==
					       CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL)
		       ? CUPTI_SUCCESS
		       : CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *pParams)
{
	/* Fewer than were asked for, so that the image does fill. */
	most_samples = pParams->maxSamples / 32;
	pParams->counterDataSize = sizeof(struct image);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(
	CUpti_PmSampling_CounterDataImage_Initialize_Params *pParams)
{
	memset(pParams->pCounterData, 0, pParams->counterDataSize);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *pParams)
{
	(void)pParams;
	decoded_ns = now();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *pParams)
{
	(void)pParams;
	stopped_ns = now();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *pParams)
{
	struct image *image = (void *)pParams->pCounterDataImage;
	const uint64_t end_ns = stopped_ns ?: now();

	image->first_ns = image->count ? image->first_ns : decoded_ns;
	for (; image->count < most_samples && decoded_ns + period_ns <= end_ns; image->count++)
		decoded_ns += period_ns;
	pParams->decodeStopReason = image->count == most_samples
					    ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
					    : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *pParams)
{
	pParams->numTotalSamples = most_samples;
	pParams->numCompletedSamples = ((const struct image *)pParams->pCounterDataImage)->count;
	pParams->numPopulatedSamples = pParams->numCompletedSamples;
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *pParams)
{
	pParams->startTimestamp = ((const struct image *)pParams->pCounterDataImage)->first_ns +
				  pParams->sampleIndex * period_ns;
	pParams->endTimestamp = pParams->startTimestamp + period_ns;
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *pParams)
{
	for (size_t i = 0; i < pParams->numMetrics; i++)
		pParams->pMetricValues[i] = strstr(pParams->ppMetricNames[i], "dram__bytes_read")
						    ? (double)(BYTES_PER_NS * period_ns)
						    : 50;
	return CUPTI_SUCCESS;
}
