#include "fs/cli/job/other_nodes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/job/job.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"
#include "lib/client/relay.h"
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

void reach_other_nodes(const struct invocation *invocation)
{
	char *program = installed_path("bin/gputrace");
	struct buffer setup = {0};
	struct failure why;

	/* Open MPI splits the command at spaces, and then may or may not give it to a shell. */
	if (!is_launched_as_rank() && !program[strspn(program, SHELL_SAFE "+@")] &&
	    !client_fetch(&invocation->place, WORDS("setup", invocation->session), &setup, &why)) {
		char *word = remote_word(&invocation->place, buffer_text(&setup));
		char *command = must_format("%s --session=%s" OUR_OPTION "%s %s", program,
					    invocation->session, word, helper_command());

		setenv(AGENT_VARIABLE, command, true);
		free(command);
		free(word);
	}
	buffer_free(&setup);
	free(program);
}

static int prepare(struct invocation *invocation, const char *word, struct failure *why)
{
	const char obedience[] = {'0' + OBEY_SETUP, '\0'};
	struct buffer setup = {0};
	int error = remote_arrive(word, &invocation->place, &setup, why);

	if (!error)
		error = client_fetch(&invocation->place, WORDS("ensure", invocation->session), NULL,
				     why);
	if (!error)
		error = client_fetch(&invocation->place,
				     WORDS("node-commands", invocation->session, "0", obedience,
					   buffer_text(&setup)),
				     NULL, why);
	buffer_free(&setup);
	return error;
}

int launch_from_head(struct invocation *invocation, const char *word)
{
	char host[HOST_NAME_MAX + 1] = {0};
	struct failure why;

	if (!invocation->argc)
		return cli_usage(invocation, "the program to run is missing");
	gethostname(host, sizeof(host) - 1);
	if (prepare(invocation, word, &why))
		cli_say("the ranks on %s run untraced: %s", host, why.text);
	else if (!environment_check())
		environment_set(invocation, false);
	execvp(invocation->argv[0], invocation->argv);
	cli_say("cannot run %s on %s: %s", invocation->argv[0], host, strerror(errno));
	return EXIT_NOT_FOUND;
}
