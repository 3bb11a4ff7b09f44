/* What comes out of a program's own memory and files: C++ names, and Python's names and lines. */
#include "lib/abi/python/lines.h"
#include "lib/abi/python/names.h"
#include "lib/text/demangle.h"
#include "tests/fuzz/fuzz.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 11 /* that has a table of lines of its own kind */
#define UTF8_MOST_BYTES 4

void fuzz_set_up(void)
{
	add_text_seed("_ZN2at6native6kernelILi4ESt5arrayIPcLm2EEEEviT0_");
	add_text_seed("/usr/lib/python3.11/site-packages/a.py");
	add_text_seed("\360\003\001\001\001\330\004\005\200\001\350\002");
}

void fuzz_one(struct reader in)
{
	const size_t size = reader_left(&in);
	SCOPED char *text = must_format("%.*s", (int)size, in.at);
	SCOPED char *utf8 = must_calloc(size + 1, UTF8_MOST_BYTES);

	free(demangle(text));
	free(demangle_function(text));
	name_is_interpreter(text);
	name_is_own_file(text);
	for (unsigned width = 1; width <= 4; width *= 2)
		REQUIRE(!*name_to_utf8(utf8, in.at, size / width, width));
	for (unsigned minor = OLDEST_MINOR; minor <= NEWEST_MINOR; minor++)
		for (int64_t offset = -2; offset < 4096; offset = 2 * offset + 6)
			line_table_find(&(struct line_table){minor, 1, in.at, size}, offset);
}
