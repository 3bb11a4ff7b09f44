#include "fs/inspect/symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/inspect/symbols/debug_file.h"
#include "fs/inspect/symbols/function_name.h"
#include "fs/inspect/symbols/ranges.h"
#include "lib/base/map.h"
#include "lib/base/memory.h"

#define SCOPES_MAX 256

struct binary {
	char *path;
	Dwfl_Module *module; /* NULL if it is no ELF file */
	int debug_fd;	     /* until libdw takes it; or -1 */
	bool has_symbols, is_indexed;
	struct ranges symbols, units;
	struct map functions; /* by unit: struct ranges */
	struct map by_name;   /* addresses; made at its first use */
	struct map frames;    /* by address */
};

static int give_debug_file(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
			   const char *file_name, const char *link, GElf_Word checksum,
			   char **found)
{
	struct binary *binary = *owner;
	const int fd = binary->debug_fd;

	(void)module, (void)name, (void)base, (void)file_name, (void)link, (void)checksum;
	(void)found;
	binary->debug_fd =
		-1; /* it asks again for a file shared by dwz, which it can find itself */
	return fd;
}

static void load(struct binary *binary, int fd, int root)
{
	static const Dwfl_Callbacks callbacks = {.find_debuginfo = give_debug_file};
	Dwfl *session = must_have(dwfl_begin(&callbacks));
	Dwarf_Addr bias;
	void **owner;

	binary->debug_fd = -1;
	binary->module = dwfl_report_elf(session, binary->path, binary->path, fd, 0, true);
	dwfl_report_end(session, NULL, NULL);
	if (!binary->module) {
		close(fd);
		dwfl_end(session);
		return;
	}
	dwfl_module_info(binary->module, &owner, NULL, NULL, NULL, NULL, NULL, NULL);
	*owner = binary;

	Elf *elf = dwfl_module_getelf(binary->module, &bias);

	if (elf)
		binary->debug_fd = debug_file_open(elf, binary->path, root);
}

struct binary *binary_open(int fd, const char *path, int root)
{
	static struct map binaries;
	struct stat file = {0};

	fstat(fd, &file);

	/* Not the device, since each container's overlay has one of its own. */
	SCOPED char *key =
		must_format("%ju %jd %jd.%ld %s", (uintmax_t)file.st_ino, (intmax_t)file.st_size,
			    (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec, path);
	struct binary *binary = map_get(&binaries, key, strlen(key), sizeof(*binary));

	if (binary->path) {
		close(fd);
	} else {
		binary->path = must_strdup(path);
		load(binary, fd, root);
	}
	return binary->module ? binary : NULL;
}

const char *binary_path(const struct binary *binary)
{
	return binary->path;
}

struct Dwfl_Module *binary_module(const struct binary *binary)
{
	return binary->module;
}

/* It reads no name: PyTorch has half a million, which are scattered over the file. */
static void index_symbols(struct binary *binary)
{
	if (binary->has_symbols)
		return;
	binary->has_symbols = true;
	for (int i = dwfl_module_getsymtab(binary->module) - 1; i > 0; i--) {
		GElf_Sym symbol;
		GElf_Addr start;
		const char *name = dwfl_module_getsym_info(binary->module, i, &symbol, &start, NULL,
							   NULL, NULL);

		if (name && symbol.st_name && symbol.st_shndx != SHN_UNDEF &&
		    GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			ranges_add(&binary->symbols,
				   (struct range){start, start + symbol.st_size, .symbol = name});
	}
}

static void index_binary(struct binary *binary)
{
	Dwarf *dwarf = dwfl_module_getdwarf(binary->module, &(Dwarf_Addr){0});
	Dwarf_Die unit;

	if (binary->is_indexed)
		return;
	binary->is_indexed = true;
	index_symbols(binary);
	for (Dwarf_CU *at = NULL;
	     dwarf && !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL);)
		ranges_add_die(&binary->units, &unit, &unit);
}

static int add_function(Dwarf_Die *function, void *ranges)
{
	ranges_add_die(ranges, function, function);
	return DWARF_CB_OK;
}

static Dwarf_Die *function_at(struct binary *binary, Dwarf_Die *unit, uint64_t address)
{
	struct ranges *functions =
		map_get(&binary->functions, &unit->addr, sizeof(unit->addr), sizeof(*functions));
	Dwarf_Die split = {0}; /* with -gsplit-dwarf, the unit's content */

	if (!functions->is_sorted) {
		dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
		dwarf_getfuncs(split.addr ? &split : unit, add_function, functions, 0);
	}

	struct range *found = ranges_find(functions, address);

	return found ? &found->die : NULL;
}

/* Moves `scope` to the block or the inlined call within it that holds the address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

static void place_at_call(struct frame *frame, Dwarf_Die *inlined)
{
	Dwarf_Die unit;
	Dwarf_Files *files;

	if (!dwarf_diecu(inlined, &unit, NULL, NULL) || dwarf_getsrcfiles(&unit, &files, NULL))
		return;
	frame->file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
	frame->line = (unsigned)number_of(inlined, DW_AT_call_line);
}

/* `frames` holds the outermost one. This adds the inlined ones after it, and gives all a place. */
static void read_scopes(struct binary *binary, uint64_t address, const char *symbol,
			struct frames *frames)
{
	struct range *unit = ranges_find(&binary->units, address);

