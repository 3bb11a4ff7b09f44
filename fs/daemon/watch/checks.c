#include "fs/daemon/watch/checks.h"

#include "fs/daemon/watch/mistakes.h"
#include "fs/daemon/watch/slowdowns.h"

const struct check *const checks[] = {
	&mistakes_check,
	&slowdowns_check,
	NULL,
};
