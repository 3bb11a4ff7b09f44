#include "fs/cli/job/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define AGENT_FILE "libgputrace-agent.so"
#define PRELOAD_FILE "libgputrace-preload.so"

/* Each takes one library, so a user's own tool there keeps ours out. */
static const struct {
	const char *variable, *loses;
} single_slots[] = {
	{"CUDA_INJECTION64_PATH", "CUDA"},
	{"NVTX_INJECTION64_PATH", "NVTX"},
	{"NCCL_PROFILER_PLUGIN", "NCCL"},
};

static int check_file(const char *name, struct failure *why)
{
	SCOPED char *file = installed_path(name);
	int error = 0;

	if (access(file, R_OK))
		error = FAIL(why, errno,
			     "cannot read the agent %s: %s; build or install gputrace again", file,
			     strerror(errno));
	else if (strchr(file, ':'))
		error = FAIL(why, EINVAL,
			     "the dynamic loader cannot take a path with a colon: move %s", file);
	return error;
}

int environment_check(struct failure *why)
{
	return check_file("lib/" AGENT_FILE, why) ?: check_file("lib/" PRELOAD_FILE, why);
}

static void add_to_list(const char *variable, const char *item)
{
	const char *old = environment_value(variable);
	SCOPED char *list = old ? must_format("%s:%s", old, item) : must_strdup(item);

	if (!old || !strstr(old, item))
		setenv(variable, list, true);
}

/* The loader splits LD_PRELOAD at spaces, but not its search path. */
static void preload(void)
{
	SCOPED char *folder = installed_path("lib"), *file = installed_path("lib/" PRELOAD_FILE);
	const bool has_space = strchr(file, ' ') != NULL;

	if (has_space)
		add_to_list("LD_LIBRARY_PATH", folder);
	add_to_list("LD_PRELOAD", has_space ? PRELOAD_FILE : file);
	/* Or a program built with AddressSanitizer would refuse to start. */
	add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0");
	/*
	 * The agent comes by dlopen, and so takes static TLS from the reserve that the job's own
	 * late libraries need. Room for two more namespaces than glibc's 4 makes up for that.
	 */
	if (!strstr(environment_value("GLIBC_TUNABLES") ?: "", "glibc.rtld.nns="))
		add_to_list("GLIBC_TUNABLES", "glibc.rtld.nns=6");
}

static bool is_taken(const char *variable)
{
	return !strstr(environment_value(variable) ?: AGENT_FILE, AGENT_FILE);
}

void environment_warn(const struct invocation *invocation)
{
	for (size_t i = 0; i < COUNT_OF(single_slots); i++) {
		const char *variable = single_slots[i].variable;
		struct failure note, why;

		if (!is_taken(variable))
			continue;
		failure_set(&note, "%s is set to %s and is left alone, so %s is not traced",
			    variable, getenv(variable), single_slots[i].loses);
		cli_say("%s", note.text);
		cli_ask(invocation, "log", note.text, NULL, &why);
	}
}

void environment_set(const struct invocation *invocation)
{
	SCOPED char *agent = installed_path("lib/" AGENT_FILE);

	setenv("GPUTRACE_SESSION", invocation->session, true);
	setenv("GPUTRACE_ROOT", invocation->place.root, true);
	preload();
	add_to_list("OPENCL_LAYERS", agent);
	for (size_t i = 0; i < COUNT_OF(single_slots); i++)
		if (!is_taken(single_slots[i].variable))
			setenv(single_slots[i].variable, agent, true);
}
