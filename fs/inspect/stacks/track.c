#include "fs/inspect/stacks/track.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "fs/inspect/python/interpreter.h"
#include "fs/inspect/stacks/naming.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define FOLDED_BYTES_MAX (16 * KIB)
#define TEXT_BYTES_MAX 512
#define BATCH_NS (80 * NS_PER_MS)
#define BATCH_TICKS_MAX (STREAM_SHOTS - 2)
/* For how many ticks a thread must be steady at first, and by what a surprise multiplies that. */
#define PATIENCE_TICKS 25
#define PATIENCE_GROWTH 4
/* A main thread's samples matter most, so it must have been blocked for this many times as long. */
#define MAIN_PATIENCE 40
/* Once we are awake, to look at this many blocked threads costs next to nothing. */
#define FEW_THREADS 8
/* Of a stream's period, in thousandths of a tick: so that no round period keeps step with it. */
#define STREAM_PACE 937
#define STACK_SLACK_BYTES (8 * KIB)

#define LATE "[missed: the sampler was late]"
#define UNREADABLE "[missed: see log]"
#define ENDED "[missed: it ended or got no processor]"
#define IN_KERNEL "[in the kernel]"

struct track {
	struct ticks *ticks;
	/* The present run. Its label is its stack, name, site and function, each with a NUL. */
	struct buffer label;
	enum sample_state state;
	int64_t run_count; /* its ticks that are not yet reported */

	int64_t next_tick; /* the first that is in no run */
	int64_t awaited;   /* how many from there on the awaited shot stands for */
	bool is_deep;	   /* the last shot held too little of its stack */

	int64_t looked_tick;
	bool is_main, was_running;
	int64_t steady_tick; /* since when it has always been found running, or not to have run */
	int64_t patience;
	size_t stack_bytes; /* the most that it was seen to use */
	struct probe stream;
	long blocks; /* how often it had blocked when the stream began */
};

static struct native_stack native; /* the latest that was taken */

static const char *after(const char *text)
{
	return text + strlen(text) + 1;
}

void track_flush(const struct subject *subject, const struct subject_thread *thread)
{
	struct track *track = thread->notes;

	if (!track || !track->run_count)
		return;

	struct ticks *ticks = track->ticks;
	struct sample_run run = {
		.key = subject->key,
		.tid = thread->own_tid,
		.helper = subject->is_named ? 0 : subject->pid,
		.start_ns =
			ticks->start_ns + (track->next_tick - track->run_count) * ticks->period_ns,
		.count = track->run_count,
		.state = track->state,
		.stack = track->label.data,
	};

	run.name = after(run.stack);
	run.site = after(run.name);
	run.function = after(run.site);
	sample_run_put(&ticks->runs, &run);
	track->run_count = 0;
}

static void extend_run(struct track *track, int64_t count)
{
	track->run_count += count;
	track->next_tick += count;
}

static bool is_present_run(const struct track *track, const struct buffer *label,
			   enum sample_state state)
{
	return state == track->state && label->size == track->label.size &&
	       !memcmp(label->data, track->label.data, label->size);
}

/* Gives the thread's next ticks this label. */
static void add_ticks(const struct subject *subject, const struct subject_thread *thread,
		      const struct buffer *label, enum sample_state state, int64_t count)
{
	struct track *track = thread->notes;

	if (count <= 0)
		return;
	if (!is_present_run(track, label, state)) {
		track_flush(subject, thread);
		track->state = state;
		track->label.size = 0;
		buffer_append(&track->label, label->data, label->size);
	}
	extend_run(track, count);
}

static void add_remark(const struct subject *subject, const struct subject_thread *thread,
		       const char *remark, enum sample_state state, int64_t count)
{
	SCOPED_BUFFER label = {0};

	if (count <= 0)
		return;
	buffer_printf(&label, "%s%c%s%c%c%c", remark, 0, remark, 0, 0, 0);
	add_ticks(subject, thread, &label, state, count);
}

/* A ; would split a frame in two. */
static void put_text(struct buffer *out, const char *text, char end)
{
	const size_t length = strnlen(text, TEXT_BYTES_MAX);
	char *copy = memcpy(buffer_reserve(out, length + 1), text, length);

	for (char *at = copy; (at = memchr(at, ';', (size_t)(copy + length - at)));)
		*at = ':';
	copy[length] = end;
	out->size += length + 1;
}

