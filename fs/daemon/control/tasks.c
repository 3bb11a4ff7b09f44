#include "fs/daemon/control/tasks.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/daemon/session/settings.h"

#define TASKS_AT_ONCE 4
#define TASK_NICENESS 10

struct running_task {
	const struct task_order *order;
	struct task task;
	struct failure *why;
	int error;
};

static sem_t turns[TASK_KIND_COUNT];

__attribute__((constructor)) static void make_turns(void)
{
	for (enum task_kind kind = 0; kind < TASK_KIND_COUNT; kind++)
		sem_init(&turns[kind], 0, TASKS_AT_ONCE);
}

bool task_is_wanted(const void *order, int thousandths)
{
	const struct session *session = ((const struct task_order *)order)->session;
	const struct caller *caller = ((const struct task_order *)order)->caller;

	return !settings_values(session->settings)->is_removed &&
	       !caller_has_left(caller, thousandths);
}

static bool take_turn(const struct task_order *order)
{
	while (task_is_wanted(order, 0)) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + CALLER_POLL_NS);

		if (!sem_timedwait(&turns[order->kind], &until))
			return true;
	}
	return false;
}

/* The thread is not used again, as one that gives up its priority cannot take it back. */
static void *work_gently(void *context)
{
	struct running_task *running = context;

	pthread_setname_np(pthread_self(), "task");
	setpriority(PRIO_PROCESS, (id_t)gettid(), TASK_NICENESS);
	task_begin(&running->task, 1);
	task_begin_stage(&running->task, 1);
	running->error =
		running->order->work(&running->task, running->order->context, running->why);
	return NULL;
}

int task_run(const struct task_order *order, struct failure *why)
{
	const struct session *session = order->session;
	struct running_task running = {
		order,
		{session->store, session->name, session->epoch.wall_ns,
		 order->folder ?: session->path, order->limit_ns, task_is_wanted, .context = order,
		 .roster = session->roster},
		why,
		-ECANCELED,
	};
	pthread_t thread;

	why->text[0] = '\0';
	if (take_turn(order)) {
		const int error = pthread_create(&thread, NULL, work_gently, &running);

		if (error)
			running.error = -error;
		else
			pthread_join(thread, NULL);
		sem_post(&turns[order->kind]);
	}
	return running.error ? task_explain(&running.task, running.error, order->what, why) : 0;
}
