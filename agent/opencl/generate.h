/* What turns a row of functions.def into a signature, an argument list and a result. */
#pragma once

#include "agent/hook/each.h"

#define APPLY(f, pair) f pair
#define AS_PARAMETER(type, name) type name
#define AS_ARGUMENT(type, name) name
#define PARAMETERS(...) EACH(APPLY, AS_PARAMETER, (__VA_ARGS__))
#define ARGUMENTS(...) EACH(APPLY, AS_ARGUMENT, (__VA_ARGS__))
