#include "fs/daemon/watch/checks.h"

const struct check *const checks[] = {
	NULL,
};
