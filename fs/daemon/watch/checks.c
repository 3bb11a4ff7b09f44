#include "fs/daemon/watch/checks.h"

#include "fs/daemon/watch/mistakes.h"

const struct check *const checks[] = {
	&mistakes_check,
	NULL,
};
