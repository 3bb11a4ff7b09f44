/* pthread_getattr_np would allocate, and open a file. So the kernel is asked about pages. */
#include "agent/core/sites/stack.h"

#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/core/base/memory.h"

#define PROBED_BYTES_MAX (64 * MIB)
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22 /* since Linux 5.14 */
#endif

_Thread_local struct stack_span known_stack;
static _Thread_local uintptr_t foreign; /* no page at or below it is of the thread's own stack */
static _Thread_local bool is_main;

/* The kernel keeps a gap below the main stack. This touches none of the arrays that it may hold. */
static bool is_mapped_down_to(uintptr_t page, uintptr_t page_bytes)
{
	unsigned char residence[128];

	for (uintptr_t at = known_stack.low, size; at > page; at -= size) {
		size = MIN(at - page, sizeof(residence) * page_bytes);
		if (syscall(SYS_mincore, at - size, size, residence))
			return false;
	}
	return true;
}

/* The C library keeps a guard page below the others. valgrind objects to the older way alone. */
static bool is_readable_down_to(uintptr_t page, uintptr_t page_bytes)
{
	if (known_stack.low - page > PROBED_BYTES_MAX)
		return false;
	for (uintptr_t at = known_stack.low; at > page; at -= page_bytes)
		if (madvise((void *)(at - page_bytes), page_bytes, MADV_POPULATE_READ) &&
		    !is_readable((const void *)(at - page_bytes)))
			return false;
	return true;
}

/* The kernel puts its random bytes at the top of the main stack, and glibc a thread's struct. */
static void find_top(uintptr_t page_bytes)
{
	is_main = syscall(SYS_gettid) == getpid();

	const uintptr_t top = is_main ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();

	known_stack.low = top - top % page_bytes;
	atomic_signal_fence(memory_order_seq_cst); /* a handler must not see the size first */
	known_stack.size = page_bytes;
}

bool stack_word_is_readable(uintptr_t address)
{
	const uintptr_t page_bytes = (uintptr_t)getpagesize(),
			page = address - address % page_bytes;
	const int saved = errno;

	if (!known_stack.size)
		find_top(page_bytes);

	const struct stack_span known = known_stack;

	if (page < known.low && page > foreign &&
	    (is_main ? is_mapped_down_to : is_readable_down_to)(page, page_bytes)) {
		known_stack.low = page;
		atomic_signal_fence(memory_order_seq_cst);
		known_stack.size = known.low + known.size - page;
	} else if (page < known.low && page > foreign) {
		foreign = page;
	}

	const bool can_read =
		address - known_stack.low < known_stack.size || is_readable((const void *)address);

	errno = saved;
	return can_read;
}
