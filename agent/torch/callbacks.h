/* The phases that only Python can tell of: collecting garbage, and torch.compile. */
#pragma once

#include <stdbool.h>

/* With the interpreter's lock, once. False if it could not be done. */
bool callbacks_install(void);
