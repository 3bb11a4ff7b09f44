#include "fs/inspect/arch.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#define INSTRUCTION_BYTES 4
#define SVC 0xd4000001U
#define BTI_C 0xd503245fU
#define NUMBER_REGISTER 8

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