/* Of the latest stack. It holds until the next. */
static const struct buffer *make_label(const struct subject *subject,
				       const struct subject_thread *thread)
{
	static struct named_stack named;
	static struct buffer label, place;
	const struct named_frame *own = NULL;
	struct track *track = thread->notes;
	size_t depth = 0;

	if (native.depth)
		track->stack_bytes = MAX(track->stack_bytes,
					 native.frames[native.depth - 1].sp - native.frames->sp);
	name_stack(&subject->program, &thread->thread, &native, DETAIL_FUNCTIONS, &named);
	for (size_t bytes = 0; depth < named.depth && bytes < FOLDED_BYTES_MAX; depth++)
		bytes += strnlen(named.frames[depth].function, TEXT_BYTES_MAX) + 1;
	label.size = 0;
	if (depth < named.depth)
		put_text(&label, TOO_DEEP, ';');
	while (depth--) {
		own = named.frames[depth].owner == FRAME_OWN ? &named.frames[depth] : own;
		put_text(&label, named.frames[depth].function, depth ? ';' : '\0');
	}
	put_text(&label, named.frames->function, '\0');
	put_text(&label, own ? frame_place(own, &place) : "", '\0');
	put_text(&label, own ? own->function : "", '\0');
	return &label;
}

static int64_t take_awaited(struct track *track)
{
	const int64_t count = track->awaited;

	track->awaited = 0;
	return count;
}

static int64_t batch_ticks(const struct ticks *ticks)
{
	return clamp(BATCH_NS / ticks->period_ns, 1, BATCH_TICKS_MAX);
}

static bool is_trusted(const struct track *track)
{
	const int64_t patience =
		track->patience * (track->is_main && !track->was_running ? MAIN_PATIENCE : 1);

	return track->next_tick - track->steady_tick > patience && batch_ticks(track->ticks) > 1;
}

static void distrust(struct track *track)
{
	track->steady_tick = track->ticks->now;
	track->patience = MIN(PATIENCE_GROWTH * track->patience, INT32_MAX);
	probe_close(&track->stream);
}

static long count_blocks(const struct subject_thread *thread)
{
	return proc_number(thread->thread.tid, "voluntary_ctxt_switches");
}

/* Of the latest stack. Python's frames are not in a shot, and cannot be read afterwards. */
static bool runs_python(const struct program *program)
{
	const struct interpreter *interpreter =
		program->python ? python_interpreter(program->python) : NULL;

	for (size_t i = 0; interpreter && i < native.depth; i++)
		if (native.frames[i].pc >= interpreter->start &&
		    native.frames[i].pc < interpreter->end)
			return true;
	return false;
}

static void begin_stream(const struct subject *subject, const struct subject_thread *thread)
{
	const struct python_stack *python = thread_python(&thread->thread, &subject->program);
	struct track *track = thread->notes;
	const size_t bytes = track->stack_bytes + STACK_SLACK_BYTES;

	track->blocks = count_blocks(thread);
	if ((python && python->depth) || bytes > STREAM_STACK_BYTES_MAX ||
	    probe_open_stream(&track->stream, thread->thread.tid,
			      track->ticks->period_ns * STREAM_PACE / 1000, bytes))
		distrust(track);
}

void track_collect(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;

	if (!track || !thread_collect(&thread->thread, &subject->program, &native))
		return;
	track->is_deep = native.outran_copy;
	add_ticks(subject, thread, make_label(subject, thread), SAMPLE_RUNNING,
		  take_awaited(track));
}

bool track_is_urgent(const struct subject_thread *thread)
{
	return thread->notes && thread->thread.is_awaited &&
	       ((const struct track *)thread->notes)->is_deep;
}

/*
 * Each tick gets its first shot. One without any gets the next, unless the thread has blocked. Ends
 * the stream if the thread was not steady. Returns how often it has blocked.
 */
static long take_stream(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;
	const struct ticks *ticks = track->ticks;
	const long blocks = count_blocks(thread) - track->blocks;
	int64_t empty = 0;
	bool is_cut = false, has_python = false;
	struct shot shot;

	while (probe_take(&track->stream, &shot)) {
		const int64_t tick =
			MIN((shot.time_ns - ticks->start_ns) / ticks->period_ns, ticks->last);
		const int64_t gap = tick - track->next_tick - track->awaited;

		if (gap < 0)
			continue;
		shot.copy.is_all = true;
		thread_unwind(&thread->thread, &subject->program, &shot, &native);
		is_cut |= native.outran_copy;
		has_python |= runs_python(&subject->program);
		empty += gap;
		if (blocks)
			add_remark(subject, thread, LATE, SAMPLE_MISSED, gap);
		track->awaited = 0;
		add_ticks(subject, thread, make_label(subject, thread), SAMPLE_RUNNING,
			  tick + 1 - track->next_tick);
	}
	if (is_cut)
		track->stack_bytes += track->stack_bytes + STACK_SLACK_BYTES;
	if (blocks || is_cut || has_python || empty + MAX(ticks->now - track->next_tick, 0) > 2)
		distrust(track);
	return blocks;
}

