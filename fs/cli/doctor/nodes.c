#include "fs/cli/doctor/nodes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/remote.h"
#include "lib/nodes/launcher.h"

#define PATIENCE_NS (90 * NS_PER_S)
#define MOST_HOSTS_NAMED 8
#define MOST_LINES_QUOTED 3
#define SHORT_KILL_WAIT_S 10
#define FEW_STEPS 100

static const char *const own_folders[] = {"GPUTRACE_ROOT", "GPUTRACE_STORE"};

/* A file beside the folder that the variable names: a node that sees the head's shares that. */
static char *probe_path(const char *variable, const char *token)
{
	const char *folder = environment_value(variable);
	SCOPED char *parent = folder ? must_format("%s/", folder) : NULL;

	if (!folder)
		return NULL;
	/* The root is a mount, which takes no files. Its socket is beside it. */
	if (!strcmp(variable, "GPUTRACE_ROOT")) {
		for (size_t end = strlen(parent); end && parent[--end] == '/';)
			parent[end] = '\0';
		*(strrchr(parent, '/') ?: parent) = '\0';
	}

	SCOPED char *nearest = nearest_existing(parent);

	return must_format("%s/.gputrace-probe-%s", nearest, token);
}

enum health doctor_check_sharing(const char *token)
{
	enum health worst = HEALTH_GOOD;

	if (host_names_this_one((strchr(token, '@') ?: "@") + 1))
		return worst;
	for (size_t i = 0; i < COUNT_OF(own_folders); i++) {
		SCOPED char *probe = probe_path(own_folders[i], token);
		SCOPED char *fix = must_format("unset %s, or name a folder on each node's own disk",
					       own_folders[i]);

		if (probe && !access(probe, F_OK))
			worst = doctor_report(
				HEALTH_BROKEN, "shared", fix,
				"%s is one folder for several nodes, and each needs its own",
				own_folders[i]);
	}
	return worst;
}

/* What some of the nodes have found. */
struct group {
	struct report first;
	const char *first_host;
	struct buffer hosts;
	size_t count;
	bool are_alike;
};

/* They are alike enough if they have one subject and one fix. */
static void add_report(struct map *groups, const char *host, struct report report)
{
	SCOPED char *key = must_format("%d %s %s", report.health, report.subject, report.fix ?: "");
	struct group *group = map_get(groups, key, strlen(key), sizeof(*group));

	if (!group->count)
		*group = (struct group){report, host, .are_alike = true};
	group->are_alike &= !strcmp(group->first.text, report.text);
	if (group->count++ < MOST_HOSTS_NAMED)
		buffer_printf(&group->hosts, "%s%s", group->hosts.size ? "," : "", host);
}

/* Joins, in place, the first lines that hold words: a launcher frames its reason with rules. */
static const char *first_words(char *output)
{
	char *rest = output, *end = output;
	int count = 0;

	for (char *line; count < MOST_LINES_QUOTED && (line = strsep(&rest, "\n"));) {
		const size_t length = strlen(line);

		if (!line[strspn(line, "-=* \t\r")])
			continue;
		if (count++)
			*end++ = ' ';
		end = (char *)memmove(end, line, length + 1) + length;
	}
	return count ? output : "nothing was said";
}

/* Returns whether `doctor` ran there. The findings point into the outcome. */
static bool add_outcome(struct map *groups, const char *host, struct host_outcome *outcome)
{
	char *rest = buffer_text(&outcome->output);
	const bool has_run = outcome->status >= 0 && strstr(rest, " agent   ");

	if (!has_run)
		add_report(
			groups, host,
			(struct report){
				HEALTH_BROKEN, "nodes", first_words(rest),
				"install gputrace at the same path on every node, such as in a shared home; if it is, see that the launcher can start `hostname` there"});
	for (struct report report; has_run && doctor_read_report(&rest, &report);)
		if (report.health != HEALTH_UNUSED)
			add_report(groups, host, report);
	return has_run;
}

static enum health report_groups(struct map *groups)
{
	enum health worst = HEALTH_GOOD;

