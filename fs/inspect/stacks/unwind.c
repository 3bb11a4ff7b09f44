#include "fs/inspect/stacks/unwind.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/limits.h"
#include "lib/base/memory.h"

#define WORD sizeof(uint64_t)
#define WINDOW_BYTES (8 * KIB)
#define OPERANDS_MAX 16
#define FUNCTION_BYTES_MAX (256 * KIB)
/* How far above a frame's least size its return address is looked for. */
#define ALLOCA_BYTES_MAX MIB

struct walk {
	struct space *space;
	struct native_stack *stack;
	struct stack_copy copy;
	uint64_t copy_start;
	uint64_t window_start; /* the window holds what was last read from the process */
	size_t window_size;
	bool lacks_register;
	uint8_t window[WINDOW_BYTES];
};

static bool holds_word(uint64_t start, size_t size, uint64_t address)
{
	return size >= WORD && address - start <= size - WORD;
}

static bool read_word(struct walk *walk, uint64_t address, uint64_t *word)
{
	if (holds_word(walk->copy_start, walk->copy.size, address)) {
		memcpy(word, walk->copy.bytes + (address - walk->copy_start), WORD);
		return true;
	}
	walk->stack->outran_copy |= address >= walk->copy_start;
	if (!walk->copy.is_all && !holds_word(walk->window_start, walk->window_size, address)) {
		/* A frame's saved registers are not read in the order of their addresses. */
		walk->window_start = MAX(address & ~(4 * KIB - 1), address - 32 * WORD);
		walk->window_size =
			space_read(walk->space, walk->window_start, walk->window, WINDOW_BYTES);
	}
	if (!holds_word(walk->window_start, walk->window_size, address))
		return false;
	memcpy(word, walk->window + (address - walk->window_start), WORD);
	return true;
}

static bool read_register(struct walk *walk, const struct machine_state *state, uint64_t number,
			  uint64_t *value)
{
	if (!state_knows(state, number)) {
		walk->lacks_register = true;
		return false;
	}
	*value = state->values[number];
	return true;
}

static bool push_operand(struct walk *walk, const struct machine_state *state, uint64_t cfa,
			 const Dwarf_Op *step, uint64_t *value)
{
	const unsigned atom = step->atom;

	if (atom == DW_OP_call_frame_cfa)
		*value = cfa;
	else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		*value = atom - DW_OP_lit0;
	else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		*value = step->number;
	else if (atom == DW_OP_regx && read_register(walk, state, step->number, value))
		return true;
	else if (atom == DW_OP_bregx && read_register(walk, state, step->number, value))
		*value += step->number2;
	else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31 &&
		 read_register(walk, state, atom - DW_OP_breg0, value))
		*value += step->number;
	else
		return false;
	return true;
}

