#include "fs/inspect/stacks/arch.h"

#include <asm/perf_regs.h>

#define ADDRESS_BITS 48

const uint64_t arch_sampled_registers = (UINT64_C(2) << PERF_REG_ARM64_PC) - 1;

void arch_state_of_sample(const uint64_t *values, struct machine_state *state)
{
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		state_set(state, i, values[i]);
	state->pc = values[PERF_REG_ARM64_PC];
}

void arch_state_of_tracee(const registers *general, struct machine_state *state)
{
	for (unsigned i = 0; i < REGISTER_SP; i++)
		state_set(state, i, general->regs[i]);
	state_set(state, REGISTER_SP, general->sp);
	state->pc = general->pc;
}

uint64_t arch_plain_address(uint64_t address)
{
	return address & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

/* Here a function's rules go by its frame pointer only if its size is not fixed. */
bool arch_frame_size(const uint8_t *code, size_t size, struct frame_size *frame)
{
	(void)code, (void)size, (void)frame;
	return false;
}

uint64_t arch_callee(uint64_t return_address, int memory)
{
	return arch_imported_callee(return_address, memory);
}
