/*
 * Between the daemon and gputrace-attach, over a SOCK_SEQPACKET socket that is the latter's
 * standard input: one request, and then reports up to REPORT_DONE.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/abi/limits.h"
#include "lib/base/failure.h"

#define ATTACH_GROUPS 256
#define INJECTOR_PATH "libexec/gputrace-attach"
/* Starts the lines of `log` that `gputrace attach` also prints. */
#define ATTACH_WARNING "attach warning: "

/* Whose rights the attach has. */
struct attach_caller {
	uid_t uid;
	gid_t gid;
	pid_t pid;
	size_t group_count;
	gid_t groups[ATTACH_GROUPS];
};

struct attach_request {
	struct attach_caller caller;
	pid_t pid; /* as the caller sees it */
	bool only_checks;
	char session[LIMIT_SESSION_NAME + 1];
	char agent[PATH_MAX];
	char socket[PATH_MAX + 8];
};

enum report_kind {
	REPORT_TARGET,	 /* the PID that is next. The daemon answers one byte once it may join. */
	REPORT_PROGRESS, /* in thousandths */
	REPORT_NOTE,
	REPORT_DONE, /* 0 or -errno, and why */
};

struct attach_report {
	enum report_kind kind;
	int value;
	struct failure message;
};
