/*
 * `sample`: time is cut into equal ticks, and every thread is looked at once in each, at a random
 * moment so that no period of the job's can keep step with it. Each tick of each thread ends up in
 * exactly one run, if only as missed.
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/inspect/stacks/modes.h"
#include "fs/inspect/stacks/naming.h"
#include "fs/inspect/stacks/subjects.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"

#define REPORT_NS (200 * NS_PER_MS)
#define FOLDED_BYTES_MAX (16 * KIB)
#define TEXT_BYTES_MAX 512
/* Of a process with many threads, those that have long been blocked are looked at less often. */
#define MANY_THREADS 8
#define DORMANT_NS (2 * NS_PER_S)
#define DORMANT_TICKS 16

#define LATE "[missed: the sampler was late]"
#define UNREADABLE "[missed: see log]"
#define ENDED "[missed: it ended or got no processor]"
#define IN_KERNEL "[in the kernel]"

/* What a sample says: its stack, name, site and function, each with its NUL. */
struct label {
	struct buffer texts;
	enum sample_state state;
};

/* A thread's notes. */
struct track {
	struct label label;   /* of the present run */
	int64_t run_count;    /* its ticks that are not yet reported */
	int64_t next_tick;    /* the first that is in no run */
	int64_t awaited;      /* how many from there on the awaited stack stands for */
	int64_t stirred_tick; /* when it was last found to have run */
	bool is_deep; /* a probe copies too little of it, so the rest must be read at once */
};

static struct {
	struct channel channel;
	struct stacks_order order;
	unsigned order_number;
	struct subjects subjects;
	int64_t start_ns, period_ns, tick;
	struct buffer report;
	struct map notes; /* those that were sent */
	struct native_stack native;
	struct named_stack named;
} sampler = {.channel.fd = STDIN_FILENO};

static const char *after(const char *text)
{
	return text + strlen(text) + 1;
}

static void end_run(const struct subject *subject, const struct subject_thread *thread)
{
	struct track *track = thread->notes;
	const char *stack = track->label.texts.data;

	if (!track->run_count)
		return;
	sample_run_put(&sampler.report,
		       &(struct sample_run){
			       subject->key, thread->own_tid, subject->is_named ? 0 : subject->pid,
			       sampler.start_ns +
				       (track->next_tick - track->run_count) * sampler.period_ns,
			       track->run_count, track->label.state, stack, after(stack),
			       after(after(stack)), after(after(after(stack)))});
	track->run_count = 0;
}

static void extend_run(struct track *track, int64_t ticks)
{
	track->run_count += ticks;
	track->next_tick += ticks;
}

/* Gives the thread's next ticks to this label. */
static void add_ticks(const struct subject *subject, const struct subject_thread *thread,
		      const struct buffer *texts, enum sample_state state, int64_t ticks)
{
	struct track *track = thread->notes;
	struct label *label = &track->label;

	if (ticks <= 0)
		return;
	if (state != label->state || texts->size != label->texts.size ||
	    memcmp(texts->data, label->texts.data, texts->size) != 0) {
		end_run(subject, thread);
		label->state = state;
		label->texts.size = 0;
		buffer_append(&label->texts, texts->data, texts->size);
	}
	extend_run(track, ticks);
}

static void add_remark(const struct subject *subject, const struct subject_thread *thread,
		       const char *remark, enum sample_state state, int64_t ticks)
{
	SCOPED_BUFFER texts = {0};

	if (ticks > 0)
		buffer_printf(&texts, "%s%c%s%c%c%c", remark, 0, remark, 0, 0, 0);
	add_ticks(subject, thread, &texts, state, ticks);
}

/* A ; would split a frame in two. */
static void put_text(struct buffer *out, const char *text)
{
	const size_t start = out->size;

	buffer_append(out, text, strnlen(text, TEXT_BYTES_MAX));
	for (char *at = out->data + start;
	     (at = memchr(at, ';', (size_t)(out->data + out->size - at)));)
		*at = ':';
}

/* Of the stack that was last taken. */
static const struct buffer *make_label(const struct subject *subject,
				       const struct subject_thread *thread)
{
	static struct buffer texts, place;
	const struct named_stack *named = &sampler.named;
	const struct named_frame *own = NULL;
	size_t depth = 0;

	name_stack(&subject->program, &thread->thread, &sampler.native, DETAIL_FUNCTIONS,
		   &sampler.named);
	for (size_t bytes = 0; depth < named->depth && bytes < FOLDED_BYTES_MAX; depth++)
		bytes += strnlen(named->frames[depth].function, TEXT_BYTES_MAX) + 1;
	texts.size = 0;
	if (depth < named->depth)
		buffer_puts(&texts, TOO_DEEP ";");
	while (depth--) {
		own = named->frames[depth].owner == FRAME_OWN ? &named->frames[depth] : own;
		put_text(&texts, named->frames[depth].function);
		buffer_putc(&texts, depth ? ';' : '\0');
	}
	put_text(&texts, named->frames->function);
	buffer_putc(&texts, '\0');
	put_text(&texts, own ? frame_place(own, &place) : "");
	buffer_putc(&texts, '\0');
	put_text(&texts, own ? own->function : "");
	buffer_putc(&texts, '\0');
	return &texts;
}

