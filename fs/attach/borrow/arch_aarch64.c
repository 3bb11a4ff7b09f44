#include "fs/attach/borrow/arch.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#define BRANCH_TYPE_BITS 0xc00ULL
#define NUMBER_REGISTER 8
#define LINK_REGISTER 30

const struct architecture architecture = {
	.vector_sets = {NT_ARM_SVE, NT_PRFPREG},
	.system_call = {"\x01\0\0\xd4\xc0\x03\x5f\xd6", 8}, /* svc #0; ret */
	.sigreturn = {"\x68\x11\x80\xd2\x01\0\0\xd4", 8},   /* mov x8, #139; svc #0 */
};

/* The frame holds the 128-bit registers only: ptrace alone brings back the rest of SVE's. */
void arch_build_frame(struct signal_frame *frame, const struct thread_state *state, pid_t tid)
{
	struct {
		siginfo_t unused;
		ucontext_t context;
	} layout = {.context.uc_stack.ss_flags = KEEP_SIGNAL_STACK};
	mcontext_t *machine = &layout.context.uc_mcontext;
	struct fpsimd_context vectors = {.head = {FPSIMD_MAGIC, sizeof(vectors)}};
	struct user_fpsimd_struct now = {0};
	size_t size = sizeof(now);

	tracee_get(tid, NT_PRFPREG, &now, &size);
	vectors.fpsr = now.fpsr;
	vectors.fpcr = now.fpcr;
	memcpy(vectors.vregs, now.vregs, sizeof(vectors.vregs));
	memcpy(machine->__reserved, &vectors, sizeof(vectors));
	memcpy(machine->regs, state->general.regs, sizeof(machine->regs));
	machine->sp = state->general.sp;
	machine->pc = state->general.pc;
	machine->pstate = state->general.pstate;
	memcpy(&layout.context.uc_sigmask, &state->signal_mask, sizeof(state->signal_mask));
	frame->address = (state->general.sp - sizeof(layout)) & ~15ULL;
	frame->size = sizeof(layout);
	memcpy(frame->bytes, &layout, sizeof(layout));
}

void arch_call_function(registers *general, const struct signal_frame *frame, uint64_t function,
			uint64_t argument)
{
	general->pc = function;
	general->sp = frame->address;
	general->regs[0] = argument;
	general->regs[LINK_REGISTER] = frame->sigreturn;
	general->pstate &= ~BRANCH_TYPE_BITS;
}

void arch_call_system(registers *general, const struct signal_frame *frame, uint64_t code,
		      const struct system_call *call)
{
	arch_call_function(general, frame, code, 0);
	memcpy(general->regs, call->arguments, sizeof(call->arguments));
	general->regs[NUMBER_REGISTER] = (uint64_t)call->number;
}

int arch_put_off_sigreturn(pid_t tid, registers *general, const struct signal_frame *frame)
{
	const int number = SYS_getpid;

	general->pc = frame->sigreturn;

	const int error = tracee_set(tid, NT_PRSTATUS, general, sizeof(*general));

	return error ? error : tracee_set(tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}
