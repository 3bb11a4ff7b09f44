/* A request that is being answered. */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

struct request {
	int socket; /* blocking */
	struct caller caller;
	const char *session_name;
	struct session *session; /* if the request's row asks for it */
	const char *const *arguments;
	struct buffer answer; /* sent at the end, unless the request fails */
	struct failure why;
	bool shuts_down;
};

/* Sends part of a long answer now. Returns 0, or -EPIPE if the caller has left. */
int request_send(struct request *request, const void *bytes, size_t size);

bool request_is_abandoned(const struct request *request);

/* For a caller whose context is the request. */
bool request_report_progress(const struct caller *caller, int thousandths);
