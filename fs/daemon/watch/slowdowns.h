/* The alerts `slowdown` and `recovered`. It reads no event until the steps' times call for a cause.
 */
#pragma once

#include "fs/daemon/watch/check.h"

extern const struct check slowdowns_check;
