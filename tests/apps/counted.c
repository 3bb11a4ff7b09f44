/* Does a known amount of what the kernel counts, and tells what getrusage says. */
#include <gputrace.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/apps/cuda/script.h"

static long join(const struct line *line)
{
	(void)line;
	gputrace_mark("joined");
	return getpid();
}

static long touch(const struct line *line)
{
	const size_t page = (size_t)getpagesize(), size = (size_t)line->number[0] * page;
	volatile char *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += page)
		memory[at] = 1;
	return munmap((void *)memory, size);
}

static void *touch_for(void *line)
{
	touch(line);
	return NULL;
}

static long touch_on_thread(const struct line *line)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, touch_for, (void *)line) ?: pthread_join(thread, NULL);
}

static long touch_in_child(const struct line *line)
{
	const pid_t child = fork();

	if (!child)
		_exit((int)touch(line));
	return waitpid(child, NULL, 0) != child;
}

static long nap(const struct line *line)
{
	for (long i = 0; i < line->number[0]; i++)
		usleep(200);
	return 0;
}

/* For so many ms of a processor's time. */
static long spin(const struct line *line)
{
	for (const clock_t start = clock();
	     clock() - start < line->number[0] * (CLOCKS_PER_SEC / 1000);)
		continue;
	return 0;
}

static long usage(const struct line *line)
{
	struct rusage used;

	getrusage(RUSAGE_SELF, &used);
	if (!strcmp(line->word[0], "page-faults"))
		return used.ru_minflt + used.ru_majflt;
	if (!strcmp(line->word[0], "context-switches"))
		return used.ru_nvcsw + used.ru_nivcsw;
	return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000000 +
	       (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

static long own_counter(const struct line *line)
{
	gputrace_counter(line->word[0], strtod(line->word[1], NULL));
	return 0;
}

int main(void)
{
	static const struct command commands[] = {
		{"join", join},
		{"touch", touch},
		{"thread", touch_on_thread},
		{"child", touch_in_child},
		{"nap", nap},
		{"spin", spin},
		{"usage", usage},
		{"counter", own_counter},
		{NULL, NULL},
	};

	return run_script(commands);
}
