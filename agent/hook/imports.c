#include "agent/hook/imports.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __aarch64__
enum {
	CALL_SLOT = R_AARCH64_JUMP_SLOT,
	GOT_SLOT = R_AARCH64_GLOB_DAT,
	POINTER = R_AARCH64_ABS64
};
#else
enum {
	CALL_SLOT = R_X86_64_JUMP_SLOT,
	GOT_SLOT = R_X86_64_GLOB_DAT,
	POINTER = R_X86_64_64
};
#endif

bool next_import(const struct object_tables *tables, size_t *cursor, struct import *import)
{
	while (tables->relative_count + *cursor < tables->data_count + tables->call_count) {
		const size_t i = tables->relative_count + (*cursor)++;
		const Elf64_Rela *relocation =
			i < tables->data_count ? &tables->data_relocations[i]
					       : &tables->call_relocations[i - tables->data_count];
		const uint64_t type = ELF64_R_TYPE(relocation->r_info);
		const uintptr_t slot = tables->object->dlpi_addr + relocation->r_offset;

		if ((type != CALL_SLOT && type != GOT_SLOT && type != POINTER) ||
		    relocation->r_addend || slot % sizeof(void *) ||
		    !object_holds(tables->object, (const void *)slot, PF_W))
			continue;
		import->slot = (void **)slot;
		import->symbol = &tables->symbols[ELF64_R_SYM(relocation->r_info)];
		import->name = tables->names + import->symbol->st_name;
		import->may_be_lazy = type == CALL_SLOT;
		return true;
	}
	return false;
}

/* Has the kernel add 0 to it. Other tools unseal RELRO for good, so the headers cannot tell. */
static bool is_writable(void **slot)
{
	uint32_t unused = 0;

	return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, slot,
		       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

bool replace_import(void **slot, void *expected, void *value)
{
	const size_t page_bytes = (size_t)getpagesize();
	void *page = (void *)((uintptr_t)slot & -page_bytes);
	const bool is_sealed = !is_writable(slot);

	if (is_sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE))
		return false;

	const bool replaced = __atomic_compare_exchange_n(slot, &expected, value, false,
							  __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);

	if (is_sealed)
		mprotect(page, page_bytes, PROT_READ);
	return replaced;
}
