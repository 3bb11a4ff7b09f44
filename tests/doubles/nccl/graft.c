/*
 * Puts the real NCCL on the double. NCCL has the CUDA runtime linked into it, but NVIDIA's builds
 * keep their symbol table, so each of the runtime's functions can be made to jump to a stand-in.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/doubles/nccl/runtime.h"

#define PAGE_BYTES 4096UL

struct __attribute__((packed)) x86_jump {
	uint8_t load_r11[2];
	void *target;
	uint8_t jump_to_r11[3];
};

static void require(int condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "cannot put NCCL on the double: %s\n", what);
	abort();
}

static void redirect(uintptr_t function, void *target)
{
	void *page = (void *)(function & ~(PAGE_BYTES - 1));

	require(!mprotect(page, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC), "mprotect");
	*(struct x86_jump *)function = (struct x86_jump){{0x49, 0xbb}, target, {0x41, 0xff, 0xe3}};
	mprotect(page, 2 * PAGE_BYTES, PROT_READ | PROT_EXEC);
}

static size_t redirect_runtime(const char *file, const Elf64_Shdr *table, const char *names,
			       uintptr_t base)
{
	const Elf64_Sym *symbols = (const void *)(file + table->sh_offset);
	size_t count = 0;

	for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
		const char *name = names + symbols[i].st_name;

		if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && symbols[i].st_value &&
		    strncmp(name, "cuda", 4) == 0 && isupper(name[4])) {
			redirect(base + symbols[i].st_value, runtime_function(name));
			count++;
		}
	}
	return count;
}

__attribute__((constructor)) static void graft(void)
{
	void *library = dlopen("libnccl.so.2", RTLD_LAZY);
	struct link_map *loaded = NULL;
	size_t count = 0;

	require(library && !dlinfo(library, RTLD_DI_LINKMAP, &loaded), "no libnccl.so.2");
	const int fd = open(loaded->l_name, O_RDONLY | O_CLOEXEC);
	const size_t bytes = (size_t)lseek(fd, 0, SEEK_END);
	char *file = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);

	require(file != MAP_FAILED, loaded->l_name);
	const Elf64_Ehdr *header = (const void *)file;
	const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);

	for (const Elf64_Shdr *at = sections; at < sections + header->e_shnum; at++)
		if (at->sh_type == SHT_SYMTAB)
			count += redirect_runtime(file, at, file + sections[at->sh_link].sh_offset,
						  loaded->l_addr);
	require(count > 0, "it has no symbol table");
	munmap(file, bytes);
	close(fd);
}
