/* Making a stopped thread call something, and come back. Each processor has a file: arch_NAME.c. */
#pragma once

#include "fs/inspect/tracee.h"

#define VECTOR_BYTES_MAX 16384
#define FRAME_BYTES_MAX (VECTOR_BYTES_MAX + 8192)
/* An invalid pair of flags, which rt_sigreturn passes over. */
#define KEEP_SIGNAL_STACK (SS_ONSTACK | SS_DISABLE)

struct machine_code {
	const char *bytes;
	size_t size;
};

struct architecture {
	unsigned vector_sets[2];	 /* for PTRACE_GETREGSET: the first that works has it all */
	struct machine_code system_call; /* makes one, and returns */
	struct machine_code sigreturn;
};
extern const struct architecture architecture;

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

/* Fills in the rest of a frame whose `sigreturn` is set. It leaves the red zone alone. */
void arch_build_frame(struct signal_frame *frame, const struct thread_state *state, pid_t tid);

/* Each makes a call that returns into the frame. `code` is a copy of architecture.system_call. */
void arch_call_function(registers *general, const struct signal_frame *frame, uint64_t function,
			uint64_t argument);
void arch_call_system(registers *general, const struct signal_frame *frame, uint64_t code,
		      const struct system_call *call);

/* For a thread that is entering rt_sigreturn: makes it call getpid, and then try again. */
int arch_put_off_sigreturn(pid_t tid, registers *general, const struct signal_frame *frame);