static bool combine(unsigned atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left <<= right % 64;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* It knows the steps that signal frames, realigned frames and the PLT use. */
static bool evaluate(struct walk *walk, const struct machine_state *state, uint64_t cfa,
		     const struct register_rule *rule, uint64_t *result)
{
	uint64_t operands[OPERANDS_MAX];
	size_t count = 0;

	for (size_t i = 0; i < rule->expression_length; i++) {
		const Dwarf_Op *step = &rule->expression[i];

		if (count && step->atom == DW_OP_plus_uconst) {
			operands[count - 1] += step->number;
		} else if (count && step->atom == DW_OP_deref) {
			if (!read_word(walk, operands[count - 1], &operands[count - 1]))
				return false;
		} else if (count > 1 &&
			   combine(step->atom, &operands[count - 2], operands[count - 1])) {
			count--;
		} else if (step->atom != DW_OP_stack_value &&
			   (count == OPERANDS_MAX ||
			    !push_operand(walk, state, cfa, step, &operands[count++]))) {
			return false;
		}
	}
	if (count)
		*result = operands[count - 1];
	return count;
}

static bool find_saved(struct walk *walk, const struct machine_state *state, uint64_t cfa,
		       const struct register_rule *rule, uint64_t *value)
{
	if (!rule->expression)
		return read_word(walk, cfa + (uint64_t)rule->offset, value);

	const unsigned last = rule->expression[rule->expression_length - 1].atom;

	return evaluate(walk, state, cfa, rule, value) &&
	       (last == DW_OP_stack_value || last == DW_OP_regx || read_word(walk, *value, value));
}

/* Turns the state into the caller's. */
static bool step_by_rule(struct walk *walk, const struct unwind_rule *rule,
			 struct machine_state *state)
{
	struct machine_state caller = *state;
	uint64_t cfa = 0, value = 0;

	if (rule->cfa.expression ? !evaluate(walk, state, 0, &rule->cfa, &cfa)
				 : !read_register(walk, state, rule->cfa.number, &cfa))
		return false;
	cfa += (uint64_t)rule->cfa.offset;
	for (const struct register_rule *saved = rule->saved;
	     saved < rule->saved + rule->saved_count; saved++) {
		if (find_saved(walk, state, cfa, saved, &value))
			state_set(&caller, saved->number, value);
		else if (saved->number == rule->return_register)
			return false;
		else
			caller.known &= ~(UINT32_C(1) << saved->number);
	}
	if (!read_register(walk, &caller, rule->return_register, &value))
		return false;
	caller.pc = arch_plain_address(value);
	state_set(&caller, REGISTER_SP, cfa);
	*state = caller;
	return true;
}

/* For code without tables, such as a JIT compiler's. Only an address in code is believed. */
static bool step_by_frame_pointer(struct walk *walk, struct machine_state *state)
{
	uint64_t frame, outer, address;

	if (!read_register(walk, state, REGISTER_FP, &frame) || frame % WORD ||
	    frame - state->values[REGISTER_SP] > ALLOCA_BYTES_MAX ||
	    !read_word(walk, frame, &outer) || !read_word(walk, frame + WORD, &address) ||
	    !space_has_code(walk->space, arch_plain_address(address)))
		return false;
	*state = (struct machine_state){.pc = arch_plain_address(address)};
	state_set(state, REGISTER_FP, outer);
	state_set(state, REGISTER_SP, frame + 2 * WORD);
	return true;
}

/* Adds frames from `state` on, and leaves that at the last of them. */
static enum stack_end add_frames(struct walk *walk, struct machine_state *state, bool is_at_call)
{
	struct native_stack *stack = walk->stack;

	while (stack->depth < NATIVE_DEPTH_MAX) {
		struct spot *spot = space_spot(walk->space, state->pc - is_at_call);
		const struct unwind_rule *rule = spot && spot->rule.is_known ? &spot->rule : NULL;
		const uint64_t sp = state->values[REGISTER_SP];

		if (stack->depth && !space_has_code(walk->space, state->pc - is_at_call))
			return state->pc ? END_LOST : END_OUTERMOST;
		stack->frames[stack->depth].pc = state->pc;
		stack->frames[stack->depth].sp = sp;
		stack->frames[stack->depth++].spot = spot;
		if (rule && rule->is_outermost)
			return END_OUTERMOST;
		walk->lacks_register = false;
		if (rule ? !step_by_rule(walk, rule, state) : !step_by_frame_pointer(walk, state))
			return walk->lacks_register ? END_LACKS_REGISTER : END_LOST;
		/* Only a signal moves to another stack, and only a leaf can do without a frame. */
		if (!(rule && rule->is_signal) && state->values[REGISTER_SP] < sp + is_at_call)
			return END_LOST;
		is_at_call = !(rule && rule->is_signal);
	}
	return END_TOO_DEEP;
}

/* Whether the stack comes out whole if the last frame's CFA is this. If not, it is left as it was.
 */
static bool try_cfa(struct walk *walk, struct machine_state state, const struct unwind_rule *rule,
		    uint64_t cfa)
{
	struct native_stack *stack = walk->stack;
	const size_t depth = stack->depth;

	state_set(&state, REGISTER_FP, cfa - (uint64_t)rule->cfa.offset);
	if (step_by_rule(walk, rule, &state)) {
		stack->end = add_frames(walk, &state, true);
		if (stack->end == END_OUTERMOST || stack->end == END_TOO_DEEP)
			return true;
	}
	stack->depth = depth;
	stack->end = END_LACKS_REGISTER;
	return false;
}

/*
 * /proc gives a blocked thread's stack pointer, but not its frame pointer. If no inner frame saved
 * that, this finds the frame's end from its code. Stale return addresses lie about in a frame, so
 * where its size is not fixed, only a call of this very function is believed.
 */
static void guess_frame_pointer(struct walk *walk, const struct machine_state *state)
{
	const struct spot *spot = walk->stack->frames[walk->stack->depth - 1].spot;
	const uint64_t file_start = spot ? spot_function_start(spot) : 0;

	if (!file_start || spot->rule.cfa.expression || spot->rule.cfa.number != REGISTER_FP ||
	    spot->address - file_start > FUNCTION_BYTES_MAX)
		return;

	const size_t size = spot->address - file_start + (walk->stack->depth > 1);
	const uint64_t start = state->pc - size;
	SCOPED uint8_t *code = must_calloc(size, 1);
	struct frame_size frame;
	int64_t lowest = 0;
	uint64_t word;

	if (space_read(walk->space, start, code, size) != size ||
	    !arch_frame_size(code, size, &frame))
		return;
	for (size_t i = 0; i < spot->rule.saved_count; i++)
		lowest = MIN(lowest, spot->rule.saved[i].offset);

	const uint64_t least = state->values[REGISTER_SP] + frame.locals - (uint64_t)lowest;

	for (uint64_t cfa = least;
	     cfa - least <= ALLOCA_BYTES_MAX && read_word(walk, cfa - WORD, &word); cfa += WORD) {
		const uint64_t callee = space_has_code(walk->space, word)
						? arch_callee(word, walk->space->memory)
						: 0;
		const bool is_due = frame.is_fixed && cfa == least;

		if ((callee == start || (callee && is_due)) &&
		    try_cfa(walk, *state, &spot->rule, cfa))
			return;
	}
}

void unwind(struct space *space, const struct machine_state *state, struct stack_copy copy,
	    struct native_stack *stack)
{
	struct machine_state last = *state;
	struct walk walk;

	walk.space = space;
	walk.stack = stack;
	walk.copy = copy;
	walk.copy_start = state->values[REGISTER_SP];
	walk.window_start = walk.window_size = 0;
	stack->depth = 0;
	stack->outran_copy = false;
	stack->end = add_frames(&walk, &last, false);
	if (stack->end == END_LACKS_REGISTER)
		guess_frame_pointer(&walk, &last);
}
