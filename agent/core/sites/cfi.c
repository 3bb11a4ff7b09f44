/* The formats are those of DWARF 5, section 6.4, and the Linux Standard Base, section 10.6. */
#include "agent/core/sites/cfi.h"

#include <string.h>

#ifdef __aarch64__
#define FRAME_POINTER 29
#define STACK_POINTER 31
#else
#define FRAME_POINTER 6
#define STACK_POINTER 7
#endif
#define REMEMBERED_MAX 4
#define UNKNOWN_OFFSET INT32_MAX

/* Version 1; the section by a 4-byte offset; a 4-byte count; a table of 4-byte offsets. */
static const uint8_t usual_index[] = {1, 0x1b, 0x03, 0x3b};

enum instruction {
	NOP,
	ADVANCE_1 = 2,
	ADVANCE_2,
	ADVANCE_4,
	OFFSET_EXTENDED,
	RESTORE_EXTENDED,
	UNDEFINED,
	SAME_VALUE,
	IN_REGISTER,
	REMEMBER,
	RECALL,
	DEFINE_CFA,
	DEFINE_CFA_REGISTER,
	DEFINE_CFA_OFFSET,
	DEFINE_CFA_EXPRESSION,
	EXPRESSION,
	OFFSET_SIGNED,
	SIGN_RETURN_ADDRESS = 0x2d,
	ARGUMENTS_SIZE,
	/* These have their operand in the low six bits. */
	ADVANCE = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
};

/* Past its end it gives zeros. */
struct bytes {
	const uint8_t *at;
	size_t left;
};

struct machine {
	struct frame_rule rule, initial, remembered[REMEMBERED_MAX];
	unsigned remembered_count;
	uint64_t code_unit, return_register;
	int64_t data_unit;
	uint64_t location, goal; /* from the function's start */
};

static struct bytes take(struct bytes *in, uint64_t size)
{
	const struct bytes part = {in->at, size < in->left ? size : in->left};

	in->at += part.left;
	in->left -= part.left;
	return part;
}

static uint64_t fixed(struct bytes *in, size_t size)
{
	const struct bytes part = take(in, size);
	uint64_t value = 0;

	for (size_t i = part.left; i--;)
		value = value << 8 | part.at[i];
	return value;
}