	if (!unit)
		return;

	Dwarf_Die *function = function_at(binary, &unit->die, address), scope;
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
	int line = 0;

	if (function) {
		scope = *function;
		frames->list[0].function = function_of_die(&scope, symbol);
	}
	for (unsigned depth = 0; function && depth < SCOPES_MAX && enter_scope(&scope, address);
	     depth++) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		place_at_call(&frames->list[frames->count - 1], &scope);
		*ARRAY_PUSH(frames->list, frames->count) = (struct frame){
			.function = function_of_die(&scope, NULL), .symbol = symbol_of_die(&scope)};
	}
	if (row && !dwarf_lineno(row, &line)) {
		frames->list[frames->count - 1].file = dwarf_linesrc(row, NULL, NULL);
		frames->list[frames->count - 1].line = (unsigned)line;
	}
}

static void name_site(const struct binary *binary, const struct range *symbol, uint64_t address,
		      struct frame *frame)
{
	if (frame->file && frame->line) {
		frame->site = must_format("%s:%u", basename(frame->file), frame->line);
		return;
	}
	frame->file = "";
	frame->site =
		must_format("%s+0x%" PRIx64,
			    symbol ? function_of_symbol(symbol->symbol) : basename(binary->path),
			    address - (symbol ? symbol->start : 0));
}

struct frames binary_frames(struct binary *binary, uint64_t address)
{
	struct frames *frames =
		map_get(&binary->frames, &address, sizeof(address), sizeof(*frames));

	if (frames->count)
		return *frames;
	index_binary(binary);

	const struct range *symbol = ranges_find(&binary->symbols, address);

	*ARRAY_PUSH(frames->list, frames->count) =
		(struct frame){.function = function_of_symbol(symbol ? symbol->symbol : ""),
			       .symbol = symbol ? symbol->symbol : ""};
	read_scopes(binary, address, symbol ? symbol->symbol : NULL, frames);
	for (size_t i = 0; i < frames->count; i++)
		name_site(binary, symbol, address, &frames->list[i]);
	for (size_t i = 0, j = frames->count - 1; i < j; i++, j--) {
		const struct frame outer = frames->list[i];

		frames->list[i] = frames->list[j];
		frames->list[j] = outer;
	}
	return *frames;
}

const char *binary_function_at(struct binary *binary, uint64_t address)
{
	index_symbols(binary);

	const struct range *symbol = ranges_find(&binary->symbols, address);

	return function_of_symbol(symbol ? symbol->symbol : "");
}

bool binary_function(struct binary *binary, uint64_t address, Dwarf_Die *function)
{
	index_binary(binary);

	struct range *unit = ranges_find(&binary->units, address);
	const Dwarf_Die *found = unit ? function_at(binary, &unit->die, address) : NULL;

	if (found)
		*function = *found;
	return found;
}

/* A local function's name may be taken by several, and then leads to none. */
static void index_names(struct binary *binary)
{
	for (int i = dwfl_module_getsymtab(binary->module) - 1; i > 0; i--) {
		GElf_Sym symbol;
		GElf_Addr start;
		const char *name = dwfl_module_getsym_info(binary->module, i, &symbol, &start, NULL,
							   NULL, NULL);

		if (!name || GELF_ST_TYPE(symbol.st_info) > STT_FUNC)
			continue;

		const size_t length = strcspn(name, "@");
		const bool is_taken = map_find(&binary->by_name, name, length);

		*(uint64_t *)map_get(&binary->by_name, name, length, sizeof(uint64_t)) =
			is_taken || symbol.st_shndx == SHN_UNDEF ? 0 : start;
	}
}

const uint64_t *binary_symbol(struct binary *binary, const char *name)
{
	if (!binary->by_name.count)
		index_names(binary);
	return *name ? map_find(&binary->by_name, name, strlen(name)) : NULL;
}

bool binary_has_symbol_with(struct binary *binary, const char *text)
{
	index_symbols(binary);
	for (size_t i = 0; i < binary->symbols.count; i++)
		if (strstr(binary->symbols.list[i].symbol, text))
			return true;
	return false;
}

const char *binary_section(const struct binary *binary, const char *name, size_t *size)
{
	Elf *elf = dwfl_module_getelf(binary->module, &(Dwarf_Addr){0});
	Elf_Scn *section = elf ? section_named(elf, name) : NULL;
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	*size = data ? data->d_size : 0;
	return data ? data->d_buf : NULL;
}
