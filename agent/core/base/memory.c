#include "agent/core/base/memory.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/abi/page.h"

void *map_memory(void *at, size_t size, int protection, int fd, size_t offset)
{
	const int kind = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
	/* mlockall fills only what is accessible. Memory that is in use must stay accessible. */
	void *memory = mmap(at, size, at ? protection : PROT_NONE, kind | (at ? MAP_FIXED : 0), fd,
			    (off_t)offset);

	if (memory == MAP_FAILED)
		return NULL;
	syscall(SYS_munlock, memory, size); /* sanitizers print a line at libc's */
	madvise(memory, size, MADV_DONTDUMP);
	if (fd < 0)
		madvise(memory, size, MADV_NOHUGEPAGE);
	if (at || !mprotect(memory, size, protection))
		return memory;
	munmap(memory, size);
	return NULL;
}

uint64_t process_limit(int resource)
{
	struct rlimit limit;

	return getrlimit((__rlimit_resource_t)resource, &limit) ? UINT64_MAX : limit.rlim_cur;
}

uint32_t page_slots(void)
{
	static _Atomic uint32_t decided;
	uint32_t slots = LIMIT_THREADS, none = 0;

	while (!decided && slots > PAGE_SLOTS_MIN &&
	       (slots * sizeof(struct shared_thread) > memory_allowance() / 4 ||
		page_file_bytes(slots) > process_limit(RLIMIT_FSIZE)))
		slots /= 2;
	atomic_compare_exchange_strong(&decided, &none, slots);
	return decided;
}

/* This futex call only compares the word. */
bool is_readable(const void *address)
{
	uint32_t unused = 0;

	return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused, 0) >= 0 ||
	       errno == EAGAIN;
}
