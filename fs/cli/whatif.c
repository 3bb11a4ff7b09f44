/* `gputrace whatif`. */
#include <string.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/analysis/whatif.h"
#include "lib/base/memory.h"

int verb_whatif(struct invocation *invocation)
{
	static const struct option options[] = {{"in", required_argument, NULL, 'i'}, {0}};
	SCOPED_BUFFER changes = {0};
	const char *window = ".";
	struct failure why;

	while (cli_option(invocation, "", options) != -1)
		window = optarg;
	if (!invocation->argc)
		return cli_usage(invocation,
				 "give a change, such as 'kernel GLOB 2x' or 'network ideal'");
	for (int i = 0; i < invocation->argc; i++)
		buffer_printf(&changes, "%s%s", i ? "\n" : "", invocation->argv[i]);
	if (whatif_check(buffer_text(&changes), &why))
		return cli_usage(invocation, "%s", why.text);

	SCOPED char *path = must_format("%s/.whatif", window);

	return client_copy(&invocation->place,
			   WORDS("cat", invocation->session, path, buffer_text(&changes)),
			   STDOUT_FILENO, &why)
		       ? cli_fail("%s", why.text)
		       : EXIT_SUCCESS;
}
