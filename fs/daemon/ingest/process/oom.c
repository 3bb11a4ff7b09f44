#include "fs/daemon/ingest/process/oom.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/abi/clock.h"

/* A large process takes seconds to give its memory back. */
#define JUST_NS (5 * NS_PER_S)
#define COUNTER "oom_kill "

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these; innermost */
static int64_t looked_ns, risen_ns;
static unsigned long long count;

static unsigned long long read_count(void)
{
	FILE *file = fopen("/proc/vmstat", "re");
	unsigned long long found = 0;
	char line[128];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, COUNTER, strlen(COUNTER)))
			found = strtoull(line + strlen(COUNTER), NULL, 10);
	if (file)
		fclose(file);
	return found;
}

static bool look(int64_t period_ns)
{
	pthread_mutex_lock(&lock);
	const int64_t now = monotonic_ns();

	if (now - looked_ns >= period_ns) {
		const unsigned long long before = count;

		count = read_count();
		/* After a pause in the looks, it may have risen long ago. */
		if (count > before && looked_ns && now - looked_ns < JUST_NS)
			risen_ns = now;
		looked_ns = now;
	}

	const bool has_risen = risen_ns && now - risen_ns < JUST_NS;

	pthread_mutex_unlock(&lock);
	return has_risen;
}

void oom_look(void)
{
	look(NS_PER_S);
}

bool oom_has_just_killed(void)
{
	return look(0);
}
