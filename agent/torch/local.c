#include "agent/torch/local.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* `key` holds 1 more than the key, so that 0 can stand for none. */
void *local_state(_Atomic unsigned *key, void *spare, size_t size)
{
	pthread_key_t made;

	if (!*key && !pthread_key_create(&made, free) &&
	    !atomic_compare_exchange_strong(key, &(unsigned){0}, made + 1))
		pthread_key_delete(made);
	if (!*key)
		return spare;

	void *state = pthread_getspecific(*key - 1);

	if (state)
		return state;

	const int saved = errno;

	state = calloc(1, size);
	if (state && pthread_setspecific(*key - 1, state)) {
		free(state);
		state = NULL;
	}
	errno = saved;
	return state ?: spare;
}
