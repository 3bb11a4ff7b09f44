#include "fs/daemon/ingest/stacks/reading.h"

#include <errno.h>
#include <semaphore.h>
#include <unistd.h>

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/stacks/teams.h"
#include "fs/daemon/session/pid.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"

#define READINGS_AT_ONCE 4
#define LIMIT_S 20
/* An inspector that does nothing for this long waits for a lock that its subject holds. */
#define STUCK_NS (2 * NS_PER_S)

struct reading {
	const struct caller *caller;
	struct stack_set *set;
	int64_t deadline_ns;
	bool is_cancelled;
};

/* Not a task's turns: its low priority would pass to the inspector, and draw out a pause. */
static sem_t turns;

__attribute__((constructor)) static void make_turns(void)
{
	sem_init(&turns, 0, READINGS_AT_ONCE);
}

static bool goes_on(struct reading *reading)
{
	reading->is_cancelled = reading->is_cancelled || caller_has_left(reading->caller, 0);
	return !reading->is_cancelled && monotonic_ns() < reading->deadline_ns;
}

static bool take_turn(struct reading *reading)
{
	while (goes_on(reading)) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + CALLER_POLL_NS);

		if (!sem_timedwait(&turns, &until))
			return true;
	}
	return false;
}

static void add_unread(struct stack_set *set, const struct process_stacks *subject,
		       const char *problem)
{
	struct process_stacks *process =
		stacks_add_process(set, &subject->info, subject->is_helper);

	process->problem = name_pool_text(&set->names, problem);
	*ARRAY_PUSH(process->threads, process->thread_count) = (struct thread_stack){
		subject->info.pid, .is_main = true, .is_unread = true, .name = &name_empty};
}

/* One run of an inspector. */
struct attempt {
	const struct stack_set *subjects;
	bool *is_done;		  /* by subject */
	size_t current;		  /* the one that it is at */
	struct stack_set *denied; /* takes those that the kernel keeps from it, or is NULL */
	int64_t cpu_ns, stirred_ns;
};

static void take_frame(struct reading *reading, struct attempt *attempt, const struct frame *frame)
{
	const size_t before = reading->set->process_count;

	if (frame->peer >= attempt->subjects->process_count || attempt->is_done[frame->peer])
		return;

	const struct process_stacks *subject = &attempt->subjects->processes[frame->peer];

	attempt->current = frame->peer;
	if (frame->kind == STACKS_READING)
		return;
	attempt->is_done[frame->peer] = true;
	if (frame->kind == STACKS_DENIED && attempt->denied) {
		stacks_add_process(attempt->denied, &subject->info, subject->is_helper);
		return;
	}
	stacks_merge(reading->set, frame->body.at, reader_left(&frame->body));
	if (reading->set->process_count == before && !pid_is_gone(subject->info.pid))
		add_unread(reading->set, subject,
			   "/proc does not show it to its own user; see hidepid in proc(5)");
}

static bool is_stuck(struct attempt *attempt, pid_t inspector)
{
	clockid_t clock;
	const int64_t cpu_ns = clock_getcpuclockid(inspector, &clock) ? 0 : clock_ns(clock);

	if (cpu_ns != attempt->cpu_ns || proc_state(inspector) == 'R')
		attempt->stirred_ns = monotonic_ns();
	attempt->cpu_ns = cpu_ns;
	return monotonic_ns() - attempt->stirred_ns > STUCK_NS;
}

/* Returns what to say of the current subject if that is not done afterwards, or NULL. */
static const char *listen_to(struct reading *reading, struct attempt *attempt,
			     struct inspector *inspector)
{
	struct frame frame;

	for (attempt->stirred_ns = monotonic_ns(); goes_on(reading);) {
		struct pollfd events = inspector_events(inspector);
		int result;

		if (!poll(&events, 1, CALLER_POLL_NS / NS_PER_MS) &&
		    is_stuck(attempt, inspector->helper.pid))
			return "reading it blocks, as when it is stuck in a driver or a file system; "
			       "/proc/PID/task/*/wchan may say where";
		while ((result = inspector_hear(inspector, &frame)) > 0)
			take_frame(reading, attempt, &frame);
		if (result < 0)
			return "gputrace-inspect ended while it read this process; the daemon's log may say why";
	}
	return NULL;
}

/* Leaves in the order those that are still to be read. A process that stops it costs only itself.
 */
