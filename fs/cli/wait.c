/* `gputrace wait`: blocks until the session has an alert of a kind. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/alerts/alert.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"

/* A `launch` that a script has just put in the background may not have made the session yet. */
#define STARTING_PATIENCE_NS (2 * NS_PER_S)
#define RESTART_PATIENCE_NS (60 * NS_PER_S)
#define RETRY_NS (100 * NS_PER_MS)

static int refuse_kind(const struct invocation *invocation, const char *word)
{
	SCOPED_BUFFER names = {0};

	for (enum alert_kind kind = 0; kind < ALERT_KIND_COUNT; kind++)
		buffer_printf(&names, "%s%s", kind ? ", " : "", alert_kind_names[kind]);
	return cli_usage(invocation, "'%.40s' is not a kind of alert; they are %s", word,
			 buffer_text(&names));
}

/* Returns the exit status. */
static int add_kinds(const struct invocation *invocation, char *list, unsigned *kinds)
{
	char *rest;

	for (const char *word = strtok_r(list, ", ", &rest); word;
	     word = strtok_r(NULL, ", ", &rest)) {
		enum alert_kind kind = 0;

		while (kind < ALERT_KIND_COUNT && strcasecmp(word, alert_kind_names[kind]) != 0)
			kind++;
		if (kind == ALERT_KIND_COUNT)
			return refuse_kind(invocation, word);
		*kinds |= 1U << kind;
	}
	return EXIT_SUCCESS;
}

/* A job outlives its daemon, and so must its watchdog. */
static int ask_patiently(const struct invocation *invocation, const char *const *words,
			 struct buffer *row, struct failure *why)
{
	const struct timespec pause = timespec_of(RETRY_NS);
	int64_t deadline_ns = monotonic_ns() + STARTING_PATIENCE_NS;

	for (;; nanosleep(&pause, NULL)) {
		const int fd = client_begin(&invocation->place, words, why);
		const int error = fd < 0 ? fd : client_collect(fd, row, why);

		if (fd >= 0 && error == -ECONNRESET)
			deadline_ns = monotonic_ns() + RESTART_PATIENCE_NS;
		else if ((fd >= 0 && error != -ENOENT) || monotonic_ns() > deadline_ns)
			return error;
		row->size = 0;
	}
}

int verb_wait(struct invocation *invocation)
{
	static const struct option options[] = {{"for", required_argument, NULL, 'f'}, {0}};
	SCOPED_BUFFER row = {0};
	struct failure why;
	int64_t least_ns = 0;
	unsigned kinds = 0;

	while (cli_option(invocation, "", options) != -1)
		if (parse_duration(optarg, &least_ns, &why))
			return cli_usage(invocation, "%s", why.text);
	for (int i = 0; i < invocation->argc; i++)
		if (add_kinds(invocation, invocation->argv[i], &kinds))
			return EXIT_USAGE;
	if (!kinds)
		return cli_usage(invocation, "give a kind of alert, such as hang or died");

	SCOPED char *kinds_word = must_format("%u", kinds),
		    *least_word = must_format("%" PRId64, least_ns);

	if (ask_patiently(invocation, WORDS("wait", invocation->session, kinds_word, least_word),
			  &row, &why))
		return cli_fail("%s", why.text);
	return fputs(buffer_text(&row), stdout) < 0 || fflush(stdout)
		       ? cli_fail("cannot print the alert: %s", strerror(errno))
		       : EXIT_SUCCESS;
}
