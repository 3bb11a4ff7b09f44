/* What a runtime's hooks need in order to obey the session's `delay` and `fail` rules. */
#pragma once

#include "agent/faults/delays.h"
#include "agent/faults/failures.h"
#include "agent/faults/rules.h"
