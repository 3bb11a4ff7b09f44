/*
 * The link thread fires a failure when it is due, whatever the program is doing. `kill` needs no
 * more; `hang` and `silent` take hold of each thread at its next checkpoint.
 */
#include "agent/faults/failures.h"

#include <signal.h>
#include <stdlib.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/listener.h"
#include "agent/core/session/link.h"
#include "agent/faults/rules.h"

#define NEVER INT64_MAX

static const char *const event_names[FAULT_KIND_COUNT] = {[FAULT_FAIL_SILENT] = "fail silent",
							  [FAULT_FAIL_KILL] = "fail kill",
							  [FAULT_FAIL_HANG] = "fail hang"};

/* CLOCK_REALTIME, as a rule's time of issue is; 0 until then. */
static _Atomic int64_t joined_at, mpi_started_at;
static _Atomic bool expects_mpi, mpi_starts;
/* By place, the number of the rule that this process last fired. */
static _Atomic uint32_t fired[LIMIT_FAULT_RULES];

struct fate {
	bool hangs, falls_silent;
	int64_t next_ns; /* until the next failure is due */
};

void faults_expect_mpi(void)
{
	expects_mpi = true;
}

void faults_mpi_starts(void)
{
	mpi_starts = true;
}

void faults_mpi_started(void)
{
	int64_t unset = 0;

	atomic_compare_exchange_strong(&mpi_started_at, &unset, clock_ns(CLOCK_REALTIME));
	if (faults_armed())
		agent_ring_bell(); /* the link thread sets its alarm anew */
}

/*
 * When a rule's time starts to run. A rule that is older than the process waits for MPI_Init if
 * the program links MPI. A newer one does not, since the program may never call it.
 */
static int64_t counts_from(const struct match *rule)
{
	if (mpi_started_at)
		return rule->issued_ns > mpi_started_at ? rule->issued_ns : mpi_started_at;
	if (mpi_starts)
		return NEVER;
	if (rule->issued_ns > joined_at)
		return rule->issued_ns;
	return expects_mpi ? NEVER : joined_at;
}

static bool fails_this_rank(const struct fault_rule *rule, const void *unused)
{
	(void)unused;
	return rule->kind >= FAULT_FAIL_SILENT && rule->kind < FAULT_KIND_COUNT &&
	       rule->source == agent_rank();
}

static bool silences_this_rank(const struct fault_rule *rule, const void *unused)
{
	return rule->kind == FAULT_FAIL_SILENT && fails_this_rank(rule, unused);
}

bool faults_will_fall_silent(void)
{
	struct match match;

	return rules_find(0, silences_this_rank, NULL, &match);
}

static void fire_once(const struct match *rule)
{
	if (atomic_exchange(&fired[rule->place], rule->number) == rule->number)
		return;
	rules_fire(rule, API_NONE, event_names[rule->kind], -1, 0);
	if (rule->kind == FAULT_FAIL_KILL) {
		/* The event's ring may be new, and not yet with the daemon. */
		link_flush();
		kill(getpid(), SIGKILL);
	}
}

static struct fate fire_due_failures(void)
{
	struct fate fate = {.next_ns = NEVER};
	struct match rule;

	for (uint32_t place = 0; rules_find(place, fails_this_rank, NULL, &rule);
	     place = rule.place + 1) {
		const int64_t start = counts_from(&rule);

		if (start == NEVER)
			continue;

		const int64_t left = rule.duration_ns - (clock_ns(CLOCK_REALTIME) - start);

		if (left > 0) {
			fate.next_ns = left < fate.next_ns ? left : fate.next_ns;
			continue;
		}
		fire_once(&rule);
		/* Another thread may be the one to kill the process: this one must not run on. */
		fate.hangs |= rule.kind != FAULT_FAIL_SILENT;
		fate.falls_silent |= rule.kind == FAULT_FAIL_SILENT;
	}
	return fate;
}

static int64_t tick(void)
{
	rules_announce();
	if (!joined_at)
		joined_at = clock_ns(CLOCK_REALTIME);
	/* The joining thread holds the lock that an event needs. */
	if (!is_traced_process())
		return faults_armed() & FAULTS_HAS_RULES ? NS_PER_MS : NEVER;

	const struct fate fate = fire_due_failures();

	agent_set_status(STATUS_FAILED_HANG, fate.hangs);
	agent_set_status(STATUS_FAILED_SILENT,
			 fate.falls_silent || faults_armed() & FAULTS_FELL_SILENT);
	return fate.next_ns;
}

AGENT_LISTENER = {.tick = tick};

bool faults_checkpoint(void)
{
	for (;;) {
		const uint32_t news = faults_news;
		const struct fate fate = fire_due_failures();

		if (!fate.hangs)
			return fate.falls_silent;
		futex_wait(&faults_news, news, RULES_RECHECK_NS);
	}
}

void faults_fall_silent(void)
{
	faults_set_reason(FAULTS_FELL_SILENT, true);
	agent_set_status(STATUS_FAILED_SILENT, true);
}

void failures_before_launch(void)
{
	static _Atomic bool is_exiting; /* exit handlers may launch kernels too */

	if (faults_checkpoint() && !mpi_started_at && !atomic_exchange(&is_exiting, true)) {
		faults_fall_silent();
		exit(EXIT_SUCCESS);
	}
}
