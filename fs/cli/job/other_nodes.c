#include "fs/cli/job/other_nodes.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/client/remote.h"

#define AGENT_VARIABLE "OMPI_MCA_orte_launch_agent"
#define OUR_OPTION " launch --" FROM_HEAD_OPTION "="

/* The user's own command, without what an outer `launch` has put before it. */
static const char *helper_command(void)
{
	const char *command = environment_value(AGENT_VARIABLE) ?: "orted";
	const char *ours = strstr(command, OUR_OPTION);

	return ours ? strchrnul(ours + strlen(OUR_OPTION), ' ') : command;
}

void reach_other_nodes(const struct invocation *invocation, const char *setup)
{
	SCOPED char *program = installed_path("bin/gputrace");
	SCOPED char *word = remote_word(&invocation->place, setup);
	SCOPED char *command = must_format("%s --session=%s" OUR_OPTION "%s %s", program,
					   invocation->session, word, helper_command());

	/* Open MPI splits the command at spaces, and then may or may not give it to a shell. */
	if (!program[strspn(program, SHELL_SAFE "+@")])
		setenv(AGENT_VARIABLE, command, true);
}
