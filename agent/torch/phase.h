/* The parts of a training step, as ranges. */
#pragma once

#include "agent/core/agent.h"

enum phase {
	PHASE_NONE,
	PHASE_FORWARD,
	PHASE_BACKWARD,
	PHASE_OPTIMIZER,
	PHASE_DATA,
	PHASE_CHECKPOINT,
	PHASE_COMPILE,
	PHASE_GC,
	PHASE_COUNT
};

/* A phase within itself counts once. An end without a beginning, and no thread, are harmless. */
void phase_begin(struct agent_thread *thread, enum phase phase);
void phase_end(struct agent_thread *thread, enum phase phase);

/* Ends it however often it has begun: an exception may have skipped the ends. */
void phase_abandon(struct agent_thread *thread, enum phase phase);

/*
 * PyTorch does not mark a plain module's forward pass. It is taken to begin with the first
 * operation that will be differentiated, and to end with the backward pass or, in a pipeline, with
 * a message.
 */
void phase_note_differentiable(void);
void phase_end_plain_forward(struct agent_thread *thread);

/* Its name, with the site of the call in progress. */
uint32_t phase_sited(enum phase phase);

/* Whether any thread is in a backward pass. */
bool backward_is_running(void);

/* As agent_sited. The threads that run a device's backward pass have the site that began it. */
uint32_t torch_sited(const char *name);
