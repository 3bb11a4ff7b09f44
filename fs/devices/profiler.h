/* CUPTI's profiler for one GPU: the library, and the choice of counters. */
#pragma once

#include <cupti_activity.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include "lib/base/failure.h"
#include "lib/counters/gpu.h"

#define PROFILER_FUNCTIONS(X)                   \
	X(DeviceGetChipName)                    \
	X(GetResultString)                      \
	X(GetTimestamp)                         \
	X(PmSamplingCounterDataGetSampleInfo)   \
	X(PmSamplingCounterDataImageInitialize) \
	X(PmSamplingDecodeData)                 \
	X(PmSamplingDisable)                    \
	X(PmSamplingEnable)                     \
	X(PmSamplingGetCounterAvailability)     \
	X(PmSamplingGetCounterDataInfo)         \
	X(PmSamplingGetCounterDataSize)         \
	X(PmSamplingSetConfig)                  \
	X(PmSamplingStart)                      \
	X(PmSamplingStop)                       \
	X(ProfilerHostConfigAddMetrics)         \
	X(ProfilerHostDeinitialize)             \
	X(ProfilerHostEvaluateToGpuValues)      \
	X(ProfilerHostGetConfigImage)           \
	X(ProfilerHostGetConfigImageSize)       \
	X(ProfilerHostGetNumOfPasses)           \
	X(ProfilerHostInitialize)               \
	X(ProfilerInitialize)

extern struct cupti {
#define MEMBER(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	PROFILER_FUNCTIONS(MEMBER)
#undef MEMBER
} cupti;

/* A function's parameters, which begin with their size. */
#define PARAMETERS(type, ...) \
	((CUpti_##type##_Params){.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__})

struct profiler {
	size_t device; /* CUDA's number */
	const char *chip;
	uint8_t *availability; /* or NULL */

	CUpti_Profiler_Host_Object *host;
	const char *metrics[LIMIT_COUNTERS];
	size_t metric_count;
	uint8_t *config;
	size_t config_size;
};

/* Each returns 0, or -errno with the reason. */

/* What a result of CUPTI's means, for a try to do `what`. */
int profiler_check(CUptiResult result, const char *what, struct failure *why);

/* For the device at that address, or with 0 the first. It makes no context there. */
int profiler_open(struct profiler *profiler, uint64_t address, struct failure *why);

/* Chooses the counters, in place of any earlier ones. The request must outlast the choice. */
int profiler_choose(struct profiler *profiler, const struct count_request *request,
		    struct failure *why);
