/* gputrace-inspect: reads a user's programs for the daemon, with that user's rights. */
#include <stdio.h>
#include <string.h>

#include "fs/inspect/identity.h"
#include "fs/inspect/sites/serve.h"
#include "fs/inspect/stacks/modes.h"
#include "lib/base/memory.h"
#include "lib/client/sites.h"
#include "lib/stacks/orders.h"

/* Each talks to the daemon on standard input, and returns the exit status. */
static const struct mode {
	const char *name;
	int (*serve)(void);
} modes[] = {
	{SITES_MODE, serve_sites},
	{STACKS_MODE, serve_stacks},
	{SAMPLE_MODE, serve_sample},
};

int main(int count, char **arguments)
{
	const struct mode *mode = NULL;
	struct helper_user user;
	struct failure why;

	for (size_t i = 0; count == 2 && i < COUNT_OF(modes); i++)
		if (!strcmp(modes[i].name, arguments[1]))
			mode = &modes[i];
	if (!mode || !receive_user(&user)) {
		fputs("gputrace-inspect: only the daemon of the same version runs this\n", stderr);
		return 2;
	}
	if (become_caller(&user, &why)) {
		fprintf(stderr, "gputrace-inspect: %s\n", why.text);
		return 1;
	}
	return mode->serve();
}
