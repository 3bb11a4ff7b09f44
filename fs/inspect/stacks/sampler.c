/*
 * `sample`: keeps the time, and talks to the daemon. It looks at a random moment of each tick, so
 * that no period of the job's can keep step with it.
 */
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/inspect/stacks/modes.h"
#include "fs/inspect/stacks/track.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"

#define REPORT_NS (200 * NS_PER_MS)
#define SHOT_PATIENCE_NS NS_PER_MS

#define FOR_EACH_THREAD(subject)                                 \
	for (struct subject_thread *thread = (subject)->threads; \
	     thread && thread < (subject)->threads + (subject)->thread_count; thread++)

struct sampler {
	struct channel channel;
	struct stacks_order order;
	unsigned order_number;
	struct subjects subjects;
	struct ticks ticks;
	struct map notes;    /* those that were sent */
	struct buffer waits; /* of struct pollfd */
};

static void collect_all(const struct subjects *subjects)
{
	for (size_t i = 0; i < subjects->count; i++)
		FOR_EACH_THREAD(subjects->list[i])
	track_collect(subjects->list[i], thread);
}

static void collect_soon(const struct subjects *subjects)
{
	nanosleep(&(struct timespec){.tv_nsec = SHOT_PATIENCE_NS}, NULL);
	collect_all(subjects);
}

/* Returns the next tick at which any thread is due. */
static int64_t sample_all(struct sampler *sampler, bool is_urged)
{
	struct ticks *ticks = &sampler->ticks;
	int64_t due = ticks->now + REPORT_NS / ticks->period_ns;

	collect_all(&sampler->subjects);
	for (size_t i = 0; i < sampler->subjects.count; i++) {
		struct subject *subject = sampler->subjects.list[i];

		subject->forget = track_forget;
		subject_update(subject);
		FOR_EACH_THREAD(subject)
		{
			const int64_t next =
				thread->is_hidden ? due
						  : track_sample(ticks, subject, thread, is_urged);

			due = MIN(due, next);
		}
	}
	return MAX(MIN(due, ticks->last), ticks->now + 1);
}

static void send_problem(struct sampler *sampler, struct subject *subject)
{
	char *problem = subject->program.problem.text;

	for (size_t i = 0; *problem && i < sampler->order.subjects.process_count; i++) {
		const struct process_info *info = &sampler->order.subjects.processes[i].info;

		if (info->key != subject->key)
			continue;

		SCOPED char *note =
			must_format("rank %d is not sampled in full: %s", info->rank, problem);

		if (!map_find(&sampler->notes, note, strlen(note))) {
			map_add(&sampler->notes, note, strlen(note), 0);
			channel_put(&sampler->channel, STACKS_NOTE, 0, note, strlen(note));
		}
	}
	*problem = '\0';
}

static void send_report(struct sampler *sampler)
{
	struct buffer *runs = &sampler->ticks.runs;

	for (size_t i = 0; i < sampler->subjects.count; i++) {
		FOR_EACH_THREAD(sampler->subjects.list[i])
		track_flush(sampler->subjects.list[i], thread);
		send_problem(sampler, sampler->subjects.list[i]);
	}
	channel_put(&sampler->channel, STACKS_SAMPLES, sampler->order_number, runs->data,
		    runs->size);
	runs->size = 0;
	if (channel_flush(&sampler->channel))
		exit(0);
}

static void take_order(struct sampler *sampler)
{
	struct frame frame;

	stacks_order_free(&sampler->order);
	if (channel_get(&sampler->channel, &frame) <= 0 ||
	    !stacks_order_get(&frame.body, &sampler->order))
		exit(0);
	sampler->order_number = frame.peer;
}

static void add_wait(struct buffer *waits, int fd)
{
	buffer_append(waits, &(struct pollfd){.fd = fd, .events = POLLIN}, sizeof(struct pollfd));
}

