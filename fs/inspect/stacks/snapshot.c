/* `stacks`: every thread once. All probes are armed before any is waited for. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "fs/inspect/stacks/modes.h"
#include "fs/inspect/stacks/naming.h"
#include "fs/inspect/stacks/subjects.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"

/* For a thread that is ready to run to get a processor. */
#define PATIENCE_NS (2 * NS_PER_S)
#define LOOK_AGAIN_MS 5
#define KERNEL_LOOKS 10

/* A thread's notes. */
struct taken {
	enum look look;
	unsigned kernel_looks;
	struct native_stack stack;
};

struct snapshot {
	struct channel channel;
	struct stacks_order order;
	struct subjects subjects;
	struct pollfd *awaited;
	size_t awaited_count;
};

static void free_notes(struct subject *subject, struct subject_thread *thread)
{
	(void)subject;
	free(thread->notes);
}

static void tell(struct snapshot *snapshot, enum stacks_message kind, const struct subject *subject,
		 const struct buffer *body)
{
	unsigned index = 0;

	while (snapshot->order.subjects.processes[index].info.key != subject->key)
		index++;
	channel_put(&snapshot->channel, kind, index, body->data, body->size);
	if (channel_flush(&snapshot->channel))
		exit(1);
}

static bool is_due(const struct taken *taken)
{
	return !taken || taken->look == LOOK_AWAITED ||
	       (taken->look == LOOK_IN_KERNEL && taken->kernel_looks < KERNEL_LOOKS);
}

static void take_thread(struct subject *subject, struct subject_thread *thread)
{
	struct taken *taken = thread->notes = thread->notes ?: must_calloc(1, sizeof(*taken));

	if (subject->error)
		taken->look = subject->error == -ESRCH ? LOOK_GONE : LOOK_REFUSED;
	else if (thread_collect(&thread->thread, &subject->program, &taken->stack))
		taken->look = LOOK_RUNNING;
	else
		taken->look = thread_look(&thread->thread, &subject->program, &taken->stack);
	taken->kernel_looks += taken->look == LOOK_IN_KERNEL;
}

static void take_subject(struct snapshot *snapshot, struct subject *subject, bool is_first)
{
	bool has_told = is_first;

	if (is_first) {
		tell(snapshot, STACKS_READING, subject, &(struct buffer){0});
		subject->forget = free_notes;
		subject_update(subject);
	}
	for (size_t i = 0; i < subject->thread_count; i++) {
		struct subject_thread *thread = &subject->threads[i];

		if (thread->is_hidden || !is_due(thread->notes))
			continue;
		if (!has_told)
			tell(snapshot, STACKS_READING, subject, &(struct buffer){0});
		has_told = true;
		take_thread(subject, thread);
		if (is_due(thread->notes))
			*ARRAY_PUSH(snapshot->awaited, snapshot->awaited_count) =
				(struct pollfd){.fd = thread->thread.probe.fd, .events = POLLIN};
	}
}

static void take_all(struct snapshot *snapshot)
{
	int64_t deadline_ns = 0;

	do {
		free(snapshot->awaited);
		snapshot->awaited = NULL;
		snapshot->awaited_count = 0;
		for (size_t i = 0; i < snapshot->subjects.count; i++)
			take_subject(snapshot, snapshot->subjects.list[i], !deadline_ns);
		deadline_ns = deadline_ns ?: monotonic_ns() + PATIENCE_NS;
	} while (snapshot->awaited_count &&
		 poll(snapshot->awaited, snapshot->awaited_count, LOOK_AGAIN_MS) >= 0 &&
		 monotonic_ns() < deadline_ns);
}

static void add_thread(struct stack_set *set, struct process_stacks *process,
		       struct subject *subject, const struct subject_thread *thread)
{
	static struct named_stack named;
	const struct taken *taken = thread->notes;
	struct thread_stack *stack = ARRAY_PUSH(process->threads, process->thread_count);
	SCOPED_BUFFER place = {0};

	*stack = (struct thread_stack){thread->own_tid, thread->thread.tid == subject->pid,
				       taken->look != LOOK_BLOCKED,
				       .name = name_pool_text(&set->names, thread->name)};
	if (taken->look == LOOK_IN_KERNEL || (taken->look == LOOK_AWAITED && taken->kernel_looks))
		failure_set(&subject->program.problem,
			    "a thread runs in the kernel, where only root may look; have root run "
			    "`sysctl kernel.perf_event_paranoid=1`");
	else if (taken->look == LOOK_AWAITED)
		failure_set(&subject->program.problem,
			    "a thread was ready to run, but got no processor in time; try again");
	stack->is_unread = taken->look != LOOK_BLOCKED && taken->look != LOOK_RUNNING;
	if (stack->is_unread)
		return;
	name_stack(&subject->program, &thread->thread, &taken->stack, DETAIL_ALL, &named);
	for (const struct named_frame *frame = named.frames; frame < named.frames + named.depth;
	     frame++)
		*ARRAY_PUSH(stack->frames, stack->depth) = (struct stack_frame){
			name_pool_text(&set->names, frame->function),
			name_pool_text(&set->names, frame_place(frame, &place)), frame->owner};
}

static void add_subject(struct stack_set *set, const struct process_stacks *named,
			struct subject *subject)
{
	struct process_stacks process = {named->info,
					 .is_helper = named->is_helper || !subject->is_named};

	for (size_t i = 0; i < subject->thread_count; i++) {
		const struct taken *taken = subject->threads[i].notes;

		if (taken && taken->look != LOOK_GONE)
			add_thread(set, &process, subject, &subject->threads[i]);
	}
	process.info.pid = subject->pid;
	process.info.host = name_pool_copy(&set->names, named->info.host);
	process.info.command =
		subject->is_named ? name_pool_copy(&set->names, named->info.command) : &name_empty;
	process.problem = name_pool_text(&set->names, subject->program.problem.text);
	if (process.thread_count)
		*ARRAY_PUSH(set->processes, set->process_count) = process;
}

/* The named processes come first in the list, in the order's order. */
static void send_family(struct snapshot *snapshot, size_t index)
{
	const struct subjects *subjects = &snapshot->subjects;
	const struct subject *head = subjects->list[index];
	struct stack_set set = {0};
	SCOPED_BUFFER bytes = {0};

	tell(snapshot, STACKS_READING, head, &bytes);
	for (size_t i = index; i < subjects->count; i++)
		if (subjects->list[i]->key == head->key)
			add_subject(&set, &snapshot->order.subjects.processes[index],
				    subjects->list[i]);
	stacks_encode(&set, &bytes);
	stacks_free(&set);
	tell(snapshot,
	     head->error == -EACCES || head->error == -EPERM ? STACKS_DENIED : STACKS_READ, head,
	     &bytes);
}

int serve_stacks(void)
{
	/* Nothing is freed: to exit is quicker. */
	static struct snapshot snapshot = {.channel.fd = STDIN_FILENO};
	struct frame frame;

	if (channel_get(&snapshot.channel, &frame) <= 0 ||
	    !stacks_order_get(&frame.body, &snapshot.order))
		return 1;
	subjects_prepare();
	subjects_update(&snapshot.subjects, &snapshot.order);
	take_all(&snapshot);
	for (size_t i = 0; i < snapshot.order.subjects.process_count; i++)
		send_family(&snapshot, i);
	return 0;
}
