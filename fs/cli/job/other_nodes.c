#include "fs/cli/job/other_nodes.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "fs/cli/job/launcher_line.h"
#include "lib/base/memory.h"
#include "lib/client/remote.h"

#define OUR_OPTION " launch --" FROM_HEAD_OPTION "="
#define EXPORT_OPTION "--export="

/* Open MPI 4's, and 5's. */
static const struct helper {
	const char *variable, *program;
} helpers[] = {{"OMPI_MCA_orte_launch_agent", "orted"}, {"PRTE_MCA_prte_launch_agent", "prted"}};

/* The user's own command, without what an outer `launch` has put before it. */
static const char *helper_command(const struct helper *helper)
{
	const char *command = environment_value(helper->variable) ?: helper->program;
	const char *ours = strstr(command, OUR_OPTION);

	return ours ? strchrnul(ours + strlen(OUR_OPTION), ' ') : command;
}

void reach_other_nodes(const struct invocation *invocation, const char *setup)
{
	SCOPED char *program = installed_path("bin/gputrace");
	SCOPED char *word = remote_word(&invocation->place, setup);

	setenv(READY_HOST_VARIABLE, this_host().text, true);
	setenv(FROM_HEAD_VARIABLE, word, true);
	/* Open MPI splits the command at spaces, and then may or may not give it to a shell. */
	for (size_t i = 0; i < COUNT_OF(helpers) && !program[strspn(program, SHELL_SAFE "+@")];
	     i++) {
		SCOPED char *command =
			must_format("%s --session=%s" OUR_OPTION "%s %s", program,
				    invocation->session, word, helper_command(&helpers[i]));

		setenv(helpers[i].variable, command, true);
	}
}

static bool is_traced_by(const char *setting)
{
	static const char *const prefixes[] = {
		"GPUTRACE_",	   "LD_PRELOAD=",     "ASAN_OPTIONS=",
		"GLIBC_TUNABLES=", "XDG_STATE_HOME=", "XDG_RUNTIME_DIR="};

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (!strncmp(setting, prefixes[i], strlen(prefixes[i])))
			return true;
	return strstr(setting, "libgputrace-agent.so") != NULL;
}

/* `list` is a value of --export. Returns NULL if it passes all, or else a text that is never freed.
 */
static char *widen_export(const char *prefix, const char *list)
{
	static struct buffer widened[2]; /* the variable's, and the option's */
	struct buffer *out = &widened[*prefix != '\0'];

	if (!strncasecmp(list, "ALL", 3) && (!list[3] || list[3] == ','))
		return NULL;
	out->size = 0;
	buffer_printf(out, "%s%s", prefix, strcasecmp(list, "NONE") ? list : "GPUTRACE_SESSION");
	for (char **setting = environ; *setting; setting++)
		if (is_traced_by(*setting))
			buffer_printf(out, ",%.*s", (int)strcspn(*setting, "="), *setting);
	return buffer_text(out);
}

void pass_through_srun(struct invocation *invocation)
{
	static const char *const variables[] = {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"};
	const int end = srun_program_index(invocation->argv, invocation->argc);

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		const char *widened = widen_export("", environment_value(variables[i]) ?: "ALL");

		if (widened)
			setenv(variables[i], widened, true);
	}
	/* The last one counts. */
	for (int i = end - 1; i > 0; i--) {
		char **word = &invocation->argv[i];

		if (!strncmp(*word, EXPORT_OPTION, strlen(EXPORT_OPTION)))
			*word = widen_export(EXPORT_OPTION, *word + strlen(EXPORT_OPTION)) ?: *word;
		else if (!strcmp(word[-1], "--export"))
			*word = widen_export("", *word) ?: *word;
		else
			continue;
		return;
	}
}
