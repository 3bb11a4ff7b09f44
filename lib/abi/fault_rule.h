/* An injection rule, as `ctl` parses it and as the agents read it. */
#pragma once

#include <stdint.h>

#include "lib/abi/rank_set.h"

#define FAULT_ANY_RANK (-1)
#define FAULT_EVERY_MESSAGE (-1)
#define FAULT_GLOB_BYTES 256

enum fault_kind {
	FAULT_DELAY_MESSAGE,
	FAULT_DELAY_KERNEL,
	FAULT_FAIL_SILENT,
	FAULT_FAIL_KILL,
	FAULT_FAIL_HANG,
	FAULT_KIND_COUNT
};

struct fault_rule {
	uint32_t number; /* from 1; never used again in the session */
	uint32_t kind;	 /* enum fault_kind */
	int32_t source;	 /* the sender, or the rank that fails */
	int32_t destination;
	int64_t count;
	int64_t duration_ns; /* the delay, or the time until the failure */
	int64_t issued_ns;   /* CLOCK_REALTIME, which time namespaces share */
	struct rank_set ranks;
	char glob[FAULT_GLOB_BYTES];
};
