#include "lib/nodes/launcher.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/abi/paths.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"

#define DEFAULT_LAUNCHERS 32
#define LOOK_MS 200

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A list that owns its texts, and has a NULL after them. */
struct texts {
	char **items;
	size_t count;
};

static void texts_take(struct texts *texts, char *text)
{
	if (!texts->count)
		(void)ARRAY_PUSH(texts->items, texts->count);
	texts->items[texts->count - 1] = text;
	(void)ARRAY_PUSH(texts->items, texts->count);
}

static void texts_add(struct texts *texts, const char *const *list)
{
	for (; list && *list; list++)
		texts_take(texts, must_strdup(*list));
}

static void texts_free(struct texts *texts)
{
	for (size_t i = 0; i < texts->count; i++)
		free(texts->items[i]);
	free(texts->items);
}

struct launcher launcher_choose(char *const *arguments)
{
	const char *mpirun = environment_value("GPUTRACE_MPIRUN");

	if (slurm_job_id() && !mpirun && !(arguments && *arguments))
		return (struct launcher){"srun", .slurm_job = slurm_job_id()};
	return (struct launcher){mpirun ?: "mpirun", .arguments = arguments};
}

size_t launchers_at_most(void)
{
	const char *given = environment_value("GPUTRACE_LAUNCHERS");

	return (size_t)clamp(given ? strtol(given, NULL, 10) : DEFAULT_LAUNCHERS, 1, LIMIT_NODES);
}

static bool matches_any(const char *variable, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, variable, 0))
			return true;
	return false;
}

/* Whether the variable is an option that was meant for the job's own launcher. */
static bool is_for_the_job(const struct launcher *launcher, const char *variable)
{
	if (launcher->slurm_job)
		return matches_any(variable, LIST("SLURM_*", "SRUN_*")) &&
		       !matches_any(variable,
				    LIST("SLURM_CONF*", "SLURM_CLUSTERS=*", "SLURM_JWT=*"));
	return matches_any(variable,
			   LIST("?*_MCA_*_binding_policy=*", "?*_MCA_*_mapping_policy=*",
				"OMPI_MCA_orte_*output*=*", "OMPI_MCA_orte_top_session_dir=*",
				"PRTE_MCA_*output*=*", "MPIEXEC_PREFIX_*", "MPIEXEC_TIMEOUT*",
				"I_MPI_JOB_TIMEOUT=*", "I_MPI_PIN=*", "HYDRA_BINDING=*"));
}

/* Each mpirun ignores the others' variables, so that none need be recognised. */
static void add_mpirun_settings(struct texts *environment)
{
	const char *temporary = environment_value("OMPI_MCA_orte_tmpdir_base")
					?: environment_value("TMPDIR")
						   ?: "/tmp";

	/* A daemon that the program starts must not be tied to the first rank's core. */
	texts_add(environment, LIST("OMPI_MCA_hwloc_base_binding_policy=none",
				    "PRTE_MCA_hwloc_default_binding_policy=none", "I_MPI_PIN=0",
				    "SLURM_OVERLAP=1"));
	/* Two of Open MPI 4's that start at once can remove a shared folder under each other. */
	texts_take(environment, must_format("OMPI_MCA_orte_top_session_dir=%s/gputrace-%016" PRIx64,
					    temporary, random_id()));
}

static void add_srun_options(struct texts *words, const char *job, char *const *hosts, size_t count)
{
	struct buffer list = {0};

	for (size_t i = 0; i < count; i++)
		buffer_printf(&list, "%s%s", i ? "," : "--nodelist=", hosts[i]);
	texts_take(words, buffer_text(&list));
	texts_take(words, must_format("--jobid=%s", job));
	texts_take(words, must_format("--nodes=%zu", count));
	texts_take(words, must_format("--ntasks=%zu", count));
	/* It shares the job's processors, and one node's end does not end the others. */
	texts_add(words, LIST("--overlap", "--ntasks-per-node=1", "--cpu-bind=none", "--mpi=none",
			      "--kill-on-bad-exit=0", "--wait=0", "--no-kill", "--chdir=/",
			      "--job-name=gputrace"));
}

