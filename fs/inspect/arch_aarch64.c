#include "fs/inspect/arch.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/inspect/tracee.h"

#define INSTRUCTION_BYTES 4
#define SVC 0xd4000001U
#define BTI_C 0xd503245fU
#define BRANCH_TYPE_BITS 0xc00ULL
#define NUMBER_REGISTER 8
#define LINK_REGISTER 30

const struct architecture architecture = {
	.elf_machine = EM_AARCH64,
	.vector_sets = {NT_ARM_SVE, NT_PRFPREG},
	.system_call = {"\x01\0\0\xd4\xc0\x03\x5f\xd6", 8}, /* svc #0; ret */
	.sigreturn = {"\x68\x11\x80\xd2\x01\0\0\xd4", 8},   /* mov x8, #139; svc #0 */
};

uint64_t arch_pc(const registers *general)
{
	return general->pc;
}

uint64_t arch_sp(const registers *general)
{
	return general->sp;
}

uint64_t arch_result(const registers *general)
{
	return general->regs[0];
}

static uint32_t instruction_at(int memory, uint64_t address)
{
	return (uint32_t)memory_word(memory, address);
}

/* Before it stops a thread, the kernel has already moved it back onto a call that will restart. */
struct system_call arch_system_call(const registers *general, int memory)
{
	struct system_call call = {-1, .was_blocked = instruction_at(memory, general->pc) == SVC};

	if (call.was_blocked || instruction_at(memory, general->pc - INSTRUCTION_BYTES) == SVC)
		call.number = (long)general->regs[NUMBER_REGISTER];
	memcpy(call.arguments, general->regs, sizeof(call.arguments));
	return call;
}

bool arch_undo_interruption(registers *general, const struct system_call *before, int memory)
{
	const long number = arch_system_call(general, memory).number;

	if (number < 0 || number != before->number || number == SYS_close ||
	    (int64_t)general->regs[0] != -EINTR)
		return false;
	general->regs[0] = before->arguments[0];
	general->pc -= INSTRUCTION_BYTES;
	return true;
}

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

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	const uint64_t sign = 1ULL << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

uint64_t arch_imported_callee(uint64_t return_address, int memory)
{
	const uint64_t call = return_address - INSTRUCTION_BYTES;
	const uint32_t branch = instruction_at(memory, call);

	if (branch >> 26 != 0x25) /* bl */
		return 0;

	/* A PLT entry: [bti c]; adrp x16, page; ldr x17, [x16, offset] */
	uint64_t entry = call + sign_extend(branch, 26) * INSTRUCTION_BYTES;

	if (instruction_at(memory, entry) == BTI_C)
		entry += INSTRUCTION_BYTES;

	const uint32_t page = instruction_at(memory, entry);
	const uint32_t load = instruction_at(memory, entry + INSTRUCTION_BYTES);

	if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;

	const uint64_t pages = sign_extend((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21);

	return memory_word(memory, (entry & ~0xfffULL) + (pages << 12) + (load >> 10 & 0xfff) * 8);
}
