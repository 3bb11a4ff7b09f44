/* Here and not in lib/base, which the agent does not use. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
