#include "tests/doubles/cupti/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "lib/abi/clock.h"

struct item {
	STAILQ_ENTRY(item) link;
	struct double_work work;
	int64_t submitted_at;
	void *token;
	_Atomic uint64_t *end;
};

const struct double_tool *_Atomic device_tool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static STAILQ_HEAD(, item) queue = STAILQ_HEAD_INITIALIZER(queue);
static int releases;

void double_install(const struct double_tool *tool)
{
	device_tool = tool;
}

long double_release(long unused)
{
	pthread_mutex_lock(&lock);
	releases++;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	return unused;
}

/* Returns with the lock held. */
static struct item *next_item(void)
{
	pthread_mutex_lock(&lock);
	while (STAILQ_EMPTY(&queue) ||
	       (STAILQ_FIRST(&queue)->work.ns == DOUBLE_RUNS_UNTIL_RELEASED && !releases))
		pthread_cond_wait(&changed, &lock);
	return STAILQ_FIRST(&queue);
}

static void complete(const struct item *item, int64_t start, int64_t end)
{
	const struct double_work *work = &item->work;

	if (item->token && work->ns == DOUBLE_HAS_NO_TIMES)
		device_tool->completed(item->token, 0, 0);
	else if (item->token)
		device_tool->completed(item->token, start,
				       work->ns == DOUBLE_HAS_FAR_TIMES ? INT64_MAX / 2 : end);
	if (item->end)
		*item->end = end;
	if (work->word)
		*work->word = work->value;
	if (work->function)
		work->function(work->argument);
}

/* Its times are computed, so they are exact however late the thread wakes. */
static void *run(void *unused)
{
	for (int64_t end = 0;;) {
		struct item *item = next_item();
		const int64_t start = item->submitted_at > end ? item->submitted_at : end;

		releases -= item->work.ns == DOUBLE_RUNS_UNTIL_RELEASED;
		pthread_mutex_unlock(&lock);
		end = item->work.ns < 0 ? monotonic_ns() : start + item->work.ns;
		const struct timespec until = timespec_of(end);

		if (end > monotonic_ns())
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
		complete(item, start, end);
		pthread_mutex_lock(&lock);
		STAILQ_REMOVE_HEAD(&queue, link);
		if (STAILQ_EMPTY(&queue))
			pthread_cond_broadcast(&changed);
		pthread_mutex_unlock(&lock);
		free(item);
	}
	return unused;
}

static void power_on(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_detach(thread);
}

void device_submit(const struct double_work *work, _Atomic uint64_t *end)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct item *item = malloc(sizeof(*item));

	pthread_once(&once, power_on);
	*item = (struct item){.work = *work,
			      .submitted_at = monotonic_ns(),
			      .token = device_tool && work->kind ? device_tool->submitted(work)
								 : NULL,
			      .end = end};
	pthread_mutex_lock(&lock);
	STAILQ_INSERT_TAIL(&queue, item, link);
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

void device_wait(void)
{
	pthread_mutex_lock(&lock);
	while (!STAILQ_EMPTY(&queue))
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
}

bool device_idle(void)
{
	pthread_mutex_lock(&lock);
	const bool idle = STAILQ_EMPTY(&queue);

	pthread_mutex_unlock(&lock);
	return idle;
}
