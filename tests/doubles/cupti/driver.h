/* How the driver's and the runtime's functions report themselves to CUPTI. */
#pragma once

#include "tests/doubles/cupti/double.h"

struct call {
	CUpti_CallbackDomain domain;
	CUpti_CallbackId id;
	CUpti_CallbackData data;
	uint64_t scratch;
};

extern _Atomic bool driver_is_capturing;

/* To the device, or to the graph that is being captured. */
int driver_submit(struct double_work work, CUstream stream);

void call_enter(struct call *call);
int call_leave(struct call *call, int result);

#define ENTER(api, function, text, symbol, parameters)                 \
	struct call call = {.domain = CUPTI_CB_DOMAIN_##api##_API,     \
			    .id = CUPTI_##api##_TRACE_CBID_##function, \
			    .data = {.functionName = (text),           \
				     .functionParams = (parameters),   \
				     .symbolName = (symbol)}};         \
	call_enter(&call)
#define DRIVER(function, symbol, ...) \
	ENTER(DRIVER, function, #function, symbol, (&(function##_params){__VA_ARGS__}))
#define RUNTIME(function, symbol, ...) \
	ENTER(RUNTIME, function, __func__, symbol, (&(function##_params){__VA_ARGS__}))
#define RUNTIME_PLAIN(function) ENTER(RUNTIME, function, __func__, NULL, NULL)
