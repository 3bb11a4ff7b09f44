/* What a call's name tells the audit. */
#pragma once

#include "lib/abi/event.h"

enum role_flag {
	ROLE_KNOWN = 1, /* every name has it, so that 0 can stand for one not yet looked up */
	ROLE_OPENS = 2,
	ROLE_CLOSES = 4,
	ROLE_POSTS_RECEIVE = 8,
	ROLE_CHOOSES = 16, /* its result depends on timing */
	ROLE_CANCELS = 32,
	ROLE_PARTITIONS = 64, /* its messages are matched apart from others of their envelope */
	ROLE_WAITS = 128,     /* for all the requests that it ends */
	ROLE_STANDARD_SEND = 256,
	ROLE_SYNCHRONOUS_SEND = 512,
	ROLE_NEIGHBOURLY = 1024,
	ROLE_SYNCHRONIZES = 2048, /* a collective that nobody leaves before all have entered */
	ROLE_ON_FILE = 4096,
	ROLE_TAKES_REQUESTS = 8192,
};

#define ROLES_RARE (ROLE_OPENS | ROLE_CLOSES | ROLE_CANCELS | ROLE_PARTITIONS)

unsigned roles_of(const struct name *call);

/* False for an error that programs ask for in order to learn something. */
bool error_is_fault(enum api api, const struct name *call, int64_t error);
