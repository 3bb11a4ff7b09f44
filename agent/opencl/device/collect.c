#include "agent/opencl/device/collect.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/opencl/device/timeline.h"

#define COLLECT_EVERY 32
/* Longer lists are not searched at each wait of the program's, nor kept once they are empty. */
#define SHORT_LIST 256
#define PATIENCE_NS (5 * NS_PER_S)
/* Long enough for a thread that has lost its CPU. A blocking call may never return. */
#define HOLD_NS NS_PER_S

/*
 * This thread holds a queue's lock. It can come back here all the same: releasing an event may
 * run the program's destructor callbacks, and a signal handler may call exit.
 */
static _Thread_local volatile bool busy;
static _Atomic bool exiting;

static size_t length(const struct opencl_commands *list)
{
	return list->end - list->first;
}

static bool reserve(struct opencl_commands *list, size_t more)
{
	const size_t count = length(list);

	if (caa_likely(list->end + more <= list->capacity))
		return true;
	if (list->first)
		memmove(list->items, list->items + list->first, count * sizeof(*list->items));
	list->first = 0;
	list->end = count;
	if (2 * (count + more) <= list->capacity)
		return true;

	const size_t capacity = 2 * (count + more);
	struct opencl_command *items = realloc(list->items, capacity * sizeof(*items));

	if (!items)
		return false;
	list->items = items;
	list->capacity = capacity;
	return true;
}

static void rewind_if_empty(struct opencl_commands *list)
{
	if (length(list))
		return;
	list->first = list->end = 0;
	if (list->capacity > SHORT_LIST) {
		free(list->items);
		*list = (struct opencl_commands){0};
	}
}

static void count_lost(size_t count)
{
	agent_count_lost(count);
	agent_cancel_events((int64_t)count);
}

static void let_go(struct opencl_command *command, bool release)
{
	opencl_command_drop(command);
	if (release)
		opencl_real()->clReleaseEvent(command->event);
}

void opencl_enqueue_ends(struct opencl_queue *queue, uint64_t ticket,
			 struct opencl_command *command)
{
	struct opencl_commands *incoming = &queue->incoming;
	const bool was_busy = busy;

	busy = true;
	pthread_mutex_lock(&queue->lock);
	const bool fits = command && reserve(incoming, 1);

	if (fits)
		incoming->items[incoming->end++] = *command;
	if (caa_unlikely(++queue->enqueues_ended != queue->enqueues_begun && !queue->is_shared))
		queue->is_shared = true;
	queue->hold.calls -= ticket <= queue->hold.last_ticket;

	const bool due = command && length(incoming) % COLLECT_EVERY == 0;
	pthread_mutex_unlock(&queue->lock);
	busy = was_busy;

	if (caa_unlikely(command && !fits)) {
		count_lost(opencl_command_events(command));
		let_go(command, true);
	}
	if (due)
		opencl_collect(queue, COLLECT_IF_FREE);
}

bool opencl_collector_enter(struct opencl_queue *queue, bool patient)
{
	if (busy)
		return false;
	if (pthread_mutex_trylock(&queue->collector)) {
		if (!patient)
			return false;

		const struct timespec deadline =
			timespec_of(clock_ns(CLOCK_REALTIME) + PATIENCE_NS);

		if (pthread_mutex_timedlock(&queue->collector, &deadline))
			return false;
	}
	busy = true;
	return true;
}

void opencl_collector_leave(struct opencl_queue *queue)
{
	pthread_mutex_unlock(&queue->collector);
	busy = false;
}

static void admit_incoming(struct opencl_queue *queue)
{
	struct opencl_commands *from = &queue->incoming, *to = &queue->pending;

	pthread_mutex_lock(&queue->lock);
	if (length(from) && !length(to)) {
		const struct opencl_commands empty = *to;

		*to = *from;
		*from = empty;
	} else if (length(from) && reserve(to, length(from))) {
		memcpy(to->items + to->end, from->items, length(from) * sizeof(*from->items));
		to->end += length(from);
		from->end = 0;
	}
	pthread_mutex_unlock(&queue->lock);
}

static size_t count_finished_prefix(struct opencl_commands *list)
{
	size_t i = list->first;

	while (i < list->end && opencl_command_update(&list->items[i]))
		i++;
	return i - list->first;
}

/*
 * Commands up to the end that this returns may be recorded: no enqueue that is still in flight
 * can bring an earlier one. `seen` is the latest end that has been seen. -1 is none.
 */
