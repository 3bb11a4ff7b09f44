#include "fs/cli/job/job.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/common/apart.h"
#include "fs/cli/job/environment.h"
#include "fs/cli/job/fault_files.h"
#include "fs/cli/job/other_nodes.h"
#include "fs/cli/job/program.h"
#include "fs/cli/job/rank.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"
#include "lib/client/relay.h"
#include "lib/client/remote.h"
#include "lib/text/units.h"

#define TIMEOUT_VARIABLE "GPUTRACE_LAUNCH_TIMEOUT"
#define DEFAULT_TIMEOUT "4s"

/* The talk with the daemon. A child holds it, so that it can be given up at any point. */
struct talk {
	struct invocation *invocation;
	const struct job *job;
	struct buffer fault_lines, head_setup;
	bool has_faults;
	char *key;

	/* What the child brings back. */
	char other_session[LIMIT_SESSION_NAME + 1]; /* empty if the one asked for will do */
	char setup[WIRE_PAYLOAD_MAX];
	bool has_new_session, has_bad_faults;
	bool is_ready; /* to be traced: only `start` may be outstanding */
	struct failure why;
};

/* Equal for the ranks of one job. Without a launcher's name for it, their parent has to do. */
static char *job_key(void)
{
	const char *space = environment_value("PMIX_NAMESPACE"),
		   *job = environment_value("SLURM_JOB_ID");
	const char *step = environment_value("SLURM_STEP_ID");

	if (!is_launched_as_rank())
		return must_format("%d", getpid());
	if (space)
		return must_strdup(space);
	return job && step ? must_format("%s.%s", job, step) : must_format("%d", getppid());
}

/* Unless the user named it, a session that exists is left alone, so that no two runs are added up.
 */
static void make_session(struct talk *talk)
{
	struct invocation *invocation = talk->invocation;
	const bool exists = cli_ask(invocation, "new", NULL, NULL, &talk->why) == -EEXIST;

	talk->has_new_session =
		!exists || (!invocation->session_is_given && !is_launched_as_rank());
	if (!exists || !talk->has_new_session)
		return;
	snprintf(talk->other_session, sizeof(talk->other_session), "run-%s-%d",
		 time_for_name().text, getppid());
	cli_say("session '%s' exists, so this run is recorded in '%s'", invocation->session,
		talk->other_session);
	invocation->session = talk->other_session;
}

static int open_session(struct talk *talk)
{
	struct invocation *invocation = talk->invocation;
	SCOPED_BUFFER owner = {0};
	int error = cli_ask(invocation, "ensure", NULL, &owner, &talk->why);

	if (error == -EACCES && !invocation->session_is_given) {
		snprintf(talk->other_session, sizeof(talk->other_session), DEFAULT_SESSION "-%u",
			 geteuid());
		invocation->session = talk->other_session;
		error = cli_ask(invocation, "ensure", NULL, &owner, &talk->why);
		if (!error)
			cli_say("session '" DEFAULT_SESSION
				"' is another user's, so this job is in '%s'",
				invocation->session);
	}
	if (!error && strtoul(buffer_text(&owner), NULL, 10) != geteuid())
		cli_say("session '%s' belongs to uid %lu, who will see this job's events",
			invocation->session, strtoul(owner.data, NULL, 10));
	return error;
}

/* Gives the session the settings of the head's, or else the job's faults. */
static int send_commands(struct talk *talk)
{
	const struct daemon_place *place = &talk->invocation->place;
	const char *session = talk->invocation->session, obedience[] = {'0' + OBEY_SETUP, '\0'};

	if (talk->job->from_head)
		return client_fetch(place,
				    WORDS("node-commands", session, "0", obedience,
					  buffer_text(&talk->head_setup)),
				    NULL, &talk->why);
	if (!talk->fault_lines.size)
		return 0;

	const int error = client_fetch(
		place, WORDS("ctl-once", session, buffer_text(&talk->fault_lines), talk->key), NULL,
		&talk->why);

	talk->has_bad_faults = error == -EINVAL;
	return error;
}

