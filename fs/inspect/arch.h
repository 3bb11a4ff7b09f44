/* Reading a stopped thread's registers and code. Each processor has a file: arch_NAME.c. */
#pragma once

#include <sys/user.h>

#include "fs/inspect/procfs.h"

typedef struct user_regs_struct registers;

uint64_t arch_pc(const registers *general);
uint64_t arch_sp(const registers *general);
uint64_t arch_result(const registers *general);

/* The system call that a stopped thread is leaving, or will restart. `memory` is /proc/PID/mem. */
struct system_call arch_system_call(const registers *general, int memory);

/*
 * Some calls, such as epoll_wait, fail with EINTR after a mere stop. This makes such a call start
 * again, and returns whether it changed anything. `before` is the call as /proc showed it.
 */
bool arch_undo_interruption(registers *general, const struct system_call *before, int memory);

/* The function that the call before `return_address` reaches through the GOT, or 0. */
uint64_t arch_imported_callee(uint64_t return_address, int memory);