static int64_t safe_horizon(struct opencl_queue *queue, int64_t seen, enum opencl_effort effort)
{
	struct opencl_hold *hold = &queue->hold;
	int64_t safe = -1;

	pthread_mutex_lock(&queue->lock);
	const uint64_t begun = queue->enqueues_begun, calls = begun - queue->enqueues_ended;

	if (!calls || effort == COLLECT_NOW) {
		*hold = (struct opencl_hold){0};
		safe = seen;
	} else if (!hold->calls || monotonic_ns() > hold->deadline) {
		safe = hold->horizon;
		*hold = (struct opencl_hold){begun, calls, seen, monotonic_ns() + HOLD_NS};
	}
	pthread_mutex_unlock(&queue->lock);
	return safe;
}

/* Moves the finished commands to the front, keeping the others in order; returns how many. */
static size_t gather_finished(struct opencl_queue *queue, enum opencl_effort effort)
{
	struct opencl_commands *list = &queue->pending;
	int64_t horizon = -1;

	for (size_t i = list->first; i < list->end; i++)
		if (opencl_command_update(&list->items[i]) && list->items[i].end > horizon)
			horizon = list->items[i].end;
	if (horizon >= 0)
		horizon = safe_horizon(queue, horizon, effort);
	if (horizon < 0)
		return 0;

	/* One may have ended after its turn, yet before others that were found: look again. */
	admit_incoming(queue);

	size_t kept = list->end;

	for (size_t i = list->end; i-- > list->first;) {
		struct opencl_command *command = &list->items[i];

		if (opencl_command_update(command) && command->end <= horizon)
			continue;

		const struct opencl_command unfinished = *command;

		*command = list->items[--kept];
		list->items[kept] = unfinished;
	}
	return kept - list->first;
}

static void note_oldest_kernel(struct opencl_queue *queue)
{
	const struct opencl_commands *list = &queue->pending;
	const struct opencl_command *oldest = NULL;

	for (size_t i = list->first; i < list->end && !(oldest && queue->in_order); i++) {
		const struct opencl_command *command = &list->items[i];

		if (command->work.type == EVENT_KERNEL && command->status > CL_COMPLETE &&
		    (!oldest || command->status < oldest->status))
			oldest = command;
	}
	atomic_store_explicit(&queue->oldest.name, oldest ? oldest->work.name : NAME_NONE,
			      memory_order_relaxed);
	if (!oldest)
		return;
	atomic_store_explicit(&queue->oldest.started, oldest->status < CL_QUEUED,
			      memory_order_relaxed);
	atomic_store_explicit(&queue->oldest.age, oldest->age, memory_order_relaxed);
}

static void collect_entered(struct opencl_queue *queue, enum opencl_effort effort, bool release)
{
	struct opencl_commands *list = &queue->pending;

	if (effort < COLLECT_ALL && length(list) > SHORT_LIST && !opencl_keeps_order(queue))
		return;
	admit_incoming(queue);
	if (!length(list))
		return;

	/* Asked after admit_incoming, since overlapping enqueues set is_shared as they hand over.
	 */
	size_t finished = opencl_keeps_order(queue) ? count_finished_prefix(list)
						    : gather_finished(queue, effort);

	if (finished)
		opencl_record(queue, list->items + list->first, finished);
	while (finished--)
		let_go(&list->items[list->first++], release);
	rewind_if_empty(list);
	note_oldest_kernel(queue);
}

void opencl_collect(struct opencl_queue *queue, enum opencl_effort effort)
{
	if (!queue || !opencl_collector_enter(queue, effort != COLLECT_IF_FREE))
		return;
	collect_entered(queue, effort, true);
	opencl_collector_leave(queue);
}

void opencl_collect_everywhere(void)
{
	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next)
		opencl_collect(queue, COLLECT_ALL);
}

/* The last release of an event can tear a context down, which is not safe among exit handlers. */
void opencl_collect_at_exit(void)
{
	exiting = true;
	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next) {
		if (!opencl_collector_enter(queue, true))
			continue;
		collect_entered(queue, COLLECT_NOW, false);
		opencl_collector_leave(queue);
	}
}

void opencl_abandon_commands(bool release)
{
	size_t lost = 0;

	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next) {
		struct opencl_commands *list = &queue->pending;

		if (!opencl_collector_enter(queue, true))
			continue;
		admit_incoming(queue);
		for (; length(list); list->first++) {
			lost += opencl_command_events(&list->items[list->first]);
			let_go(&list->items[list->first], release && !exiting);
		}
		rewind_if_empty(list);
		note_oldest_kernel(queue);
		opencl_collector_leave(queue);
	}
	if (!lost)
		return;
	count_lost(lost);
	agent_log("OpenCL: %zu kernels and copies had not finished when tracing ended; they count "
		  "as lost",
		  lost);
}

bool opencl_holds_event(struct opencl_queue *queue, cl_event event)
{
	const struct opencl_commands *list = &queue->pending;

	admit_incoming(queue);
	for (size_t i = list->first; i < list->end; i++)
		if (list->items[i].event == event)
			return true;
	return false;
}
