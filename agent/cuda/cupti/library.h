/* CUPTI, loaded at run time. */
#pragma once

#include <cupti.h>

#include "agent/core/agent.h"

#define CUPTI_FUNCTIONS(X)              \
	X(ActivityDisable)              \
	X(ActivityEnable)               \
	X(ActivityFlushAll)             \
	X(ActivityGetNextRecord)        \
	X(ActivityGetNumDroppedRecords) \
	X(ActivityRegisterCallbacks)    \
	X(EnableCallback)               \
	X(GetCallbackName)              \
	X(GetResultString)              \
	X(GetTimestamp)                 \
	X(GetVersion)                   \
	X(Subscribe)                    \
	X(Unsubscribe)

struct cupti {
#define MEMBER(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	CUPTI_FUNCTIONS(MEMBER)
#undef MEMBER
	uint32_t version;
};

/* Valid once cupti_find has succeeded. */
extern AGENT_LOCAL struct cupti cupti;

/* Finds a CUPTI with which `subscribe` succeeds. Otherwise `log` says why not. */
bool cupti_find(CUptiResult (*subscribe)(void));

/* Whether `result` is success. Otherwise `log` says that CUPTI refused to do `what`. */
bool cupti_check(CUptiResult result, const char *what);