/* Only a launcher needs it, for its other nodes. */
static void fetch_setup(struct talk *talk)
{
	SCOPED_BUFFER setup = {0};

	if (!is_launched_as_rank() && !cli_ask(talk->invocation, "setup", NULL, &setup, &talk->why))
		snprintf(talk->setup, sizeof(talk->setup), "%s", buffer_text(&setup));
}

static void talk_to_daemon(void *state)
{
	struct talk *talk = state;

	if (client_ensure_daemon(&talk->invocation->place, &talk->why))
		return;
	if (talk->job->wants_new_session)
		make_session(talk);
	if (open_session(talk) || send_commands(talk))
		return;
	fetch_setup(talk);
	environment_warn(talk->invocation);
	program_log_untraceable(talk->invocation);
	/* `start` takes effect at once, but answers only when the session's other jobs have obeyed.
	 */
	talk->is_ready = true;
	if (!talk->job->starts_recording)
		return;
	talk->is_ready = !cli_ask(talk->invocation, "ctl", "start", NULL, &talk->why);
	if (talk->is_ready)
		fetch_setup(talk);
}

static void hold_talk(struct talk *talk)
{
	const int64_t began = monotonic_ns(), timeout_ns = talk->job->timeout_ns;

	if (client_find_place(&talk->invocation->place, &talk->why) ||
	    environment_check(&talk->why) ||
	    finish_apart(talk_to_daemon, talk, sizeof(*talk), timeout_ns))
		return;
	if (monotonic_ns() - began < timeout_ns)
		failure_set(&talk->why,
			    "no process could ask the daemon: see `ulimit -u` and `-v`");
	else
		failure_set(
			&talk->why,
			"the daemon at %s did not answer in %s: it may be suspended or still starting; " TIMEOUT_VARIABLE
			" sets the wait",
			talk->invocation->place.root, exact_duration(timeout_ns).text);
	if (talk->is_ready)
		cli_say("the job is traced, but may not be recorded from its start: %s",
			talk->why.text);
}

static void say_untraced(const struct talk *talk)
{
	cli_say("the %s on %s %s untraced%s: %s", talk->job->from_head ? "ranks" : "job",
		this_host().text, talk->job->from_head ? "run" : "runs",
		talk->has_faults ? ", with no faults injected" : "", talk->why.text);
}

static void enter_session(const struct talk *talk)
{
	if (talk->other_session[0])
		talk->invocation->session = talk->other_session;
	if (talk->has_faults)
		setenv("GPUTRACE_FAULTS", "1", true);
	/* Before GPUTRACE_ROOT is set, as this node's default need not be another's. */
	if (talk->setup[0])
		reach_other_nodes(talk->invocation, talk->setup);
	environment_set(talk->invocation);
	pass_through_srun(talk->invocation);
}

int job_prepare(struct invocation *invocation, struct job *job)
{
	static struct talk talk; /* the session's name may stay in it */

	talk = (struct talk){invocation, job, .key = job_key()};
	if (job->from_head)
		remote_arrive(job->from_head, &talk.head_setup);
	else if (fault_files_read(job->faults_path, &talk.fault_lines, &talk.has_faults))
		return EXIT_FAILURE;
	if (parse_duration(environment_value(TIMEOUT_VARIABLE) ?: DEFAULT_TIMEOUT, &job->timeout_ns,
			   &talk.why))
		return cli_usage(invocation, TIMEOUT_VARIABLE ": %s", talk.why.text);

	/* A line that cannot be written must not end the job either. */
	const sighandler_t on_pipe = signal(SIGPIPE, SIG_IGN), on_size = signal(SIGXFSZ, SIG_IGN);

	hold_talk(&talk);
	if (talk.has_bad_faults)
		return cli_fail("%s", talk.why.text);
	(talk.is_ready ? enter_session : say_untraced)(&talk);
	signal(SIGPIPE, on_pipe);
	signal(SIGXFSZ, on_size);
	job->is_traced = talk.is_ready;
	job->has_new_session = talk.has_new_session;
	return EXIT_SUCCESS;
}