static int64_t take_awaited(struct track *track)
{
	const int64_t ticks = track->awaited;

	track->awaited = 0;
	return ticks;
}

static void collect(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;

	if (!track || !thread_collect(&thread->thread, &subject->program, &sampler.native))
		return;
	track->is_deep = sampler.native.outran_copy;
	add_ticks(subject, thread, make_label(subject, thread), SAMPLE_RUNNING,
		  take_awaited(track));
}

static void forget_track(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;

	if (!track)
		return;
	add_remark(subject, thread, ENDED, SAMPLE_MISSED, take_awaited(track));
	end_run(subject, thread);
	buffer_free(&track->label.texts);
	free(track);
	thread->notes = NULL;
}

static bool is_dormant(const struct track *track)
{
	return (sampler.tick - track->stirred_tick) * sampler.period_ns > DORMANT_NS;
}

static void sample_thread(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;
	const int64_t ran_before_ns = thread->thread.schedule.run_ns;
	const enum look look =
		subject->error ? (subject->error == -ESRCH ? LOOK_GONE : LOOK_REFUSED)
			       : thread_look(&thread->thread, &subject->program, &sampler.native);
	int64_t skipped = sampler.tick - track->next_tick - track->awaited;

	if (look == LOOK_UNCHANGED) {
		extend_run(track, skipped + 1);
		if (is_dormant(track))
			probe_close(&thread->thread.probe);
		return;
	}
	if (look == LOOK_GONE) {
		subject->has_lost_thread = thread->is_hidden = true;
		forget_track(subject, thread);
		return;
	}
	/* It was where it had been, but for as long as it has run. */
	if (is_dormant(track) && skipped < DORMANT_TICKS) {
		const int64_t ran =
			(thread->thread.schedule.run_ns - ran_before_ns) / sampler.period_ns;

		extend_run(track, skipped - clamp(ran, 0, skipped));
		skipped = clamp(ran, 0, skipped);
	}
	track->stirred_tick = sampler.tick;
	if (look == LOOK_IN_KERNEL)
		add_remark(subject, thread, IN_KERNEL, SAMPLE_RUNNING, take_awaited(track));
	if (look == LOOK_AWAITED || look == LOOK_IN_KERNEL) {
		/* A thread that has not run is still where the awaited stack will show it. */
		if (!track->awaited)
			add_remark(subject, thread, LATE, SAMPLE_MISSED, skipped);
		track->awaited = sampler.tick + 1 - track->next_tick;
	} else if (look == LOOK_REFUSED) {
		add_remark(subject, thread, UNREADABLE, SAMPLE_MISSED,
			   take_awaited(track) + skipped + 1);
	} else {
		const struct buffer *texts = make_label(subject, thread);

		add_ticks(subject, thread, texts, SAMPLE_RUNNING, take_awaited(track));
		add_remark(subject, thread, LATE, SAMPLE_MISSED, skipped);
		add_ticks(subject, thread, texts,
			  look == LOOK_BLOCKED ? SAMPLE_BLOCKED : SAMPLE_RUNNING, 1);
	}
}

static void send_problem(struct subject *subject)
{
	char *problem = subject->program.problem.text;

	for (size_t i = 0; *problem && i < sampler.order.subjects.process_count; i++) {
		const struct process_info *info = &sampler.order.subjects.processes[i].info;

		if (info->key != subject->key)
			continue;

		SCOPED char *note =
			must_format("rank %d is not sampled in full: %s", info->rank, problem);

		if (!map_find(&sampler.notes, note, strlen(note))) {
			map_add(&sampler.notes, note, strlen(note), 0);
			channel_put(&sampler.channel, STACKS_NOTE, 0, note, strlen(note));
		}
	}
	*problem = '\0';
}

#define FOR_EACH_THREAD(subject)                                 \
	for (struct subject_thread *thread = (subject)->threads; \
	     thread < (subject)->threads + (subject)->thread_count; thread++)

static void collect_all(void)
{
	for (size_t i = 0; i < sampler.subjects.count; i++)
		FOR_EACH_THREAD(sampler.subjects.list[i])
	collect(sampler.subjects.list[i], thread);
}

