/* The variables that bring the agent into a program. The user's own settings stay. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/job/job.h"
#include "fs/cli/job/other_nodes.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define AGENT_FILE "libgputrace-agent.so"

/* Each takes one library, so a user's own tool there keeps ours out. */
static const struct {
	const char *variable, *loses;
} single_slots[] = {
	{"CUDA_INJECTION64_PATH", "CUDA"},
	{"NVTX_INJECTION64_PATH", "NVTX"},
	{"NCCL_PROFILER_PLUGIN", "NCCL"},
};

int environment_check(void)
{
	char *agent = installed_path("lib/" AGENT_FILE);
	int status = EXIT_SUCCESS;

	if (access(agent, R_OK))
		status = cli_fail("cannot read the agent %s: %s; build or install gputrace again",
				  agent, strerror(errno));
	else if (strchr(agent, ':'))
		status = cli_fail("the dynamic loader cannot take a path with a colon: move %s",
				  agent);
	free(agent);
	return status;
}

static void add_to_list(const char *variable, const char *item)
{
	const char *old = environment_value(variable);
	char *list = old ? must_format("%s:%s", old, item) : must_strdup(item);

	if (!old || !strstr(old, item))
		setenv(variable, list, true);
	free(list);
}

/* The loader splits LD_PRELOAD at spaces, but not its search path. */
static void preload(const char *agent)
{
	const bool has_space = strchr(agent, ' ') != NULL;
	char *folder = installed_path("lib");

	if (has_space)
		add_to_list("LD_LIBRARY_PATH", folder);
	add_to_list("LD_PRELOAD", has_space ? AGENT_FILE : agent);
	/* Or a program built with AddressSanitizer would refuse to start. */
	add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0");
	free(folder);
}

static void note_taken_slot(const struct invocation *invocation, const char *variable,
			    const char *loses)
{
	char *text = must_format("%s is set to %s and is left alone, so %s is not traced", variable,
				 getenv(variable), loses);
	struct failure why;

	cli_say("%s", text);
	client_fetch(&invocation->place, WORDS("log", invocation->session, text), NULL, &why);
	free(text);
}

void environment_set(const struct invocation *invocation, bool has_faults)
{
	char *agent = installed_path("lib/" AGENT_FILE);

	if (has_faults)
		setenv("GPUTRACE_FAULTS", "1", true);
	/* Before GPUTRACE_ROOT is set, as this node's default need not be another's. */
	reach_other_nodes(invocation);
	setenv("GPUTRACE_SESSION", invocation->session, true);
	setenv("GPUTRACE_ROOT", invocation->place.root, true);
	preload(agent);
	add_to_list("OPENCL_LAYERS", agent);
	for (size_t i = 0; i < COUNT_OF(single_slots); i++) {
		const char *variable = single_slots[i].variable, *old = environment_value(variable);

		if (!old || strstr(old, AGENT_FILE))
			setenv(variable, agent, true);
		else
			note_taken_slot(invocation, variable, single_slots[i].loses);
	}
	free(agent);
}
