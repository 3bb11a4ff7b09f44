/* How a process ended, where its agent cannot tell: by a signal, or past libc as Go's do. */
#pragma once

#include <sys/types.h>

#include "lib/waits/ending.h"

/*
 * Asks the kernel about the process at the other end of a socket that it has just closed by ending
 * or by an exec. It may be too late for that.
 */
struct ending ending_by_kernel(int socket, pid_t pid);
