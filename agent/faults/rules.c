#include "agent/faults/rules.h"

#include <sched.h>

#include "agent/core/base/names.h"

/* A daemon that was killed in mid-write must not hold the job for ever. */
#define READ_ATTEMPTS 1000

_Atomic uint32_t faults_reasons, faults_news;

void faults_set_reason(enum faults_reason reason, bool value)
{
	if (value)
		faults_reasons |= reason;
	else
		faults_reasons &= ~(uint32_t)reason;
}

static uint32_t rule_count(void)
{
	const uint32_t count = agent_rules ? agent_rules->count : 0;

	return count < LIMIT_FAULT_RULES ? count : LIMIT_FAULT_RULES;
}

static bool search(uint32_t first, rule_test *test, const void *subject, struct match *match)
{
	for (uint32_t place = first, count = rule_count(); place < count; place++) {
		const struct fault_rule *rule = &agent_rules->rules[place].rule;

		if (test(rule, subject)) {
			*match = (struct match){.place = place,
						.number = rule->number,
						.kind = (enum fault_kind)rule->kind,
						.count = rule->count,
						.duration_ns = rule->duration_ns,
						.issued_ns = rule->issued_ns};
			return true;
		}
	}
	return false;
}

bool rules_find(uint32_t first, rule_test *test, const void *subject, struct match *match)
{
	for (int attempt = 0; agent_rules && attempt < READ_ATTEMPTS; attempt++) {
		const uint32_t sequence = agent_rules->sequence;
		const bool found = search(first, test, subject, match);

		atomic_thread_fence(memory_order_acquire); /* the reads come before the check */
		if (sequence % 2 == 0 && sequence == agent_rules->sequence)
			return found;
		sched_yield();
	}
	return false;
}

bool rules_have(uint32_t place, uint32_t number)
{
	return place < rule_count() && agent_rules->rules[place].rule.number == number;
}

static bool count_firing(const struct match *match)
{
	_Atomic int64_t *counter = &agent_rules->rules[match->place].fired;
	int64_t fired = *counter;

	do {
		if (match->count != FAULT_EVERY_MESSAGE && fired >= match->count)
			return false;
	} while (!atomic_compare_exchange_weak(counter, &fired, fired + 1));
	return true;
}

bool rules_fire(const struct match *match, enum api api, const char *name, int32_t peer,
		int64_t delay_ns)
{
	if (!count_firing(match))
		return false;

	/* A delay of 0 only shields its messages or kernels from later rules. */
	const bool has_effect = delay_ns || match->kind >= FAULT_FAIL_SILENT;
	struct agent_thread *thread = has_effect && agent_sources() ? agent_thread() : NULL;

	if (thread)
		agent_emit(thread, EVENT_FAULT, api, 0, agent_name_cached(name), agent_ticks(), 0,
			   (const int64_t[FAULT_FIELDS]){[FAULT_RULE] = match->number,
							 [FAULT_PEER] = peer,
							 [FAULT_DELAY] = delay_ns});
	return true;
}

void rules_announce(void)
{
	static uint32_t announced;
	const uint32_t sequence = agent_rules ? agent_rules->sequence : 0;

	faults_set_reason(FAULTS_HAS_RULES, rule_count() > 0);
	if (sequence != announced)
		futex_bump(&faults_news);
	announced = sequence;
}
