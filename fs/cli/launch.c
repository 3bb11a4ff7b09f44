/* The verb that becomes the program, with the agent. */
#include "fs/cli/job/job.h"
#include "fs/cli/job/other_nodes.h"
#include "fs/cli/job/program.h"
#include "fs/cli/verbs.h"

int verb_launch(struct invocation *invocation)
{
	static const struct option options[] = {{"start", no_argument, NULL, 'S'},
						{"faults", required_argument, NULL, 'f'},
						{FROM_HEAD_OPTION, required_argument, NULL, 'H'},
						{0}};
	struct job job = {0};

	for (int option; (option = cli_option(invocation, "+", options)) != -1;) {
		if (option == 'S')
			job.starts_recording = true;
		else
			*(option == 'H' ? &job.from_head : &job.faults_path) = optarg;
	}
	return program_check(invocation) ?: job_prepare(invocation, &job) ?: program_exec(invocation);
}
