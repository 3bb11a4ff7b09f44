#include "fs/attach/borrow/arch.h"

#include <cpuid.h>
#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#define RED_ZONE 128
#define SYSCALL_BYTES 2
#define DIRECTION_FLAG 0x400ULL
/* In the XSAVE area. */
#define SOFTWARE_BYTES_AT 464
#define FEATURES_IN_USE_AT 512
#define XSAVE_BYTES_MIN 576U

const struct architecture architecture = {
	.vector_sets = {NT_X86_XSTATE, NT_PRFPREG},
	.system_call = {"\x0f\x05\xc3", 3},		    /* syscall; ret */
	.sigreturn = {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9}, /* mov $15, %rax; syscall */
};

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
	const bool restarts = arch_system_call(r, -1).was_blocked;
	const uint64_t rax = restarts ? r->orig_rax : r->rax;
	const uint64_t rip = restarts ? r->rip - SYSCALL_BYTES : r->rip;
	const uint64_t segments = r->cs | r->ss << 48;
	const uint64_t values[NGREG] = {r->r8,	r->r9,	r->r10, r->r11,	   r->r12,  r->r13, r->r14,
					r->r15, r->rdi, r->rsi, r->rbp,	   r->rbx,  r->rdx, rax,
					r->rcx, r->rsp, rip,	r->eflags, segments};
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
