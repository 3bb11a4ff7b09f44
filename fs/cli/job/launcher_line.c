#include "fs/cli/job/launcher_line.h"

#include <string.h>

#include "fs/cli/job/program.h"
#include "fs/inspect/procfs.h"
#include "lib/base/memory.h"

/* The options of srun that take no word of their own. A value, if any, is joined to them. */
#define SRUN_FLAG_LETTERS "EHIKOQVXZhklsuv"
#define SRUN_FLAGS                                                                             \
	" bcast compress contiguous disable-status exact exclusive external-launcher hold "    \
	"immediate interactive kill-on-bad-exit label nice no-allocate no-kill oom-kill-step " \
	"overcommit overlap oversubscribe preserve-env propagate pty quiet quit-on-interrupt " \
	"reboot resv-ports send-libs spread-job stepmgr test-only unbuffered use-min-nodes "   \
	"verbose whole x11 "

#define HOST_LISTS "H|host|hosts"
#define HOST_FILES "f|hostfile|default-hostfile|machine|machinefile"

static bool starts_with(char *const *words, int count, const char *names)
{
	return count && name_matches(basename(words[0]), names);
}

bool starts_with_srun(char *const *words, int count)
{
	return starts_with(words, count, "srun");
}

bool starts_with_mpirun(char *const *words, int count)
{
	return starts_with(words, count, "mpirun*|mpiexec*|orterun|prterun");
}

static bool takes_next_word(const char *option)
{
	SCOPED char *name = must_format(" %s ", option + strspn(option, "-"));

	if (option[1] == '-')
		return !strchr(option, '=') && !strstr(SRUN_FLAGS, name);
	return strlen(option + 1 + strspn(option + 1, SRUN_FLAG_LETTERS)) == 1 &&
	       !strpbrk(option, "IKk");
}

int srun_program_index(char *const *words, int count)
{
	int at = 1;

	if (!starts_with_srun(words, count))
		return 0;
	for (int i = 1; i < count; i++)
		if (name_matches(words[i], ":|--multi-prog"))
			return 0;
	while (at < count && words[at][0] == '-' && strcmp(words[at], "--") != 0)
		at += 1 + takes_next_word(words[at]);
	at += at < count && !strcmp(words[at], "--");
	return at < count ? at : 0;
}

/* How many words follow an option of mpirun whose value might be taken for the program. */
static int count_values(const char *name)
{
	return name_matches(name, "*mca|env|genv")					 ? 2
	       : name_matches(name, HOST_LISTS "|" HOST_FILES "|launcher*|bootstrap*|x") ? 1
											 : 0;
}

static bool says_how_to_reach(const char *name, const char *value)
{
	return name_matches(name, "launcher*|bootstrap*") ||
	       (name_matches(name, "*mca") && name_matches(value, "plm*|oob*|*_if_*"));
}

int mpirun_read_reach(char *const *words, int count, struct mpirun_reach *reach,
		      struct failure *why)
{
	bool is_in_program = false;
	int error = 0;

	for (int at = 1; at < count && !error; at++) {
		const bool is_option = words[at][0] == '-';

		if (is_in_program || !is_option) {
			is_in_program = strcmp(words[at], ":") != 0 &&
					(is_in_program || !program_find(words[at]));
			continue;
		}

		const char *option = words[at] + strspn(words[at], "-");
		SCOPED char *name = must_format("%.*s", (int)strcspn(option, "="), option);
		const char *joined = strchr(option, '=');
		const int values = joined ? 0 : count_values(name);

		if (at + values >= count || (!joined && !values))
			continue;

		const char *value = joined ? joined + 1 : words[at + 1];

		if (name_matches(name, HOST_LISTS))
			error = hosts_add_list(&reach->hosts, value, why);
		else if (name_matches(name, HOST_FILES))
			error = hosts_add_file(&reach->hosts, value, why);
		for (int i = 0; i <= values && says_how_to_reach(name, value); i++)
			*ARRAY_PUSH(reach->options, reach->option_count) = words[at + i];
		at += values;
	}
	*ARRAY_PUSH(reach->options, reach->option_count) = NULL;
	return error;
}

void mpirun_reach_free(struct mpirun_reach *reach)
{
	hosts_free(&reach->hosts);
	free(reach->options);
}
