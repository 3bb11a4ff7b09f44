/* What a runtime's hooks need in order to obey the session's `delay` and `fail` rules. */
#pragma once

#include "agent/core/agent.h"

/* The reasons for a hook to leave its fast path. The last two outlast the rules. */
enum faults_reason {
	FAULTS_HAS_RULES = 1,
	FAULTS_HOLDS_MESSAGES = 2,
	FAULTS_FELL_SILENT = 4,
};

extern AGENT_LOCAL _Atomic uint32_t faults_reasons;
/* A futex that changes when the rules do. Whoever has other news for its sleepers may bump it. */
extern AGENT_LOCAL _Atomic uint32_t faults_news;

/* Acquire: once no message is held, the library has been given them all. */
AGENT_INLINE uint32_t faults_armed(void)
{
	return atomic_load_explicit(&faults_reasons, memory_order_acquire);
}

void faults_set_reason(enum faults_reason reason, bool value);

/* One firing of a `delay` rule. A zeroed one is no delay. */
struct delay {
	int64_t due;		/* monotonic_ns() */
	uint32_t place, number; /* of the rule */
};

/* Fires the first unspent rule for a message sent at `now` to the world rank `peer`, if any. */
struct delay faults_delay_message(int32_t peer, int64_t now);

/* The ns that are left of it: 0 once it is due, or its rule is gone. */
int64_t faults_delay_left(struct delay delay);

/* Failures of a rank that is going to use MPI count from MPI_Init. */
void faults_expect_mpi(void);
void faults_mpi_starts(void);
void faults_mpi_started(void);

/* Whether a rule, due or not, will make this rank fall silent. */
bool faults_will_fall_silent(void);

/*
 * Carries out the failures that are due: it may kill the process, or block until `heal`.
 * True if the rank is to fall silent.
 */
bool faults_checkpoint(void);

/* The rank has stopped taking part, and no `heal` brings it back. */
void faults_fall_silent(void);
