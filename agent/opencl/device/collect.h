/*
 * Finding the commands that have finished, and recording them.
 *
 * The agent asks each event for its status, which costs less than a callback and never runs on
 * the runtime's threads. It does so every few launches, whenever the program waits, and on the
 * worker thread. Commands are followed while the session is stopped too, for `waits`.
 */
#pragma once

#include "agent/opencl/device/queue.h"

enum opencl_effort {
	COLLECT_IF_FREE,  /* as the next, unless another thread is at it; fit for a callback */
	COLLECT_FINISHED, /* without a search through a long backlog */
	COLLECT_ALL,
	COLLECT_NOW, /* also those that should wait for another thread's, to stay in order */
};

/* Before a call that may add a command. The ticket is never 0. */
AGENT_INLINE uint64_t opencl_enqueue_begins(struct opencl_queue *queue)
{
	return ++queue->enqueues_begun;
}

/* After that call. It takes the command over, if there is one. */
void opencl_enqueue_ends(struct opencl_queue *queue, uint64_t ticket,
			 struct opencl_command *command);

/* Whether its commands end in the order in which they reach the collector. */
AGENT_INLINE bool opencl_keeps_order(const struct opencl_queue *queue)
{
	return queue->in_order && !queue->is_shared;
}

/* `queue` may be NULL. */
void opencl_collect(struct opencl_queue *queue, enum opencl_effort effort);
void opencl_collect_everywhere(void);

/* Collects for the last time on the agent's own behalf: the runtime may soon be gone. */
void opencl_collect_at_exit(void);

/* Counts what is still to be recorded as lost, and with `release` lets go of the events. */
void opencl_abandon_commands(bool release);

/* Takes the queue's `collector` lock. It gives up sooner than hang the program. */
bool opencl_collector_enter(struct opencl_queue *queue, bool patient);
void opencl_collector_leave(struct opencl_queue *queue);

/* Whether the agent holds a reference to the event. The caller has entered as collector. */
bool opencl_holds_event(struct opencl_queue *queue, cl_event event);
