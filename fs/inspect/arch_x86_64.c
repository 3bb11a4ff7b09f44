#include "fs/inspect/arch.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that it will restart. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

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
