/* gputrace-devices: reads GPUs for the daemon, from outside the job. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/devices/modes.h"
#include "fs/inspect/identity.h"
#include "lib/counters/gpu.h"

static int serve(const char *mode)
{
	struct helper_user user;
	struct failure why;

	if (!strcmp(mode, LIST_MODE))
		return serve_list();
	if ((strcmp(mode, HEALTH_MODE) != 0 && strcmp(mode, COUNT_MODE) != 0) ||
	    !receive_user(&user)) {
		fputs("gputrace-devices: only gputrace of the same version runs this\n", stderr);
		return 2;
	}
	if (!strcmp(mode, HEALTH_MODE))
		return serve_health();
	/* A site may reserve a GPU's counters for root. */
	if (become_caller(&user, &why)) {
		fprintf(stderr, "gputrace-devices: %s\n", why.text);
		return 1;
	}
	return serve_count();
}

int main(int count, char **arguments)
{
	const int status = serve(count == 2 ? arguments[1] : "");

	/* The libraries' exit handlers would wait for a device that hangs. */
	_exit(status);
}
