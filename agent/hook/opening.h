/* A door's first call, which decides whether it leads to a hook. */
#pragma once

#include "agent/hook/doors.h"

door_opener open_door_for_call;
