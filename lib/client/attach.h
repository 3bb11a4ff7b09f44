/*
 * Between the daemon and gputrace-attach, over a SOCK_SEQPACKET socket that is the latter's
 * standard input: one request, and then news up to NEWS_DONE.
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

enum news_kind {
	NEWS_TARGET,   /* the PID that is next. The daemon answers one byte once it may join. */
	NEWS_PROGRESS, /* in thousandths */
	NEWS_NOTE,
	NEWS_DONE, /* 0 or -errno, and why */
};

struct attach_news {
	enum news_kind kind;
	int value;
	struct failure message;
};
