#include "agent/hook/patch.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * The segment's flags do not tell whether a page is writable: the loader makes some read-only after
 * relocation, and other tools undo that. A futex call touches the word in the kernel, where a bad
 * access gives an error and no signal. This one adds 0 to it.
 */
static bool is_writable(void **word)
{
	uint32_t unused = 0;

	return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
		       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

void patch_close(struct patch *patch)
{
	if (patch->protection)
		mprotect((void *)patch->start, patch->end - patch->start, patch->protection);
	*patch = (struct patch){.object = patch->object};
}

bool patch_open(struct patch *patch, void **first, void **last)
{
	if ((uintptr_t)first >= patch->start && (uintptr_t)last < patch->end)
		return true;
	patch_close(patch);

	const uintptr_t page_bytes = (uintptr_t)getpagesize();
	const uintptr_t start = (uintptr_t)first & -page_bytes;
	const uintptr_t end = ((uintptr_t)last & -page_bytes) + page_bytes;
	const Elf64_Phdr *segment = object_segment(patch->object, first);

	if (!segment)
		return false;
	if (!is_writable(first)) {
		/* Some linkers put symbols beside code, which other threads may be running. */
		const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);

		if (mprotect((void *)start, end - start, protection | PROT_WRITE))
			return false;
		patch->protection = protection;
	}
	patch->start = start;
	patch->end = end;
	return true;
}

bool patch_word(struct patch *patch, void **word, void *expected, void *value)
{
	if (!patch_open(patch, word, word))
		return false;
	/* Release: whoever finds a door's address here also finds the door filled in. */
	__atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELEASE,
				    __ATOMIC_RELAXED);
	return true;
}
