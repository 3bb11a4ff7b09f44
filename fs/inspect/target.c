#include "fs/inspect/target.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/inspect/symbols/debug_file.h"
#include "lib/base/memory.h"

#define MEMORY_HOOKS "libucm.so*" /* UCX patches itself into mmap */
#define SANITIZER "lib[at]san.so*"

static int find_elf(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
		    char **file_name, Elf **elf)
{
	const struct target *target = *owner;

	if (!target)
		return -1;
	if (name[0] != '/')
		return dwfl_linux_proc_find_elf(module, owner, name, base, file_name, elf);

	SCOPED char *inside = must_format("/proc/%d/root%s", target->pid, name);
	int fd = file_if_mapped(open_regular(-1, inside), target->memory, base);

	if (fd < 0)
		fd = file_if_mapped(open_regular(-1, name), target->memory, base);
	if (fd >= 0)
		return fd;
	/* Such a name makes libdw read the image from the target's memory. */
	return dwfl_linux_proc_find_elf(module, owner, "/proc/self/lost (deleted)", base, file_name,
					elf);
}

/* The standard search is slow, and may go to the network. */
static int find_no_debuginfo(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
			     const char *file_name, const char *link, GElf_Word checksum,
			     char **found)
{
	(void)module, (void)owner, (void)name, (void)base;
	(void)file_name, (void)link, (void)checksum, (void)found;
	return -1;
}

static uint64_t function_in(Dwfl_Module *module, const char *name)
{
	const int count = dwfl_module_getsymtab(module);

	for (int i = dwfl_module_getsymtab_first_global(module); i >= 0 && i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		const char *found =
			dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);

		if (found && symbol.st_shndx != SHN_UNDEF &&
		    GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
		    !strncmp(found, name, strlen(name)) &&
		    (!found[strlen(name)] || found[strlen(name)] == '@'))
			return address;
	}
	return 0;
}

static enum code_kind study_code(struct target *target, const struct mapping *mapping)
{
	Dwfl_Module *module = dwfl_addrmodule(target->modules, mapping->start);
	Dwarf_Addr bias;
	void **owner;

	if (!module || !mapping->path[0])
		return CODE_UNKNOWN;
	dwfl_module_info(module, &owner, NULL, NULL, NULL, NULL, NULL, NULL);
	*owner = target;
	dwfl_module_eh_cfi(module, &bias);
	if (name_matches(mapping->name, LOADER))
		return CODE_LOADER;
	if (name_matches(mapping->name, C_LIBRARY) || !strcmp(mapping->name, "[vdso]"))
		return CODE_C_LIBRARY;
	if (name_matches(mapping->name, MEMORY_HOOKS) || function_in(module, "malloc"))
		return CODE_ALLOCATOR;
	return CODE_PROGRAM;
}

static bool report_modules(struct target *target)
{
	static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
						 .find_debuginfo = find_no_debuginfo};

	dwfl_end(target->modules);
	target->modules = must_have(dwfl_begin(&callbacks));
	return !dwfl_linux_proc_report(target->modules, target->pid) &&
	       !dwfl_report_end(target->modules, NULL, NULL) &&
	       !dwfl_linux_proc_attach(target->modules, target->pid, true);
}

int target_study(struct target *target, struct failure *why)
{
	mappings_free(&target->mappings);
	mappings_read(&target->mappings, target->pid);
	if (!target->mappings.count || !report_modules(target))
		return FAIL(why, ESRCH, "%s ended during the attach", target->label);
	free(target->kinds);
	target->kinds = must_calloc(target->mappings.count, sizeof(*target->kinds));
	for (size_t i = 0; i < target->mappings.count; i++)
		if (target->mappings.list[i].is_code)
			target->kinds[i] = study_code(target, &target->mappings.list[i]);
	return 0;
}

void target_close(struct target *target)
{
	dwfl_end(target->modules);
	mappings_free(&target->mappings);
	free(target->kinds);
	if (target->memory >= 0)
		close(target->memory);
}

bool target_has_agent(const struct target *target)
{
	return mapping_of_code(&target->mappings, AGENT_FILES);
}

enum code_kind target_code_at(const struct target *target, uint64_t address)
{
	const struct mapping *mapping = mapping_at(&target->mappings, address);

	return mapping ? target->kinds[mapping - target->mappings.list] : CODE_UNKNOWN;
}

static uint64_t function_in_files(const struct target *target, const char *files, const char *name)
{
	uint64_t address = 0;

	for (size_t i = 0; i < target->mappings.count && !address; i++) {
		const struct mapping *mapping = &target->mappings.list[i];

		if (target->kinds[i] != CODE_UNKNOWN && name_matches(mapping->name, files))
			address =
				function_in(dwfl_addrmodule(target->modules, mapping->start), name);
	}
	return address;
}

uint64_t target_function(const struct target *target, const char *name)
{
	/* A sanitizer crashes on a thread that it did not see start. */
	const uint64_t intercepted = function_in_files(target, SANITIZER, name);

	return intercepted ? intercepted : function_in_files(target, C_LIBRARY, name);
}

static uint64_t find_in(const struct target *target, const struct mapping *mapping,
			const char *code, size_t code_size)
{
	char chunk[65536];

	for (uint64_t at = mapping->start; at < mapping->end; at += sizeof(chunk) - code_size) {
		const size_t size =
			mapping->end - at < sizeof(chunk) ? mapping->end - at : sizeof(chunk);
		const char *found = memory_read(target->memory, at, chunk, size)
					    ? NULL
					    : memmem(chunk, size, code, code_size);

		if (found)
			return at + (uint64_t)(found - chunk);
	}
	return 0;
}

uint64_t target_find_code(const struct target *target, const char *code, size_t code_size)
{
	uint64_t address = 0;

	for (size_t i = 0; i < target->mappings.count && !address; i++)
		if (target->kinds[i] == CODE_C_LIBRARY)
			address = find_in(target, &target->mappings.list[i], code, code_size);
	return address;
}

const char *target_function_name(const struct target *target, uint64_t address)
{
	Dwfl_Module *module = dwfl_addrmodule(target->modules, address);
	GElf_Off offset = 0;
	GElf_Sym symbol = {0};
	const char *name =
		module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL)
		       : NULL;

	return name && offset < symbol.st_size ? name : "";
}

static int take_frame(Dwfl_Frame *frame, void *argument)
{
	struct stack *stack = argument;
	Dwarf_Addr pc;

	if (stack->depth == STACK_FRAMES_MAX || !dwfl_frame_pc(frame, &pc, NULL))
		return DWARF_CB_ABORT;
	stack->pcs[stack->depth++] = pc;
	return DWARF_CB_OK;
}

void target_stack(const struct target *target, pid_t tid, struct stack *stack)
{
	stack->depth = 0;
	dwfl_getthread_frames(target->modules, tid, take_frame, stack);
}
