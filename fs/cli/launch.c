/* The verb that becomes the program, with the agent. */
#include <stdlib.h>

#include "fs/cli/job/job.h"
#include "fs/cli/job/other_nodes.h"
#include "fs/cli/job/program.h"
#include "fs/cli/verbs.h"

/* For agent/hook/preload/arrival.c, which reads the root. */
static int ready_this_host(struct invocation *invocation)
{
	struct job job = {.from_head = environment_value(FROM_HEAD_VARIABLE) ?: ""};

	invocation->argc = 0;
	/* It is the head's. The word has it too, if the user chose it. */
	unsetenv("GPUTRACE_ROOT");
	if (job_prepare(invocation, &job) || !job.is_traced)
		return EXIT_FAILURE;
	return fputs(invocation->place.root, stdout) < 0;
}

int verb_launch(struct invocation *invocation)
{
	static const struct option options[] = {{"start", no_argument, NULL, 'S'},
						{"faults", required_argument, NULL, 'f'},
						{FROM_HEAD_OPTION, required_argument, NULL, 'H'},
						{ARRIVAL_OPTION, no_argument, NULL, 'A'},
						{0}};
	struct job job = {0};

	for (int option; (option = cli_option(invocation, "+", options)) != -1;) {
		if (option == 'A')
			return ready_this_host(invocation);
		if (option == 'S')
			job.starts_recording = true;
		else
			*(option == 'H' ? &job.from_head : &job.faults_path) = optarg;
	}
	return program_check(invocation) ?: job_prepare(invocation, &job) ?: program_exec(invocation);
}
