/* How a process ended that did not pass through libc, as Go's do not. */
#pragma once

#include <sys/types.h>

#include "lib/abi/page.h"

/*
 * Asks the kernel about the process at the other end of a socket that it has just closed by ending
 * or by an exec. ENDING_NONE if a signal killed it, or if that can no longer be told.
 */
enum page_ending ending_by_kernel(int socket, pid_t pid);