static void sample_subject(struct subject *subject, bool spares_dormant)
{
	subject->forget = forget_track;
	subject_update(subject);
	spares_dormant &= subject->thread_count > MANY_THREADS;
	FOR_EACH_THREAD(subject)
	{
		struct track *track = thread->notes;

		if (thread->is_hidden)
			continue;
		if (!track) {
			thread->notes = track = must_calloc(1, sizeof(*track));
			track->next_tick = track->stirred_tick = sampler.tick;
		}
		if (track->next_tick + track->awaited > sampler.tick ||
		    (spares_dormant && is_dormant(track) && thread->thread.tid != subject->pid &&
		     sampler.tick - track->next_tick < DORMANT_TICKS - 1))
			continue;
		sample_thread(subject, thread);
	}
}

static void sample_all(bool spares_dormant)
{
	collect_all();
	for (size_t i = 0; i < sampler.subjects.count; i++)
		sample_subject(sampler.subjects.list[i], spares_dormant);
}

static void send_report(void)
{
	for (size_t i = 0; i < sampler.subjects.count; i++) {
		struct subject *subject = sampler.subjects.list[i];

		FOR_EACH_THREAD(subject)
		if (thread->notes)
			end_run(subject, thread);
		send_problem(subject);
	}
	channel_put(&sampler.channel, STACKS_SAMPLES, sampler.order_number, sampler.report.data,
		    sampler.report.size);
	sampler.report.size = 0;
	if (channel_flush(&sampler.channel))
		exit(0);
}

static bool take_order(void)
{
	struct frame frame;

	stacks_order_free(&sampler.order);
	if (channel_get(&sampler.channel, &frame) <= 0 ||
	    !stacks_order_get(&frame.body, &sampler.order))
		exit(0);
	sampler.order_number = frame.peer;
	return sampler.order.period_ns;
}

/* Returns early, and true, if an order has come. */
static bool wait_until(int64_t ns)
{
	static struct buffer waits;

	for (int64_t left_ns; sampler.channel.in_taken == sampler.channel.in.size;) {
		waits.size = 0;
		buffer_append(&waits, &(struct pollfd){STDIN_FILENO, POLLIN, 0},
			      sizeof(struct pollfd));
		for (size_t i = 0; i < sampler.subjects.count; i++)
			FOR_EACH_THREAD(sampler.subjects.list[i])
		if (thread->notes && thread->thread.is_awaited &&
		    ((struct track *)thread->notes)->is_deep)
			buffer_append(&waits, &(struct pollfd){thread->thread.probe.fd, POLLIN, 0},
				      sizeof(struct pollfd));
		left_ns = MAX(ns - monotonic_ns(), 0);

		struct pollfd *fds = (void *)waits.data;
		const size_t count = waits.size / sizeof(*fds);
		const struct timespec timeout = timespec_of(left_ns);

		if (ppoll(fds, count, &timeout, NULL) <= 0)
			return false;
		if (fds->revents)
			break;
		collect_all();
		/* The probe of a thread that has ended is always ready. */
		for (size_t i = 1; i < count; i++)
			if (fds[i].revents & POLLHUP)
				return ppoll(fds, 1, &timeout, NULL) > 0;
	}
	return true;
}

/* The first sight of a library is the slowest, so one round is made and dropped before the ticks.
 */
static void rehearse(void)
{
	sample_all(false);
	nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
	collect_all();
	for (size_t i = 0; i < sampler.subjects.count; i++)
		FOR_EACH_THREAD(sampler.subjects.list[i])
		{
			forget_track(sampler.subjects.list[i], thread);
			thread->thread.is_settled = thread->thread.is_awaited = false;
		}
	sampler.report.size = 0;
}

int serve_sample(void)
{
	int64_t reported_ns = 0;

	if (!take_order())
		return 0;
	subjects_prepare();
	srand48((long)random_id());
	sampler.period_ns = sampler.order.period_ns;
	subjects_update(&sampler.subjects, &sampler.order);
	rehearse();
	sampler.start_ns = monotonic_ns();
	send_report();
	for (int64_t tick = 0, due_ns = 0;;) {
		const int64_t tick_ns = sampler.start_ns + tick * sampler.period_ns;

		due_ns = due_ns ?: tick_ns + (int64_t)(drand48() * (double)sampler.period_ns);
		if (wait_until(due_ns < sampler.order.until_ns ? due_ns : INT64_MAX)) {
			const bool goes_on = take_order();

			if (tick)
				sample_all(false);
			if (!goes_on)
				break;
			reported_ns = 0;
		} else {
			sampler.tick =
				tick + (MIN(monotonic_ns(), sampler.order.until_ns) - due_ns) /
					       sampler.period_ns;
			sample_all(true);
			tick = sampler.tick + 1;
			due_ns = 0;
		}
		if (monotonic_ns() - reported_ns >= REPORT_NS) {
			subjects_update(&sampler.subjects, &sampler.order);
			send_report();
			reported_ns = monotonic_ns();
		}
	}
	nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
	collect_all();
	subjects_free(&sampler.subjects);
	send_report();
	return 0;
}
