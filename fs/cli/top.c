/* The screen is a program of its own, so that no other verb loads or needs ncurses. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/text/units.h"

#define SHORTEST_INTERVAL_NS (10 * NS_PER_MS)

int verb_top(struct invocation *invocation)
{
	static const struct option options[] = {{"interval", required_argument, NULL, 'd'}, {0}};
	int64_t interval_ns = NS_PER_S;
	struct failure why;

	while (cli_option(invocation, "d:", options) != -1)
		if (parse_duration(optarg, &interval_ns, &why))
			return cli_usage(invocation, "%s", why.text);
	if (invocation->argc)
		return cli_usage(invocation, "top takes no operand; name the session with -s");
	if (interval_ns < SHORTEST_INTERVAL_NS)
		return cli_usage(invocation, "the interval must be at least %s",
				 exact_duration(SHORTEST_INTERVAL_NS).text);
	if (cli_ask(invocation, "cat", "status", NULL, &why))
		return cli_fail("%s", why.text);
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return cli_fail("top needs a terminal; in a script, use: gputrace cat metrics");

	char *path = installed_path("libexec/gputrace-top");

	execl(path, path, invocation->place.root, invocation->session,
	      exact_duration(interval_ns).text, (char *)NULL);
	cli_say("cannot run %s: %s; it is built where ncurses's headers are installed", path,
		strerror(errno));
	free(path);
	return EXIT_FAILURE;
}