int launcher_start(const struct launcher *launcher, char *const *hosts, size_t host_count,
		   const char *const *command, bool takes_errors, struct piped *child,
		   struct failure *why)
{
	struct texts words = {0}, environment = {0};

	texts_add(&words, LIST(launcher->program));
	texts_add(&environment, LIST("GPUTRACE_DISABLE=1"));
	for (char **variable = environ; *variable; variable++)
		if (!is_for_the_job(launcher, *variable))
			texts_add(&environment, LIST(*variable));
	if (launcher->slurm_job) {
		add_srun_options(&words, launcher->slurm_job, hosts, host_count);
	} else {
		add_mpirun_settings(&environment);
		texts_add(&words, (const char *const *)launcher->arguments);
		texts_add(&words, LIST("-host", hosts[0], "-n", "1", "-wdir", "/"));
	}
	texts_add(&words, command);

	const int error = piped_start(child, (const char *const *)words.items, environment.items,
				      (takes_errors ? PIPED_TAKES_ERRORS : 0) |
					      (launcher->is_detached ? PIPED_DETACHED : 0),
				      why);

	if (error && !launcher->slurm_job)
		failure_set(why, "%s: put an mpirun in PATH, or set GPUTRACE_MPIRUN", why->text);
	texts_free(&words);
	texts_free(&environment);
	return error;
}

/* One host's turn to run the command. */
struct turn {
	struct piped child;
	struct host_outcome *outcome; /* NULL while it is free */
	int64_t deadline_ns;
};

/* Returns false, with the turn over, if the launcher did not start. */
static bool begin_turn(struct turn *turn, const struct launcher *launcher, char *const *host,
		       const char *const *command)
{
	struct host_outcome *outcome = turn->outcome;
	struct failure why;

	if (!launcher_start(launcher, host, 1, command, true, &turn->child, &why)) {
		piped_close(&turn->child.input);
		return true;
	}
	outcome->status = -1;
	buffer_printf(&outcome->output, "%s\n", why.text);
	turn->outcome = NULL;
	return false;
}

/* Returns whether the turn is over. */
static bool follow_turn(struct turn *turn, int64_t patience_ns)
{
	struct host_outcome *outcome = turn->outcome;

	piped_read(&turn->child.output, &outcome->output);
	if (turn->child.output >= 0 && monotonic_ns() < turn->deadline_ns)
		return false;

	const bool is_late = turn->child.output >= 0;

	outcome->status = piped_end(&turn->child, turn->deadline_ns);
	if (is_late) {
		outcome->status = -1;
		buffer_printf(&outcome->output, "it did not end within %s\n",
			      exact_duration(patience_ns).text);
	}
	turn->outcome = NULL;
	return true;
}

struct host_outcome *launcher_run_everywhere(const struct launcher *launcher,
					     const struct hosts *hosts, const char *const *command,
					     int64_t patience_ns)
{
	const size_t width = MIN(hosts->count, launchers_at_most());
	struct host_outcome *outcomes = must_calloc(hosts->count, sizeof(*outcomes));
	SCOPED struct turn *turns = must_calloc(width, sizeof(*turns));
	SCOPED struct pollfd *watched = must_calloc(width, sizeof(*watched));

	for (size_t begun = 0, ended = 0; ended < hosts->count;) {
		for (size_t i = 0; i < width; i++) {
			struct turn *turn = &turns[i];

			ended += turn->outcome && follow_turn(turn, patience_ns);
			if (!turn->outcome && begun < hosts->count) {
				*turn = (struct turn){.outcome = &outcomes[begun],
						      .deadline_ns = monotonic_ns() + patience_ns};
				ended += !begin_turn(turn, launcher, &hosts->names[begun++],
						     command);
			}
			watched[i] = (struct pollfd){turn->child.output, POLLIN, 0};
			if (!turn->outcome)
				watched[i].fd = -1;
		}
		poll(watched, width, ended < hosts->count ? LOOK_MS : 0);
	}
	return outcomes;
}

void host_outcomes_free(struct host_outcome *outcomes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_free(&outcomes[i].output);
	free(outcomes);
}