static uint64_t leb128(struct bytes *in, bool is_signed)
{
	uint64_t value = 0, byte = 0x80;
	unsigned shift = 0;

	for (; byte & 0x80 && shift < 64; shift += 7)
		value |= ((byte = fixed(in, 1)) & 0x7f) << shift;
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

/* By the low bits of a pointer's encoding. */
static size_t pointer_bytes(uint64_t encoding)
{
	return (encoding & 7) == 2 ? 2 : (encoding & 7) == 3 ? 4 : 8;
}

static struct bytes bytes_at(const struct image *image, uintptr_t address)
{
	return (struct bytes){(const uint8_t *)address, image_bytes_at(image, address)};
}

static struct bytes record_at(const struct image *image, uintptr_t address)
{
	struct bytes in = bytes_at(image, address);
	const uint64_t length = fixed(&in, 4);

	return take(&in, length);
}

/* The record of the last function that starts at or before the address. */
static struct bytes find_function(const struct image *image, uintptr_t address, uintptr_t *start)
{
	uintptr_t index = 0;
	int32_t row[2], found[2] = {0};

	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == PT_GNU_EH_FRAME)
			index = image->base + image->segments[i].p_vaddr;

	struct bytes in = bytes_at(image, index);

	if (!in.at || in.left < 8 || memcmp(take(&in, 8).at, usual_index, sizeof(usual_index)) != 0)
		return (struct bytes){0};
	for (uint64_t low = 0, high = fixed(&in, 4); low < high && high <= in.left / sizeof(row);) {
		const uint64_t middle = (low + high) / 2;

		memcpy(row, in.at + middle * sizeof(row), sizeof(row));
		if (index + (uintptr_t)row[0] <= address) {
			memcpy(found, row, sizeof(row));
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	*start = index + (uintptr_t)found[0];
	return found[1] ? record_at(image, index + (uintptr_t)found[1]) : (struct bytes){0};
}

static void set_saved(struct machine *machine, uint64_t number, int32_t offset)
{
	if (number == FRAME_POINTER)
		machine->rule.frame_pointer_offset = offset;
	if (number == machine->return_register)
		machine->rule.return_offset = offset;
}

static void follow_register(struct machine *machine, unsigned code, uint64_t number,
			    struct bytes *in)
{
	const struct frame_rule *initial = &machine->initial;

	if (code == OFFSET || code == OFFSET_EXTENDED || code == OFFSET_SIGNED) {
		set_saved(machine, number,
			  (int32_t)(leb128(in, code == OFFSET_SIGNED) *
				    (uint64_t)machine->data_unit));
	} else if (code == RESTORE || code == RESTORE_EXTENDED) {
		set_saved(machine, number,
			  number == FRAME_POINTER ? initial->frame_pointer_offset
						  : initial->return_offset);
	} else {
		const uint64_t operand =
			code == IN_REGISTER || code == EXPRESSION ? leb128(in, false) : 0;

		take(in, code == EXPRESSION ? operand : 0);
		set_saved(machine, number, code == SAME_VALUE ? 0 : UNKNOWN_OFFSET);
	}
}

static void set_base(struct frame_rule *rule, uint64_t number)
{
	rule->from = number == STACK_POINTER   ? FROM_STACK_POINTER
		     : number == FRAME_POINTER ? FROM_FRAME_POINTER
					       : FROM_NOWHERE;
}

/* False for an instruction that we do not know. */
static bool follow(struct machine *machine, struct bytes *in)
{
	const unsigned byte = (unsigned)fixed(in, 1), code = byte < ADVANCE ? byte : byte & RESTORE;
	struct frame_rule *rule = &machine->rule;

	switch (code) {
	case ADVANCE:
		machine->location += (byte - code) * machine->code_unit;
		return true;
	case ADVANCE_1 ... ADVANCE_4:
		machine->location += fixed(in, 1U << (code - ADVANCE_1)) * machine->code_unit;
		return true;
	case OFFSET:
	case RESTORE:
		follow_register(machine, code, byte - code, in);
		return true;
	case OFFSET_EXTENDED ... IN_REGISTER:
	case EXPRESSION ... OFFSET_SIGNED:
		follow_register(machine, code, leb128(in, false), in);
		return true;
	case REMEMBER:
		machine->remembered[machine->remembered_count % REMEMBERED_MAX] = *rule;
		return machine->remembered_count++ < REMEMBERED_MAX;
	case RECALL:
		*rule = machine->remembered[--machine->remembered_count % REMEMBERED_MAX];
		return machine->remembered_count < REMEMBERED_MAX;
	case DEFINE_CFA ... DEFINE_CFA_OFFSET:
		if (code != DEFINE_CFA_OFFSET)
			set_base(rule, leb128(in, false));
		if (code != DEFINE_CFA_REGISTER)
			rule->size = (int32_t)leb128(in, false);
		return true;
	case DEFINE_CFA_EXPRESSION:
		take(in, leb128(in, false));
		rule->from = FROM_NOWHERE;
		return true;
	case ARGUMENTS_SIZE:
		leb128(in, false);
		return true;
	default:
		return code == NOP || code == SIGN_RETURN_ADDRESS;
	}
}

static bool run(struct machine *machine, struct bytes in)
{
	while (in.left && machine->location <= machine->goal)
		if (!follow(machine, &in))
			return false;
	return true;
}

/* Runs what several functions have in common. Returns the size of their pointers, or 0. */
static size_t run_common(struct machine *machine, struct bytes in)
{
	if (fixed(&in, 4) || !fixed(&in, 1) || !in.left || *in.at != 'z')
		return 0;

	struct bytes letters = take(&in, strnlen((const char *)in.at, in.left) + 1);
	size_t size = 0;

	machine->code_unit = leb128(&in, false);
	machine->data_unit = (int64_t)leb128(&in, true);
	machine->return_register = leb128(&in, false);
	for (struct bytes data = take(&in, leb128(&in, false)); letters.left;) {
		const uint64_t letter = fixed(&letters, 1);
		const bool has_encoding = letter == 'P' || letter == 'L' || letter == 'R';
		const size_t bytes = has_encoding ? pointer_bytes(fixed(&data, 1)) : 0;

		take(&data, letter == 'P' ? bytes : 0);
		size = letter == 'R' ? bytes : size;
	}
	return run(machine, in) ? size : 0;
}

struct frame_rule cfi_rule(const struct image *image, uintptr_t return_address)
{
	uintptr_t start = 0;
	struct bytes in = find_function(image, return_address - 1, &start);
	struct machine machine = {.goal = return_address - 1 - start};
	const struct frame_rule none = {FROM_NOWHERE, 0, 0, 0};
	const uintptr_t record = (uintptr_t)in.at;
	const size_t size =
		in.left ? run_common(&machine, record_at(image, record - fixed(&in, 4))) : 0;

	if (!size)
		return none;
	machine.initial = machine.rule;
	take(&in, size);
	if (machine.goal >= fixed(&in, size))
		return none;
	take(&in, leb128(&in, false));
	return run(&machine, in) && machine.rule.return_offset < 0 &&
			       machine.rule.frame_pointer_offset <= 0
		       ? machine.rule
		       : none;
}