	for (size_t i = 0; i < groups->count; i++) {
		struct group *group = groups->values[i];
		const struct report *first = &group->first;

		if (group->count > MOST_HOSTS_NAMED)
			buffer_printf(&group->hosts, " and %zu more",
				      group->count - MOST_HOSTS_NAMED);
		if (!group->are_alike)
			buffer_printf(&group->hosts, ", like %s", group->first_host);
		doctor_report(first->health, first->subject, first->fix, "on %s: %s",
			      buffer_text(&group->hosts), first->text);
		worst = first->health > worst ? first->health : worst;
		buffer_free(&group->hosts);
	}
	map_free(groups);
	return worst;
}

/* A value of `scontrol show config`, or -1. */
static double slurm_setting(const char *config, const char *name)
{
	SCOPED char *value = status_value(config, name);

	return value ? strtod(value + strspn(value, " ="), NULL) : -1;
}

static void check_slurm(void)
{
	SCOPED_BUFFER config = {0};
	struct failure why;

	if (piped_ask(WORDS("scontrol", "show", "config"), &config, &why)) {
		doctor_report(HEALTH_LIMITED, "slurm", "put Slurm's commands in PATH", "%s",
			      why.text);
		return;
	}

	const double version = slurm_setting(config.data, "SLURM_VERSION");
	const double kill_wait = slurm_setting(config.data, "KillWait");
	const double steps = slurm_setting(config.data, "MaxStepCount");

	if (version >= 0 && version < 22)
		doctor_report(
			HEALTH_LIMITED, "slurm",
			"have an administrator upgrade to 22.05 or later; until then, give the job's srun a --mem that leaves some free",
			"in version %.2f a step cannot share a job's memory, so the relays may have to wait",
			version);
	if (steps >= 0 && steps < FEW_STEPS)
		doctor_report(
			HEALTH_LIMITED, "slurm",
			"set GPUTRACE_LAUNCHERS=1, or have an administrator raise MaxStepCount in slurm.conf",
			"a job may run only %.0f steps, and gputrace takes some for each node",
			steps);
	if (kill_wait >= 0 && kill_wait < SHORT_KILL_WAIT_S)
		doctor_report(
			HEALTH_LIMITED, "slurm",
			"have an administrator set KillWait=30 in slurm.conf",
			"a job that is cancelled or runs out of time gets only %.0f s to save its events",
			kill_wait);
	else if (kill_wait >= 0)
		doctor_report(HEALTH_GOOD, "slurm", NULL,
			      "a job that is cancelled or runs out of time gets %.0f s to save",
			      kill_wait);
}

static struct host_outcome *ask_nodes(const struct invocation *invocation,
				      const struct launcher *launcher, const struct hosts *hosts)
{
	char *probes[COUNT_OF(own_folders)];
	SCOPED char *token = must_format("%016" PRIx64 "@%s", random_id(), this_host().text);
	SCOPED char *word = remote_word(&invocation->place, token);
	SCOPED char *option = must_format("--" DOCTOR_NODE_OPTION "=%s", word);
	SCOPED char *program = installed_path("bin/gputrace");

	for (size_t i = 0; i < COUNT_OF(probes); i++)
		if ((probes[i] = probe_path(own_folders[i], token)))
			replace_file(AT_FDCWD, probes[i], "", 0);

	struct host_outcome *outcomes = launcher_run_everywhere(
		launcher, hosts, WORDS(program, "doctor", option), PATIENCE_NS);

	for (size_t i = 0; i < COUNT_OF(probes); i++) {
		if (probes[i])
			unlink(probes[i]);
		free(probes[i]);
	}
	return outcomes;
}

enum health doctor_check_nodes(const struct invocation *invocation, const struct hosts *hosts)
{
	const struct launcher launcher = launcher_choose(NULL);
	struct map groups = {0};
	size_t reached = 0;

	if (launcher.slurm_job)
		check_slurm();
	fflush(stdout);

	struct host_outcome *outcomes = ask_nodes(invocation, &launcher, hosts);

	for (size_t i = 0; i < hosts->count; i++)
		reached += add_outcome(&groups, hosts->names[i], &outcomes[i]);
	if (reached)
		doctor_report(HEALTH_GOOD, "nodes", NULL, "%s reaches %zu of %zu", launcher.program,
			      reached, hosts->count);

	const enum health worst = report_groups(&groups);

	host_outcomes_free(outcomes, hosts->count);
	return worst;
}
