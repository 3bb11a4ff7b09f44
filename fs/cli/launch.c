/* The verb that becomes the program, with the agent. */
#include "fs/cli/job/job.h"
#include "fs/cli/job/other_nodes.h"

int verb_launch(struct invocation *invocation)
{
	static const struct option options[] = {{"start", no_argument, NULL, 'S'},
						{"faults", required_argument, NULL, 'f'},
						{FROM_HEAD_OPTION, required_argument, NULL, 'H'},
						{0}};
	const char *from_head = NULL;
	struct job job = {0};
	int status;

	for (int option; (option = cli_option(invocation, "+", options)) != -1;) {
		if (option == 'S')
			job.starts_recording = true;
		else if (option == 'H')
			from_head = optarg;
		else
			job.faults_path = optarg;
	}
	if (from_head)
		return launch_from_head(invocation, from_head);
	status = job_check(invocation, &job);
	if (!status)
		status = job_prepare_session(invocation, &job);
	return status ? status : job_exec(invocation, &job);
}
