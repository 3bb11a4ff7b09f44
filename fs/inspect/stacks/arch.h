/* What unwinding needs to know of a processor. Each has a file: arch_NAME.c. */
#pragma once

#include "fs/inspect/arch.h"

/* Registers go by their DWARF numbers. */
#if defined(__x86_64__)
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_COUNT 17
#else
#define REGISTER_FP 29
#define REGISTER_SP 31
#define REGISTER_COUNT 32
#endif

struct machine_state {
	uint64_t pc;
	uint64_t values[REGISTER_COUNT];
	uint32_t known; /* a bit for each of the values */
};

static inline void state_set(struct machine_state *state, unsigned number, uint64_t value)
{
	state->values[number] = value;
	state->known |= UINT32_C(1) << number;
}

static inline bool state_knows(const struct machine_state *state, uint64_t number)
{
	return number < REGISTER_COUNT && state->known >> number & 1;
}

/* The registers to ask of perf_event_open, and what they mean in the order that it gives them. */
extern const uint64_t arch_sampled_registers;
void arch_state_of_sample(const uint64_t *values, struct machine_state *state);

void arch_state_of_tracee(const registers *general, struct machine_state *state);

/* A return address as it was before the processor signed it. */
uint64_t arch_plain_address(uint64_t address);

/* What the code of a function that keeps a frame pointer tells of its frame. */
struct frame_size {
	uint64_t locals; /* the bytes below its saved registers */
	bool is_fixed;	 /* else it may have more */
};

/* `code` runs from its start to where it is. False if this processor's frames cannot be sized. */
bool arch_frame_size(const uint8_t *code, size_t size, struct frame_size *frame);

#define CALL_INDIRECT 1

/* Where the call before `return_address` leads, or CALL_INDIRECT; 0 if there is none. */
uint64_t arch_callee(uint64_t return_address, int memory);
