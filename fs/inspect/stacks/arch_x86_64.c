#include "fs/inspect/stacks/arch.h"

#include <asm/perf_regs.h>
#include <string.h>

#define PROLOGUE_BYTES 96

const uint64_t arch_sampled_registers =
	((UINT64_C(2) << PERF_REG_X86_IP) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8;

static void set_all(struct machine_state *state, uint64_t pc, const uint64_t values[static 16])
{
	state->pc = pc;
	state->known = 0;
	for (unsigned i = 0; i < 16; i++)
		state_set(state, i, values[i]);
	state_set(state, 16, pc);
}

void arch_state_of_sample(const uint64_t *values, struct machine_state *state)
{
	uint64_t ordered[16] = {values[PERF_REG_X86_AX], values[PERF_REG_X86_DX],
				values[PERF_REG_X86_CX], values[PERF_REG_X86_BX],
				values[PERF_REG_X86_SI], values[PERF_REG_X86_DI],
				values[PERF_REG_X86_BP], values[PERF_REG_X86_SP]};

	memcpy(ordered + 8, values + PERF_REG_X86_IP + 1, 8 * sizeof(*values));
	set_all(state, values[PERF_REG_X86_IP], ordered);
}

void arch_state_of_tracee(const registers *general, struct machine_state *state)
{
	set_all(state, general->rip,
		(const uint64_t[]){general->rax, general->rdx, general->rcx, general->rbx,
				   general->rsi, general->rdi, general->rbp, general->rsp,
				   general->r8, general->r9, general->r10, general->r11,
				   general->r12, general->r13, general->r14, general->r15});
}

uint64_t arch_plain_address(uint64_t address)
{
	return address;
}

/* What an instruction such as `sub $N, %rsp` takes, or 0. Seven bytes can be read. */
static uint64_t constant_taken(const uint8_t *code)
{
	int32_t wide;

	memcpy(&wide, code + 3, sizeof(wide));
	if (!memcmp(code, "\x48\x83\xec", 3) && code[3] < 0x80)
		return code[3];
	if (!memcmp(code, "\x48\x81\xec", 3) && wide > 0)
		return (uint64_t)wide;
	return memcmp(code, "\x48\x83\xc4\x80", 4) ? 0 : 128; /* add $-128 is shorter */
}

/* `sub` or `mov` from a register to %rsp, `and` on it, or the end of a loop that probes pages. */
static bool moves_sp_freely(const uint8_t *code)
{
	const bool is_wide = code[0] == 0x48 || code[0] == 0x4c;

	return is_wide && (((code[1] == 0x29 || code[1] == 0x89 || code[1] == 0x39) &&
			    (code[2] & 0xc7) == 0xc4) ||
			   ((code[1] == 0x83 || code[1] == 0x81) && code[2] == 0xe4));
}

/* It matches bytes, and does not decode. A false match only sends the caller another way. */
bool arch_frame_size(const uint8_t *code, size_t size, struct frame_size *frame)
{
	*frame = (struct frame_size){.is_fixed = true};
	for (size_t i = 0; i + 3 <= size; i++) {
		uint8_t next[7] = {0};

		if (code[i] != 0x48 && code[i] != 0x4c)
			continue;
		memcpy(next, code + i, size - i < sizeof(next) ? size - i : sizeof(next));
		if (i < PROLOGUE_BYTES && !frame->locals) {
			frame->locals = constant_taken(next);
			/* Stack clash protection takes a page at a time. */
			frame->is_fixed &= frame->locals != 4096;
		}
		frame->is_fixed &= !moves_sp_freely(next);
	}
	return true;
}

/* Of `call *OPERAND`, which is 0xff and then these two bytes; or 0. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
	const unsigned mode = modrm >> 6, base = modrm & 7;
	const bool has_sib = mode != 3 && base == 4;
	const bool is_absolute = !mode && (has_sib ? sib & 7 : base) == 5;

	if ((modrm >> 3 & 7) != 2)
		return 0;
	return 2U + has_sib + (mode == 1) + 4U * (mode == 2 || is_absolute);
}

uint64_t arch_callee(uint64_t return_address, int memory)
{
	uint8_t code[8]; /* the last is the one at the return address */
	int32_t distance;

	if (memory_read(memory, return_address - 7, code, sizeof(code)))
		return 0;

	const uint64_t imported = arch_imported_callee(return_address, memory);

	if (imported)
		return imported;
	memcpy(&distance, code + 3, sizeof(distance));
	if (code[2] == 0xe8)
		return return_address + (uint64_t)(int64_t)distance;
	for (size_t length = 2; length <= 7; length++)
		if (code[7 - length] == 0xff &&
		    indirect_call_length(code[8 - length], code[9 - length]) == length)
			return CALL_INDIRECT;
	return 0;
}
