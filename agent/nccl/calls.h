/* The hooks of NCCL's calls, which make flights of them. */
#pragma once

#include <stdbool.h>

/* Whether this thread is inside a hook. It never is where NCCL is linked statically. */
bool nccl_in_hook(void);

/* Whether this thread has ever been. */
bool nccl_is_caller(void);
