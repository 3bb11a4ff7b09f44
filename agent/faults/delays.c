#include "agent/faults/delays.h"
#include "agent/core/runtime.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "agent/faults/failures.h"
#include "agent/faults/rules.h"
#include "agent/hook/objects.h"

typedef char *demangle_function(const char *name, char *buffer, size_t *size, int *status);

/* Users know a C++ kernel by the name that `kernels` shows, which the runtime does not have. */
struct kernel_names {
	const char *given;
	char *demangled; /* or NULL */
};

static struct delay fire_first(rule_test *test, const void *subject, enum api api, const char *name,
			       int32_t peer, int64_t now)
{
	struct match match;

	for (uint32_t place = 0; rules_find(place, test, subject, &match); place = match.place + 1)
		if (rules_fire(&match, api, name, peer, match.duration_ns))
			return (struct delay){now + match.duration_ns, match.place, match.number};
	return (struct delay){0};
}

int64_t faults_delay_left(struct delay delay)
{
	if (!delay.number || !rules_have(delay.place, delay.number))
		return 0;

	const int64_t left = delay.due - monotonic_ns();

	return left > 0 ? left : 0;
}

static bool names_rank(int32_t named, int32_t rank)
{
	return named == FAULT_ANY_RANK || named == rank;
}

static bool delays_message(const struct fault_rule *rule, const void *peer)
{
	return rule->kind == FAULT_DELAY_MESSAGE && names_rank(rule->source, agent_rank()) &&
	       names_rank(rule->destination, *(const int32_t *)peer);
}

struct delay faults_delay_message(int32_t peer, int64_t now)
{
	return fire_first(delays_message, &peer, API_MPI, "delay", peer, now);
}

/* It borrows the demangler of the program, which has one if it has C++ kernels. */
static char *demangle(const char *name)
{
	int status;

	if (strncmp(name, "_Z", 2) != 0)
		return NULL;

	/* Each time, as its library may have been unloaded. */
	demangle_function *const demangler = any_export("__cxa_demangle");

	return demangler ? demangler(name, NULL, NULL, &status) : NULL;
}

/* A pattern has no spaces, so it may leave out the return type and the parameters. */
static bool matches_demangled(const char *glob, char *name)
{
	static const char return_type[] = "void ";

	if (!fnmatch(glob, name, 0))
		return true;
	if (!strncmp(name, return_type, strlen(return_type)))
		name += strlen(return_type);

	char *parameters = strchr(name, '(');

	if (!parameters)
		return false;
	*parameters = '\0';
	const bool matches = !fnmatch(glob, name, 0);

	*parameters = '(';
	return matches;
}

static bool delays_rank(const struct fault_rule *rule, const void *unused)
{
	(void)unused;
	return rule->kind == FAULT_DELAY_KERNEL && rank_set_has(&rule->ranks, agent_rank());
}

static bool delays_kernel(const struct fault_rule *rule, const void *subject)
{
	const struct kernel_names *names = subject;
	char glob[FAULT_GLOB_BYTES] = "";

	if (!delays_rank(rule, NULL))
		return false;
	memcpy(glob, rule->glob, sizeof(glob) - 1);
	return !fnmatch(glob, names->given, 0) ||
	       (names->demangled && matches_demangled(glob, names->demangled));
}

static void delay_launch(const char *name)
{
	const struct kernel_names names = {name, demangle(name)};
	const struct delay delay =
		fire_first(delays_kernel, &names, API_NONE, "delay kernel", -1, monotonic_ns());

	free(names.demangled);
	for (;;) {
		const uint32_t news = faults_news;
		const int64_t left = faults_delay_left(delay);

		if (!left)
			return;
		futex_wait(&faults_news, news, left < RULES_RECHECK_NS ? left : RULES_RECHECK_NS);
	}
}

void faults_before_launch(const char *kernel)
{
	const int saved = errno;
	struct match match;

	failures_before_launch();
	if (rules_find(0, delays_rank, NULL, &match))
		delay_launch(kernel ? kernel : "");
	errno = saved;
}
