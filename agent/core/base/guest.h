/* Getting along with the program's signal handlers, its small stacks and its checkers. */
#pragma once

#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/select.h> /* for sigset_t; the POLL_IN of signal.h is also a word of functions.def */

/* Holds back every signal but those that the thread's own instructions raise. */
void block_signals(sigset_t *before);
void restore_signals(const sigset_t *before);

/* A mutex whose holder runs no signal handler, so a handler may take it too. Zeros make one. */
struct agent_lock {
	pthread_mutex_t mutex;
	sigset_t signals_before;
};

void agent_lock(struct agent_lock *lock);
bool agent_trylock(struct agent_lock *lock);
void agent_unlock(struct agent_lock *lock);

/*
 * Read around dl_iterate_phdr, and written across a fork, whose child would otherwise find the
 * loader's list lock taken for ever.
 */
extern pthread_rwlock_t fork_gate;

/* dl_iterate_phdr, inside that gate. */
int each_loaded_object(int (*visit)(struct dl_phdr_info *object, size_t size, void *argument),
		       void *argument);

/*
 * Runs a function on the agent's one spare stack, since the caller's may be a coroutine's of a few
 * KiB. The caller holds state_lock.
 */
void call_on_spare_stack(void (*function)(void));

/*
 * MemorySanitizer does not see the agent's writes, so it would report what libc or a callback then
 * reads. The first tells it that memory has been written; the second has it overlook, or watch
 * again, the calling thread's use of libc.
 */
void agent_wrote(const void *memory, size_t size);
void hide_from_msan(bool hides);
