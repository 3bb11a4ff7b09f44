/* All that attach knows of a processor. Each architecture has one file: arch_NAME.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#define CALL_ARGUMENTS 6
#define VECTOR_BYTES_MAX 16384
#define FRAME_BYTES_MAX (VECTOR_BYTES_MAX + 8192)

typedef struct user_regs_struct registers;

struct machine_code {
	const char *bytes;
	size_t size;
};

struct architecture {
	uint16_t elf_machine;
	unsigned vector_sets[2];	 /* for PTRACE_GETREGSET: the first that works has it all */
	struct machine_code system_call; /* makes one, and returns */
	struct machine_code sigreturn;
};
extern const struct architecture architecture;

struct system_call {
	long number; /* -1 for none */
	uint64_t arguments[CALL_ARGUMENTS];
	bool was_blocked;
};

/* Everything that a borrowed thread gets back. */
struct thread_state {
	registers general;
	uint64_t signal_mask;
	unsigned vector_set;
	size_t vector_bytes;
	_Alignas(16) unsigned char vectors[VECTOR_BYTES_MAX];
};

/* What rt_sigreturn needs to restore a thread, laid out for its place on that thread's stack. */
struct signal_frame {
	uint64_t address;
	uint64_t sigreturn; /* where architecture.sigreturn is in the target */
	size_t size;
	_Alignas(16) unsigned char bytes[FRAME_BYTES_MAX];
};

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

/* Fills in the rest of a frame whose `sigreturn` is set. It leaves the red zone alone. */
void arch_build_frame(struct signal_frame *frame, const struct thread_state *state, pid_t tid);

/* Each makes a call that returns into the frame. `code` is a copy of architecture.system_call. */
void arch_call_function(registers *general, const struct signal_frame *frame, uint64_t function,
			uint64_t argument);
void arch_call_system(registers *general, const struct signal_frame *frame, uint64_t code,
		      const struct system_call *call);

/* For a thread that is entering rt_sigreturn: makes it call getpid, and then try again. */
int arch_put_off_sigreturn(pid_t tid, registers *general, const struct signal_frame *frame);

/* The function that the call before `return_address` reaches through the GOT, or 0. */
uint64_t arch_imported_callee(uint64_t return_address, int memory);
