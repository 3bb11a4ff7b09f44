#include "fs/inspect/sites/tail_calls.h"

#include <dwarf.h>
#include <string.h>

#include "fs/inspect/symbols/function_name.h"
#include "fs/inspect/symbols/own.h"
#include "lib/base/memory.h"

#define FUNCTIONS_MAX 16
#define NESTING_MAX 256

struct search {
	struct binary *binary;
	uint64_t return_address;	   /* of the one call that is wanted, or 0 for all jumps */
	uint64_t functions[FUNCTIONS_MAX]; /* the program's own that they reach */
	size_t function_count;
	struct buffer *out;
};

void site_append(struct buffer *out, const char *callee, const struct frame *frame)
{
	buffer_printf(out, "%s%c%s%c%s%c", callee, 0, frame->site, 0, frame->function, 0);
}

/* Each attribute has a name in DWARF 5, and the one that GCC gave it before. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned earlier,
			       Dwarf_Attribute *attribute)
{
	return dwarf_attr(die, name, attribute) ?: dwarf_attr(die, earlier, attribute);
}

/* An address within the call, or 0. */
static uint64_t address_of(Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr address;

	if (!dwarf_formaddr(either(call, DW_AT_call_return_pc, DW_AT_low_pc, &attribute), &address))
		return address - 1;
	return dwarf_formaddr(dwarf_attr(call, DW_AT_call_pc, &attribute), &address) ? 0 : address;
}

/* Adds the callee to the search if it is the program's own, in this binary. */
static bool follow(struct search *search, Dwarf_Die *callee)
{
	Dwarf_Addr start;

	if (dwarf_entrypc(callee, &start) || !start) {
		const uint64_t *named = binary_symbol(search->binary, symbol_of_die(callee));

		start = named ? *named : 0;
	}
	if (!start)
		return false;

	const struct frames frames = binary_frames(search->binary, start);

	if (!frame_is_own(search->binary, &frames.list[frames.count - 1],
			  frames.count > 1 ? &frames.list[frames.count - 2] : NULL))
		return false;
	for (size_t i = 0; i < search->function_count; i++)
		if (search->functions[i] == start)
			return true;
	if (search->function_count == FUNCTIONS_MAX)
		return false;
	search->functions[search->function_count++] = start;
	return true;
}

static void take_call(struct search *search, Dwarf_Die *call)
{
	const uint64_t address = address_of(call);
	Dwarf_Attribute attribute;
	Dwarf_Die callee;

	if (search->return_address
		    ? address + 1 != search->return_address
		    : !either(call, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &attribute))
		return;

	const bool is_named = dwarf_formref_die(
		either(call, DW_AT_call_origin, DW_AT_abstract_origin, &attribute), &callee);

	if ((is_named && follow(search, &callee)) || search->return_address)
		return;

	const struct frames frames = binary_frames(search->binary, address);
	const struct frame *own = first_own_frame(search->binary, frames, NULL);

	if (own)
		site_append(search->out, is_named ? symbol_of_die(&callee) : "", own);
}

static void visit_calls(struct search *search, Dwarf_Die *scope, unsigned nesting)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		const int tag = dwarf_tag(&child);

		if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
			take_call(search, &child);
		else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
			 nesting < NESTING_MAX)
			visit_calls(search, &child, nesting + 1);
	}
}

static void visit_function(struct search *search, uint64_t address)
{
	Dwarf_Die function;

	if (binary_function(search->binary, address, &function))
		visit_calls(search, &function, 0);
}

void tail_calls_append(struct binary *binary, uint64_t return_address, struct buffer *out)
{
	struct search search = {.binary = binary, .return_address = return_address, .out = out};

	visit_function(&search, return_address - 1);
	search.return_address = 0;
	for (size_t i = 0; i < search.function_count; i++)
		visit_function(&search, search.functions[i]);
}