/* Returns early, and true, if an order has come. */
static bool wait_until(struct sampler *sampler, int64_t ns)
{
	struct buffer *waits = &sampler->waits;

	/* The probe of a thread that has ended is always ready, so this is tried only so often. */
	for (size_t tries = 0; sampler->channel.in_taken == sampler->channel.in.size; tries++) {
		waits->size = 0;
		add_wait(waits, STDIN_FILENO);
		for (size_t i = 0; i < sampler->subjects.count; i++)
			FOR_EACH_THREAD(sampler->subjects.list[i])
		if (track_is_urgent(thread))
			add_wait(waits, thread->thread.probe.fd);

		struct pollfd *fds = (void *)waits->data;
		const size_t count = waits->size / sizeof(*fds);
		const int64_t left_ns = ns - monotonic_ns();
		const struct timespec timeout = timespec_of(MAX(left_ns, 0));

		if (ppoll(fds, tries > 64 + count ? 1 : count, &timeout, NULL) <= 0)
			return false;
		if (fds->revents)
			break;
		collect_all(&sampler->subjects);
	}
	return true;
}

/* The first sight of a library is the slowest, so one round is made and dropped before the ticks.
 */
static void rehearse(struct sampler *sampler)
{
	sample_all(sampler, true);
	collect_soon(&sampler->subjects);
	for (size_t i = 0; i < sampler->subjects.count; i++) {
		FOR_EACH_THREAD(sampler->subjects.list[i])
		{
			track_forget(sampler->subjects.list[i], thread);
			thread->thread.is_settled = thread->thread.is_awaited = false;
		}
	}
	sampler->ticks.runs.size = 0;
}

/* A reader wants all ticks that have passed. Returns the next that is due. */
static int64_t catch_up(struct sampler *sampler)
{
	struct ticks *ticks = &sampler->ticks;
	const int64_t passed = (monotonic_ns() - ticks->start_ns) / ticks->period_ns - 1;

	ticks->now = MAX(ticks->now, MIN(passed, ticks->last));
	return ticks->now < 0 ? 0 : sample_all(sampler, true);
}

static void keep_time(struct sampler *sampler)
{
	struct ticks *ticks = &sampler->ticks;
	int64_t due = 0, offset_ns = 0, reported_ns = 0;

	for (ticks->now = -1; sampler->order.period_ns;) {
		const int64_t until_ns = sampler->order.until_ns;

		ticks->last = (until_ns - ticks->start_ns - 1) / ticks->period_ns;
		if (monotonic_ns() - reported_ns >= REPORT_NS) {
			send_report(sampler);
			subjects_update(&sampler->subjects, &sampler->order);
			reported_ns = monotonic_ns();
		}

		const int64_t due_ns =
			MIN(ticks->start_ns + due * ticks->period_ns + offset_ns, until_ns);

		if (wait_until(sampler, due <= ticks->last ? due_ns : INT64_MAX)) {
			take_order(sampler);
			if (sampler->order.period_ns)
				subjects_update(&sampler->subjects, &sampler->order);
			due = catch_up(sampler);
			reported_ns = 0;
			continue;
		}

		const int64_t late = (monotonic_ns() - due_ns) / ticks->period_ns;

		ticks->now = MIN(due + late, ticks->last);
		due = sample_all(sampler, ticks->now == ticks->last);
		offset_ns = (int64_t)(drand48() * (double)ticks->period_ns);
	}
}

int serve_sample(void)
{
	static struct sampler sampler = {.channel.fd = STDIN_FILENO};

	take_order(&sampler);
	if (!sampler.order.period_ns)
		return 0;
	subjects_prepare();
	srand48((long)random_id());
	sampler.ticks.period_ns = sampler.order.period_ns;
	subjects_update(&sampler.subjects, &sampler.order);
	rehearse(&sampler);
	sampler.ticks.start_ns = monotonic_ns();
	keep_time(&sampler);
	collect_soon(&sampler.subjects);
	subjects_free(&sampler.subjects);
	send_report(&sampler);
	return 0;
}
