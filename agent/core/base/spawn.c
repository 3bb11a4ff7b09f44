#include "agent/core/base/spawn.h"

#include <link.h>
#include <signal.h>

#include "agent/core/base/memory.h"

/* It is mapped: a thread's first malloc or free would reserve it an arena of 64 MiB. */
struct errand {
	const char *name;
	void *(*run)(void *);
	void *argument;
};

_Atomic unsigned spawned_threads;
/* Of the program's thread-local variables, which libc takes out of each thread's stack. */
static _Atomic size_t tls_bytes;

/*
 * The block that libc allocated for this thread's table of TLS. libc points to its second entry,
 * so valgrind calls it possibly lost if the thread outlives main.
 */
static const void *own_tls_table(void)
{
#ifdef __x86_64__
	const char *second = ((char **)pthread_self())[1];
#else
	const char *second = *(char **)__builtin_thread_pointer();
#endif

	return second - 2 * sizeof(void *);
}

static void *run_errand(void *argument)
{
	const struct errand errand = *(struct errand *)argument;
	const void *volatile kept_for_valgrind = own_tls_table();

	hide_from_msan(true);
	munmap(argument, sizeof(errand));
	spawned_threads++;
	pthread_setname_np(pthread_self(), errand.name);

	void *result = errand.run(errand.argument);

	(void)kept_for_valgrind;
	spawned_threads--;
	return result;
}

static int add_tls_bytes(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total +=
				object->dlpi_phdr[i].p_memsz + 2 * object->dlpi_phdr[i].p_align;
	return 0;
}

/* Once, and early: a fork's child may find the loader's lock held for ever. */
__attribute__((constructor)) static void measure_tls(void)
{
	size_t total = 1;

	if (!tls_bytes && !dl_iterate_phdr(add_tls_bytes, &total))
		tls_bytes = total;
}

int spawn_with_stack(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *),
		     void *argument)
{
	const int saved = errno;
	struct errand *errand = map_sparse(sizeof(*errand));
	pthread_attr_t attributes;
	sigset_t all, before;
	int error = ENOMEM;

	measure_tls();
	if (errand && !pthread_attr_init(&attributes)) {
		*errand = (struct errand){name, run, argument};
		pthread_attr_setstacksize(&attributes, stack_bytes + tls_bytes);
		/* The program's signals are for the program's threads. */
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		error = pthread_create(thread, &attributes, run_errand, errand);
		restore_signals(&before);
		pthread_attr_destroy(&attributes);
	}
	if (error && errand)
		munmap(errand, sizeof(*errand));
	errno = saved;
	return error;
}
