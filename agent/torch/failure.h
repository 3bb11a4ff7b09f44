/* Leaving word for `died` of why a Python process is about to end. */
#pragma once

#include <stdbool.h>

/* With the interpreter's lock, once. False if it could not be done. */
bool failure_watch(void);
