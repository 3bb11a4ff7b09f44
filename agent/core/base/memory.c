#include "agent/core/base/memory.h"

#include <sys/mman.h>

void *map_sparse(void *at, size_t size)
{
	void *memory =
		mmap(at, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}
