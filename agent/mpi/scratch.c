/* Each thread's scratch memory, which ends with the thread. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "agent/mpi/doors.h"

#define SCRATCH_MIN_BYTES 4096

static pthread_key_t key;
static bool has_key;

static void free_scratch(void *unused)
{
	(void)unused;
	free(mpi_self.scratch.memory);
	mpi_self.scratch = (struct scratch){0};
}

static void make_key(void)
{
	has_key = pthread_key_create(&key, free_scratch) == 0;
}

bool mpi_grow_scratch(size_t bytes)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const size_t size = 2 * bytes + SCRATCH_MIN_BYTES;
	const int saved = errno;
	void *scratch = malloc(size);

	if (scratch) {
		free(mpi_self.scratch.memory);
		mpi_self.scratch = (struct scratch){scratch, size};
		pthread_once(&once, make_key);
		if (has_key)
			pthread_setspecific(key, &mpi_self);
	}
	errno = saved;
	return scratch;
}
