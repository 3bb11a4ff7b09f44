#include "agent/core/base/spawn.h"

#include <signal.h>
#include <stdlib.h>

struct errand {
	const char *name;
	void *(*run)(void *);
	void *argument;
};

_Atomic unsigned spawned_threads;

static void *run_errand(void *argument)
{
	const struct errand errand = *(struct errand *)argument;

	free(argument);
	spawned_threads++;
	pthread_setname_np(pthread_self(), errand.name);

	void *result = errand.run(errand.argument);

	spawned_threads--;
	return result;
}

int agent_spawn(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	const int saved = errno;
	struct errand *errand = malloc(sizeof(*errand));
	sigset_t all, before;
	int error = ENOMEM;

	if (errand) {
		*errand = (struct errand){name, run, argument};
		/* The program's signals are for the program's threads. */
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		error = pthread_create(thread, NULL, run_errand, errand);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	if (error)
		free(errand);
	errno = saved;
	return error;
}