void track_forget(struct subject *subject, struct subject_thread *thread)
{
	struct track *track = thread->notes;

	if (!track)
		return;
	if (track->stream.ring)
		take_stream(subject, thread);
	add_remark(subject, thread, ENDED, SAMPLE_MISSED, take_awaited(track));
	track_flush(subject, thread);
	probe_close(&track->stream);
	buffer_free(&track->label);
	free(track);
	thread->notes = NULL;
}

/* Returns how many of the ticks that were skipped, as it seemed to stay blocked, are missed. */
static int64_t take_stirring(struct track *track, const struct buffer *label, int64_t ran_ns,
			     int64_t skipped)
{
	if (!label || !is_present_run(track, label, SAMPLE_BLOCKED) ||
	    ran_ns > track->ticks->period_ns / 2) {
		distrust(track);
		return skipped;
	}
	extend_run(track, skipped);
	return 0;
}

/* `blocks` is from a stream that has just ended, or else -1. */
static void look(struct subject *subject, struct subject_thread *thread, long blocks)
{
	struct track *track = thread->notes;
	const int64_t now = track->ticks->now, ran_before_ns = thread->thread.schedule.run_ns;
	const enum look found = subject->error == -ESRCH ? LOOK_GONE
				: subject->error
					? LOOK_REFUSED
					: thread_look(&thread->thread, &subject->program, &native);
	const bool is_running = found == LOOK_AWAITED || found == LOOK_RUNNING;
	int64_t skipped = now - track->next_tick - track->awaited;

	if (found == LOOK_UNCHANGED) {
		extend_run(track, skipped + 1);
		return;
	}
	if (found == LOOK_GONE) {
		subject->has_lost_thread = thread->is_hidden = true;
		track_forget(subject, thread);
		return;
	}

	const struct buffer *label =
		found == LOOK_BLOCKED || found == LOOK_RUNNING ? make_label(subject, thread) : NULL;

	if (skipped && !track->was_running && is_trusted(track))
		skipped = take_stirring(track, found == LOOK_BLOCKED ? label : NULL,
					thread->thread.schedule.run_ns - ran_before_ns, skipped);
	else if (!is_running || !track->was_running)
		track->steady_tick = now;
	track->was_running = is_running;

	/* Since its last shot it has run for less than a tick, and has then been where it is. */
	const int64_t missed = blocks == (is_running ? 0 : 1) ? 0 : skipped;

	if (found == LOOK_IN_KERNEL)
		add_remark(subject, thread, IN_KERNEL, SAMPLE_RUNNING, take_awaited(track));
	if (found == LOOK_REFUSED) {
		add_remark(subject, thread, UNREADABLE, SAMPLE_MISSED,
			   take_awaited(track) + skipped + 1);
	} else if (!label) {
		/* A thread that has not run is still where the awaited shot will show it. */
		if (!track->awaited)
			add_remark(subject, thread, LATE, SAMPLE_MISSED, missed);
		track->awaited = now + 1 - track->next_tick;
	} else {
		add_ticks(subject, thread, label, SAMPLE_RUNNING, take_awaited(track));
		add_remark(subject, thread, LATE, SAMPLE_MISSED, missed);
		add_ticks(subject, thread, label, is_running ? SAMPLE_RUNNING : SAMPLE_BLOCKED,
			  now + 1 - track->next_tick);
	}
}

/* Batches end together, so that one waking serves all threads. */
static int64_t due_tick(const struct track *track)
{
	const int64_t batch = batch_ticks(track->ticks), next = track->next_tick + track->awaited;

	if (!track->stream.ring && (track->was_running || !is_trusted(track)))
		return next;
	return (MAX(next, track->looked_tick) / batch + 1) * batch;
}

int64_t track_sample(struct ticks *ticks, struct subject *subject, struct subject_thread *thread,
		     bool is_urged)
{
	struct track *track = thread->notes;

	if (!track) {
		thread->notes = track = must_calloc(1, sizeof(*track));
		*track = (struct track){ticks, .next_tick = ticks->now, .steady_tick = ticks->now,
					.is_main = thread->thread.tid == subject->pid,
					.patience = PATIENCE_TICKS};
	}
	is_urged |= !track->stream.ring && subject->thread_count <= FEW_THREADS;
	if (!is_urged && due_tick(track) > ticks->now)
		return due_tick(track);

	const long blocks = track->stream.ring ? take_stream(subject, thread) : -1;

	track->looked_tick = ticks->now;
	if (!track->stream.ring && track->next_tick + track->awaited <= ticks->now) {
		look(subject, thread, blocks);
		if (!thread->notes)
			return INT64_MAX;
		if (is_trusted(track) && track->awaited == 1)
			begin_stream(subject, thread);
		else if (is_trusted(track) && !track->was_running)
			probe_close(&thread->thread.probe);
	}
	return due_tick(track);
}
