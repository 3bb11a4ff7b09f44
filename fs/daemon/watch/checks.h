#pragma once

#include "fs/daemon/watch/check.h"

/* They run in this order. A NULL ends the list. */
extern const struct check *const checks[];
