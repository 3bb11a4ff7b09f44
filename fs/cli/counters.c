/* `gputrace counters`. The list is made by the one program that loads the GPU vendors' libraries.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/base/memory.h"
#include "lib/counters/gpu.h"

int verb_counters(struct invocation *invocation)
{
	SCOPED char *path = installed_path(DEVICES_PATH);

	cli_option(invocation, "", NULL);
	if (invocation->argc)
		return cli_usage(invocation,
				 "it takes no operand; a session's are in `gputrace cat counters`");
	execl(path, path, LIST_MODE, (char *)NULL);
	return cli_fail("cannot run %s: %s", path, strerror(errno));
}
