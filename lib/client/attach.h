/* Between the daemon and gputrace-attach, after helper.h's message: a request, then news. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/abi/limits.h"
#include "lib/base/failure.h"

#define INJECTOR_PATH "libexec/gputrace-attach"
/* Starts the lines of `log` that `gputrace attach` also prints. */
#define ATTACH_WARNING "attach warning: "

struct attach_request {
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