static void attempt_team(struct reading *reading, struct team *team, struct stack_set *denied)
{
	struct stack_set *subjects = &team->order.subjects;
	SCOPED bool *is_done = must_calloc(subjects->process_count, sizeof(*is_done));
	struct attempt attempt = {subjects, is_done, .denied = denied};
	struct inspector inspector;
	struct failure why;
	const int error = inspector_start(&inspector, STACKS_MODE, &team->user, &why);
	const char *problem = why.text;
	size_t kept = 0;

	if (!error) {
		inspector_order(&inspector, 0, &team->order);
		problem = listen_to(reading, &attempt, &inspector);
		inspector_end(&inspector);
	}
	for (size_t i = 0; i < subjects->process_count; i++) {
		if (is_done[i])
			continue;
		if (problem && (error || i == attempt.current))
			add_unread(reading->set, &subjects->processes[i], problem);
		else
			subjects->processes[kept++] = subjects->processes[i];
	}
	subjects->process_count = kept;
}

static void read_team(struct reading *reading, struct team *team, struct stack_set *denied)
{
	const struct stack_set *subjects = &team->order.subjects;
	SCOPED char *late = must_format("it was not read within %d s; try again", LIMIT_S);

	while (subjects->process_count && goes_on(reading))
		attempt_team(reading, team, denied);
	for (size_t i = 0; i < subjects->process_count; i++)
		add_unread(reading->set, &subjects->processes[i], late);
}

/* What the job's user may not read, root may: as with `attach`, the reader's own rights count. */
static void read_with_all_rights(struct reading *reading, struct team *team)
{
	const struct caller *caller = reading->caller;
	struct stack_set denied = {0};

	read_team(reading, team,
		  caller && !caller->uid && !geteuid() && team->user.uid ? &denied : NULL);
	if (!caller || !denied.process_count)
		return;
	stacks_free(&team->order.subjects);
	team->order.subjects = denied;
	team->user = *caller;
	read_team(reading, team, NULL);
}

static void add_frame(struct stack_set *set, struct thread_stack *stack, const char *function,
		      const struct name *place, enum frame_owner owner)
{
	*ARRAY_PUSH(stack->frames, stack->depth) =
		(struct stack_frame){name_pool_text(&set->names, function),
				     name_pool_copy(&set->names, name_or_empty(place)), owner};
}

static void describe_thread(struct stack_set *set, struct thread_stack *stack,
			    const struct live_thread *thread)
{
	SCOPED char *call =
		must_format("[%s %s]", thread->flags ? "in" : "after", thread->call->text);
	SCOPED char *range = must_format("[in range %s]", thread->range->text);
	const struct name *function = name_or_empty(thread->function);

	/* The site of a call that has returned is not where the thread is. */
	if (thread->call->length)
		add_frame(set, stack, call, thread->flags ? NULL : thread->site, FRAME_OTHER);
	if (thread->flags && name_or_empty(thread->site)->length)
		add_frame(set, stack, function->length ? function->text : "??", thread->site,
			  FRAME_OWN);
	if (thread->range->length)
		add_frame(set, stack, range, NULL, FRAME_OTHER);
}

/* For the threads that could not be read. */
static void add_agents_word(struct stack_set *set, struct process_stacks *process,
			    const struct live_state *live)
{
	for (const struct live_process *known = live->processes;
	     known < live->processes + live->process_count; known++) {
		if (known->info.key != process->info.key || known->info.pid != process->info.pid)
			continue;
		for (size_t i = 0; i < process->thread_count; i++)
			for (size_t j = 0; !process->threads[i].depth && j < known->thread_count;
			     j++)
				if (known->threads[j].tid == process->threads[i].tid)
					describe_thread(set, &process->threads[i],
							&known->threads[j]);
	}
}

int stacks_read_here(struct session *session, const struct caller *caller,
		     const struct rank_set *ranks, struct stack_set *set)
{
	struct reading reading = {caller, set, .deadline_ns = monotonic_ns() + LIMIT_S * NS_PER_S};
	const size_t first = set->process_count;
	struct live_state live = {0};

	collector_lock_drained(session->collector);

	struct teams teams = teams_gather(session->processes, ranks);

	pthread_mutex_unlock(&session->lock);

	const bool has_turn = teams.count && take_turn(&reading);

	for (size_t i = 0; i < teams.count; i++)
		read_with_all_rights(&reading, &teams.list[i]);
	if (has_turn)
		sem_post(&turns);
	teams_free(&teams);
	for (size_t i = first; i < set->process_count; i++) {
		if (!set->processes[i].problem->length)
			continue;
		if (!live.process_count)
			collector_live(session->collector, &live);
		add_agents_word(set, &set->processes[i], &live);
	}
	live_free(&live);
	return reading.is_cancelled ? -ECANCELED : 0;
}
