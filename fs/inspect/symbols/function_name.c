#include "fs/inspect/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/base/memory.h"
#include "lib/text/demangle.h"

/* Each event repeats its function, and a template's arguments can run to pages. */
#define SHORT_NAME_BYTES 120
#define NAME_BYTES_MAX 512

static bool is_mangled(const char *symbol)
{
	return symbol && !strncmp(symbol, "_Z", 2);
}

static void append_short(struct buffer *out, const char *name)
{
	const bool folds = strlen(name) > SHORT_NAME_BYTES;
	unsigned depth = 0;

	for (const char *at = name; *at && out->size < NAME_BYTES_MAX; at++) {
		const bool is_operator = at - name >= 8 && !strncmp(at - 8, "operator", 8);
		const size_t signs = is_operator ? strspn(at, "<>=-") : 0;

		if (signs && !depth)
			buffer_append(out, at, signs);
		if (signs)
			at += signs - 1;
		else if (folds && *at == '<')
			buffer_puts(out, depth++ ? "" : "<...>");
		else if (depth)
			depth -= *at == '>';
		else
			buffer_putc(out, *at);
	}
}

const char *function_of_symbol(const char *symbol)
{
	static struct map known;
	/* As in solve.constprop.0, solve._omp_fn.1 or memcpy@GLIBC_2.14. */
	const size_t length = *symbol ? 1 + strcspn(symbol + 1, ".@") : 0;
	const char **name = map_get(&known, symbol, length, sizeof(*name));

	if (!*name) {
		SCOPED char *demangled = demangle_function(map_key(name));
		struct buffer text = {0};

		append_short(&text, demangled ? demangled : map_key(name));
		*name = buffer_text(&text);
	}
	return *name;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

const char *symbol_of_die(Dwarf_Die *die)
{
	const char *linked =
		text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);

	return linked ? linked : text_of(die, DW_AT_name) ?: "";
}

const char *function_of_die(Dwarf_Die *die, const char *symbol)
{
	const char *linked = symbol_of_die(die), *plain = text_of(die, DW_AT_name);

	if (is_mangled(linked))
		return function_of_symbol(linked);
	/* Fortran's symbols are not the program's names, but C++'s add the class to them. */
	if (plain && !is_mangled(symbol))
		return function_of_symbol(plain);
	return function_of_symbol(symbol ? symbol : linked);
}
