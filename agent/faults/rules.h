/* Reading the session's rule page, and firing its rules. */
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

/* The longest sleep between two looks at the rules, in case their news never comes. */
#define RULES_RECHECK_NS (100 * NS_PER_MS)

/* A copy of what firing needs from a rule, which the daemon may overwrite. */
struct match {
	uint32_t place, number;
	enum fault_kind kind;
	int64_t count, duration_ns, issued_ns;
};

/* It reads a rule that the daemon may be writing; its answer is then dropped. */
typedef bool rule_test(const struct fault_rule *rule, const void *subject);

/* Finds the first rule from place `first` on that passes the test. */
bool rules_find(uint32_t first, rule_test *test, const void *subject, struct match *match);

/* Counts a firing and records its event. False if the rule is spent. `peer` may be -1. */
bool rules_fire(const struct match *match, enum api api, const char *name, int32_t peer,
		int64_t delay_ns);

bool rules_have(uint32_t place, uint32_t number);

/* For the link thread: passes a change of the rules on to the program's threads. */
void rules_announce(void);
