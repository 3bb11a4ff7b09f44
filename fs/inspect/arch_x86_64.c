#include "fs/inspect/arch.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/inspect/tracee.h"

#define RED_ZONE 128
#define SYSCALL_BYTES 2
#define DIRECTION_FLAG 0x400ULL
/* The kernel's own results for a call that it will restart. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516
/* In the XSAVE area. */
#define SOFTWARE_BYTES_AT 464
#define FEATURES_IN_USE_AT 512
#define XSAVE_BYTES_MIN 576U

const struct architecture architecture = {
	.elf_machine = EM_X86_64,
	.vector_sets = {NT_X86_XSTATE, NT_PRFPREG},
	.system_call = {"\x0f\x05\xc3", 3},		    /* syscall; ret */
	.sigreturn = {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9}, /* mov $15, %rax; syscall */
};

uint64_t arch_pc(const registers *general)
{
	return general->rip;
}

uint64_t arch_sp(const registers *general)
{
	return general->rsp;
}

uint64_t arch_result(const registers *general)
{
	return general->rax;
}

static bool will_restart(const registers *general)
{
	const int64_t error = -(int64_t)general->rax;

	return (int64_t)general->orig_rax >= 0 && error >= ERESTARTSYS &&
	       error <= ERESTART_RESTARTBLOCK;
}

struct system_call arch_system_call(const registers *general, int memory)
{
	(void)memory;
	return (struct system_call){
		.number = (long)general->orig_rax,
		.arguments = {general->rdi, general->rsi, general->rdx, general->r10, general->r8,
			      general->r9},
		.was_blocked = will_restart(general),
	};
}

bool arch_undo_interruption(registers *general, const struct system_call *before, int memory)
{
	const long number = (long)general->orig_rax;

	(void)before;
	(void)memory;
	if (number < 0 || number == SYS_close || (int64_t)general->rax != -EINTR)
		return false;
	general->rax = (uint64_t)-ERESTARTNOHAND; /* still EINTR if a handler runs */
	return true;
}

/* The kernel refuses an area larger than the thread's own, which has no AMX until it is used. */
static void describe_xsave_area(unsigned char *area)
{
	struct _fpx_sw_bytes software = {.magic1 = FP_XSTATE_MAGIC1,
					 .xstate_size = XSAVE_BYTES_MIN};
	const uint32_t end_mark = FP_XSTATE_MAGIC2;
	unsigned size, offset, unused;

	memcpy(&software.xstate_bv, area + FEATURES_IN_USE_AT, sizeof(software.xstate_bv));
	software.xstate_bv |= 3; /* x87 and SSE */
	for (unsigned feature = 2; feature < 63; feature++)
		if (software.xstate_bv >> feature & 1 &&
		    __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused) &&
		    offset + size > software.xstate_size)
			software.xstate_size = offset + size;
	software.extended_size = software.xstate_size + (uint32_t)sizeof(end_mark);
	memcpy(area + SOFTWARE_BYTES_AT, &software, sizeof(software));
	memcpy(area + software.xstate_size, &end_mark, sizeof(end_mark));
}

static mcontext_t machine_context(const registers *r)
{
	const bool restarts = will_restart(r);
	const unsigned long long values[NGREG] = {r->r8,
						  r->r9,
						  r->r10,
						  r->r11,
						  r->r12,
						  r->r13,
						  r->r14,
						  r->r15,
						  r->rdi,
						  r->rsi,
						  r->rbp,
						  r->rbx,
						  r->rdx,
						  restarts ? r->orig_rax : r->rax,
						  r->rcx,
						  r->rsp,
						  restarts ? r->rip - SYSCALL_BYTES : r->rip,
						  r->eflags,
						  r->cs | r->ss << 48};
	mcontext_t context = {0};

	memcpy(context.gregs, values, sizeof(values));
	return context;
}

void arch_build_frame(struct signal_frame *frame, const struct thread_state *state, pid_t tid)
{
	const uint64_t top = state->general.rsp - RED_ZONE;
	const uint64_t vectors = (top - state->vector_bytes - FP_XSTATE_MAGIC2_SIZE) & ~63ULL;
	ucontext_t context = {.uc_stack.ss_flags = KEEP_SIGNAL_STACK,
			      .uc_mcontext = machine_context(&state->general)};

	(void)tid;
	frame->address = ((vectors - sizeof(context)) & ~15ULL) - sizeof(frame->sigreturn);
	frame->size = top - frame->address;
	context.uc_mcontext.fpregs = (fpregset_t)vectors;
	memcpy(&context.uc_sigmask, &state->signal_mask, sizeof(state->signal_mask));
	memcpy(frame->bytes, &frame->sigreturn, sizeof(frame->sigreturn));
	memcpy(frame->bytes + sizeof(frame->sigreturn), &context, sizeof(context));
	memcpy(frame->bytes + (vectors - frame->address), state->vectors, state->vector_bytes);
	if (state->vector_set == NT_X86_XSTATE)
		describe_xsave_area(frame->bytes + (vectors - frame->address));
}

void arch_call_function(registers *general, const struct signal_frame *frame, uint64_t function,
			uint64_t argument)
{
	general->rip = function;
	general->rsp = frame->address;
	general->rdi = argument;
	general->orig_rax = (uint64_t)-1; /* or the kernel would restart the thread's own call */
	general->eflags &= ~DIRECTION_FLAG;
}

void arch_call_system(registers *general, const struct signal_frame *frame, uint64_t code,
		      const struct system_call *call)
{
	arch_call_function(general, frame, code, call->arguments[0]);
	general->rax = (uint64_t)call->number;
	general->rsi = call->arguments[1];
	general->rdx = call->arguments[2];
	general->r10 = call->arguments[3];
	general->r8 = call->arguments[4];
	general->r9 = call->arguments[5];
}

int arch_put_off_sigreturn(pid_t tid, registers *general, const struct signal_frame *frame)
{
	general->orig_rax = SYS_getpid;
	general->rip = frame->sigreturn;
	return tracee_set(tid, NT_PRSTATUS, general, sizeof(*general));
}

/* Where an instruction that ends at `end` with a 32-bit displacement points. */
static uint64_t relative_to(uint64_t end, const unsigned char *displacement)
{
	int32_t distance;

	memcpy(&distance, displacement, sizeof(distance));
	return end + (uint64_t)(int64_t)distance;
}

uint64_t arch_imported_callee(uint64_t return_address, int memory)
{
	unsigned char call[6], entry[12];

	if (memory_read(memory, return_address - sizeof(call), call, sizeof(call)))
		return 0;

	const uint64_t target = relative_to(return_address, call + 2);

	if (call[0] == 0xff && call[1] == 0x15) /* call *slot(%rip) */
		return memory_word(memory, target);
	if (call[1] != 0xe8 || memory_read(memory, target, entry, sizeof(entry)))
		return 0;

	/* A PLT entry: [endbr64] [bnd] jmp *slot(%rip) */
	size_t at = memcmp(entry, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;

	at += entry[at] == 0xf2;
	if (entry[at] != 0xff || entry[at + 1] != 0x25)
		return 0;
	return memory_word(memory, relative_to(target + at + 6, entry + at + 2));
}
