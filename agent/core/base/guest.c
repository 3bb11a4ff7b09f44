#include "agent/core/base/guest.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/abi/count_of.h"

#define SPARE_STACK_BYTES (128 * 1024)
#define SIGNALS_HELD_NS (20 * NS_PER_MS)

#define WEAK __attribute__((weak, visibility("default")))
WEAK void __msan_unpoison(const volatile void *memory, size_t size);
WEAK void __msan_scoped_disable_interceptor_checks(void);
WEAK void __msan_scoped_enable_interceptor_checks(void);

pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

int each_loaded_object(int (*visit)(struct dl_phdr_info *object, size_t size, void *argument),
		       void *argument)
{
	/* It fails in a handler of the program's for this thread's own fork. */
	const bool has_entered = !pthread_rwlock_rdlock(&fork_gate);
	const int result = dl_iterate_phdr(visit, argument);

	if (has_entered)
		pthread_rwlock_unlock(&fork_gate);
	return result;
}

void block_signals(sigset_t *before)
{
	/* The kernel kills a thread that raises one of these while it is blocked. */
	static const int own[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
	sigset_t blocked;

	sigfillset(&blocked);
	for (size_t i = 0; i < COUNT_OF(own); i++)
		sigdelset(&blocked, own[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, before);
}

void restore_signals(const sigset_t *before)
{
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

static bool lock_within(struct agent_lock *lock, int64_t ns)
{
	const struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + ns);
	sigset_t before;

	block_signals(&before);
	if (pthread_mutex_timedlock(&lock->mutex, &deadline)) {
		restore_signals(&before);
		return false;
	}
	memcpy(&lock->signals_before, &before, sizeof(before));
	return true;
}

/* Signals are let in between attempts: a garbage collector may be waiting to stop this thread. */
void agent_lock(struct agent_lock *lock)
{
	while (!lock_within(lock, SIGNALS_HELD_NS))
		;
}

bool agent_trylock(struct agent_lock *lock)
{
	return lock_within(lock, 0);
}

void agent_unlock(struct agent_lock *lock)
{
	const sigset_t before = lock->signals_before;

	pthread_mutex_unlock(&lock->mutex);
	agent_wrote(&before, sizeof(before));
	restore_signals(&before);
}

/* The frame pointer leads a debugger back to the caller's stack. */
#if defined(__x86_64__)
#define SWITCH_STACK                                                                \
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16; mov %rsp, %rbp;" \
	".cfi_def_cfa_register %rbp; mov %rsi, %rsp; call *%rdi;"                   \
	"leave; .cfi_def_cfa %rsp, 8; ret"
#else
#define SWITCH_STACK                                                                     \
	"stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16;"         \
	".cfi_offset 30, -8; mov x29, sp; .cfi_def_cfa_register 29; mov sp, x1; blr x0;" \
	"mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa 31, 0; ret"
#endif

/* Not swapcontext, at which AddressSanitizer prints a warning. */
__attribute__((visibility("hidden"))) void call_on_stack(void (*function)(void), void *top);
__asm__(".pushsection .text; .balign 16; .globl call_on_stack; .hidden call_on_stack;"
	".type call_on_stack, %function; call_on_stack:"
	".cfi_startproc;" SWITCH_STACK "; .cfi_endproc; .size call_on_stack, . - call_on_stack;"
	".popsection");

void call_on_spare_stack(void (*function)(void))
{
	static _Alignas(16) char stack[SPARE_STACK_BYTES];
	const char *preloads = getenv("LD_PRELOAD");

	hide_from_msan(true);
	/* Valgrind would take the switch for a huge frame, and report the memory in between. */
	if (preloads && strstr(preloads, "/vgpreload_"))
		function();
	else
		call_on_stack(function, stack + sizeof(stack));
	hide_from_msan(false);
}

void agent_wrote(const void *memory, size_t size)
{
	if (__msan_unpoison)
		__msan_unpoison(memory, size);
}

void hide_from_msan(bool hides)
{
	if (__msan_scoped_disable_interceptor_checks)
		(hides ? __msan_scoped_disable_interceptor_checks
		       : __msan_scoped_enable_interceptor_checks)();
}
