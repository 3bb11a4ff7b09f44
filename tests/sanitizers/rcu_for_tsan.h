/*
 * Included first in the agent's files when ThreadSanitizer is on, since it cannot see the order
 * that liburcu's barriers give. A ring that is freed without a grace period is still reported.
 */
#pragma once

#include <sanitizer/tsan_interface.h>
#include <urcu/urcu-bp.h>

__attribute__((weak)) char rcu_readers_done;

static inline void told_read_unlock(void)
{
	__tsan_release(&rcu_readers_done);
	urcu_bp_read_unlock();
}

static inline void told_synchronize(void)
{
	urcu_bp_synchronize_rcu();
	__tsan_acquire(&rcu_readers_done);
}

#undef urcu_bp_read_unlock
#undef rcu_assign_pointer
#undef rcu_dereference
#define urcu_bp_read_unlock told_read_unlock
#define urcu_bp_synchronize_rcu told_synchronize
#define rcu_assign_pointer(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define rcu_dereference(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
