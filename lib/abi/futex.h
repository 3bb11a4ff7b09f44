/* Sleeping on a word, which may be in memory shared between processes. Both keep errno. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/abi/clock.h"

/* Returns when woken, interrupted or timed out, or at once unless the word holds `seen`. */
static inline void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns)
{
	const struct timespec timeout = timespec_of(timeout_ns > 0 ? timeout_ns : 0);
	const int saved = errno;

	syscall(SYS_futex, word, FUTEX_WAIT, seen, &timeout, NULL, 0);
	errno = saved;
}

static inline void futex_wake(_Atomic uint32_t *word)
{
	const int saved = errno;

	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
	errno = saved;
}

/* Changes the word, which publishes what the caller wrote before, and wakes its sleepers. */
static inline void futex_bump(_Atomic uint32_t *word)
{
	atomic_fetch_add(word, 1);
	futex_wake(word);
}
