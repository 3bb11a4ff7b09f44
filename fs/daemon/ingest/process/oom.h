/* The kernel tells nobody whom it has killed for lack of memory, but it counts them. */
#pragma once

#include <stdbool.h>

/* To be called often while processes run. It reads the count once a second. */
void oom_look(void);

/* Whether the count has risen in the last few seconds. */
bool oom_has_just_killed(void);
