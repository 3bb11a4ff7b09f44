#include "fs/cli/batch/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/batch/results.h"
#include "fs/cli/batch/saving.h"
#include "fs/cli/job/rank.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/client/relay.h"
#include "lib/client/remote.h"

#define CHECKPOINT_NS (60 * NS_PER_S)
#define REMOVAL_PATIENCE_NS (30 * NS_PER_S)
#define TEND_MS 1000

enum run_form run_form_of(const struct invocation *invocation)
{
	const bool is_srun = starts_with_srun(invocation->argv, invocation->argc);

	if (slurm_job_id() && is_srun_task() && !is_srun)
		return number_in("SLURM_PROCID") ? RUN_OTHER_TASK : RUN_FIRST_TASK;
	if (is_srun && !slurm_job_id() && srun_program_index(invocation->argv, invocation->argc))
		return RUN_NEEDS_JOB;
	if (is_srun || starts_with_mpirun(invocation->argv, invocation->argc))
		return RUN_HEAD;
	if (has_ranks_elsewhere())
		return RUN_RANK;
	/* A script may run the launcher. */
	return number_in("SLURM_JOB_NUM_NODES") > 1 && !environment_value("SLURM_STEP_ID")
		       ? RUN_HEAD
		       : RUN_PLAIN;
}

static bool is_head(const struct recording *recording)
{
	return recording->form == RUN_HEAD || recording->form == RUN_FIRST_TASK;
}

static bool has_other_hosts(const struct hosts *hosts)
{
	for (size_t i = 0; i < hosts->count; i++)
		if (!host_leads_here(hosts->names[i]))
			return true;
	return false;
}

static void name_session(struct recording *recording)
{
	static char name[LIMIT_SESSION_NAME + 1];
	const char *restarts = environment_value("SLURM_RESTART_COUNT");

	if (recording->invocation->session_is_given)
		return;
	if (!slurm_job_id())
		snprintf(name, sizeof(name), "run-%s-%d", time_for_name().text, getpid());
	else if (recording->form == RUN_HEAD)
		snprintf(name, sizeof(name), "job-%s%s%s", slurm_job_id(), restarts ? "-" : "",
			 restarts ?: "");
	else
		snprintf(name, sizeof(name), "job-%s.%ld", slurm_job_id(),
			 number_in("SLURM_STEP_ID"));
	recording->invocation->session = name;
	recording->is_transient = true;
}

static int find_hosts(struct recording *recording, struct failure *why)
{
	const struct invocation *invocation = recording->invocation;
	struct mpirun_reach *reach = &recording->reach;
	const char *file =
		environment_value("HYDRA_HOST_FILE") ?: environment_value("I_MPI_HYDRA_HOST_FILE");

	if (slurm_job_id())
		return hosts_add_allocation(&reach->hosts, why);

	const int error = mpirun_read_reach(invocation->argv, invocation->argc, reach, why);

	if (error || reach->hosts.count)
		return error;
	return file ? hosts_add_file(&reach->hosts, file, why)
		    : hosts_add_allocation(&reach->hosts, why);
}

static void go_on_alone(struct recording *recording, const struct failure *why)
{
	cli_say("only this node will be in the archive: %s", why->text);
	hosts_free(&recording->reach.hosts);
}

int recording_prepare(struct recording *recording)
{
	struct hosts *hosts = &recording->reach.hosts;
	struct failure why;

	if (recording->form == RUN_OTHER_TASK)
		name_session(recording);
	if (!is_head(recording))
		return EXIT_SUCCESS;
	if (check_results(recording->results, &why))
		return cli_fail("%s", why.text);

	SCOPED char *absolute = realpath(recording->results, NULL);

	/* The stewards come first, so that the nodes' daemons belong to their step. */
	if (find_hosts(recording, &why) ||
	    (slurm_job_id() && !client_find_place(&recording->invocation->place, &why) &&
	     stewards_start(&recording->stewards, recording->invocation, hosts,
			    absolute ?: recording->results, &why)))
		go_on_alone(recording, &why);
	if (!slurm_job_id() && !has_other_hosts(hosts))
		hosts_free(hosts);
	if (hosts->count || recording->form == RUN_FIRST_TASK)
		name_session(recording);
	return EXIT_SUCCESS;
}

int recording_make_way(const struct recording *recording)
{
	struct failure why;

	return is_head(recording) && clear_results(recording->results, &why)
		       ? cli_fail("%s", why.text)
		       : EXIT_SUCCESS;
}

static char *status_of(const struct recording *recording, const char *key)
{
	SCOPED_BUFFER status = {0};
	struct failure why;

	cli_ask(recording->invocation, "cat", "status", &status, &why);
	return status_value(buffer_text(&status), key) ?: must_strdup("");
}

/* The relays go by the job's own mpirun, which is known to reach its hosts. */
static void join_nodes(struct recording *recording)
{
	SCOPED char *cluster = status_of(recording, "cluster");
	struct hosts reached = {0};
	const struct hosts *hosts = slurm_job_id() ? &reached : &recording->reach.hosts;
	struct failure why;

	stewards_list_hosts(&recording->stewards, &reached);
	if (slurm_job_id())
		unsetenv("GPUTRACE_MPIRUN");
	else
		setenv("GPUTRACE_MPIRUN", recording->invocation->argv[0], false);
	recording->relays.mpirun_options = recording->reach.options;
	/* The user's own `cluster` serves as well. */
	if ((!*cluster || !strcmp(cluster, "none")) &&
	    (hosts->count > 1 || (hosts->count && !host_names_this_one(hosts->names[0]))) &&
	    relays_join(&recording->relays, recording->invocation, hosts, &why)) {
		cli_say("%s: %s",
			recording_is_in_parts(recording)
				? "until the job ends, each node sees only its own ranks"
				: "only this node will be in the archive",
			why.text);
		recording->is_transient &= recording_is_in_parts(recording);
	}
	hosts_free(&reached);
}

static int save(const struct recording *recording, enum save_scope scope, struct failure *why)
{
	SCOPED char *folder = archive_folder(recording->results);

	return save_job(recording->invocation, scope, folder, NULL, why);
}

/* Nothing can be counted on once the job's end has come, so each verdict is saved at once. */
static __attribute__((noreturn)) void keep_archive_fresh(const struct recording *recording)
{
	const struct timespec pause =
		timespec_of(relay_period_ns(recording->reach.hosts.count) / 4);
	const struct invocation *invocation = recording->invocation;
	int64_t saved_ns = monotonic_ns();
	struct failure why;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (size_t told = 0;; nanosleep(&pause, NULL)) {
		SCOPED_BUFFER alerts = {0};

		if (cli_ask(invocation, "cat", "alerts", &alerts, &why) ||
		    (alerts.size == told && monotonic_ns() - saved_ns < CHECKPOINT_NS))
			continue;
		save(recording, SAVE_TOTALS, &why);
		put_text(invocation, "postmortem", recording->results, &why);
		put_file(recording->results, "alerts.txt", &alerts, &why);
		told = alerts.size;
		saved_ns = monotonic_ns();
	}
}

void recording_begin(struct recording *recording)
{
	const pid_t parent = getpid();
	struct failure why;

	if (!is_head(recording))
		return;
	stewards_order(&recording->stewards, recording->is_transient ? ORDER_OWN : ORDER_KEEP,
		       recording->invocation->session);
	join_nodes(recording);
	stewards_await(&recording->stewards);
	stewards_say_failures(&recording->stewards, "cannot write its own part, so the head will");
	if (save(recording, SAVE_TOTALS, &why) ||
	    results_write_placeholder(recording->results, &why) ||
	    put_text(recording->invocation, "alerts", recording->results, &why))
		cli_say("%s", why.text);
	/* In a child, so that a daemon that is stuck holds up nothing else. */
	recording->scribe = fork();
	if (!recording->scribe && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(EXIT_FAILURE);
	if (!recording->scribe)
		keep_archive_fresh(recording);
}

void recording_tend(struct recording *recording)
{
	stewards_order(&recording->stewards, ORDER_STAY, NULL);
	stewards_listen(&recording->stewards, 0);
	relays_listen(&recording->relays, -1, 0);
}

static void end_scribe(struct recording *recording)
{
	if (recording->scribe > 0 && !kill(recording->scribe, SIGKILL))
		waitpid(recording->scribe, NULL, 0);
	recording->scribe = 0;
}

void recording_await_tasks(struct recording *recording, bool has_failed)
{
	if (recording->form != RUN_FIRST_TASK || has_failed)
		return;
	stewards_order(&recording->stewards, ORDER_AWAIT, environment_value("SLURM_STEP_ID"));
	while (!stewards_listen(&recording->stewards, TEND_MS))
		stewards_order(&recording->stewards, ORDER_STAY, NULL);
}

/* Each of a node's ranks saves it in turn, so the last one's stands. */
static int save_own_part(const struct recording *recording, struct failure *why)
{
	SCOPED char *folder = part_folder(recording->results, this_host().text);

	make_folders(folder, 0777);

	const int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	flock(lock, LOCK_EX);

	const int error = save_job(recording->invocation, SAVE_PART, folder, NULL, why);

	if (lock >= 0)
		close(lock);
	return error;
}

static int save_parts(struct recording *recording, struct failure *why)
{
	struct stewards *stewards = &recording->stewards;
	bool has_refusal = false;

	stewards_order(stewards, ORDER_SAVE, NULL);

	/* The head may be a login node. */
	const int error = stewards->cover_this_host ? 0 : save_own_part(recording, why);

	stewards_await(stewards);
	for (size_t i = 0; i < stewards->count; i++) {
		has_refusal |= stewards->list[i].state == STEWARD_FAILED;
		if (stewards->list[i].state == STEWARD_GONE)
			cli_say("node %s does not answer, so its part may be missing",
				stewards->list[i].node);
	}
	if (!error && !has_refusal)
		return 0;
	recording->has_fetched = true;
	if (!recording->relays.has_joined || recording_lacks_nodes(recording))
		stewards_say_failures(stewards, "could not save its part");
	return save(recording, SAVE_WHOLE, why)
		       ?: recording_lacks_nodes(recording)
			  ? FAIL(why, EHOSTUNREACH, "some nodes' events could not be fetched")
			  : 0;
}

int recording_save(struct recording *recording)
{
	struct failure why;
	int error;

	end_scribe(recording);
	if (recording->form == RUN_RANK)
		return save_own_part(recording, &why) ? cli_fail("%s", why.text) : EXIT_SUCCESS;
	error = save(recording, SAVE_TOTALS, &why);
	put_text(recording->invocation, "alerts", recording->results, &why);
	if (recording_is_in_parts(recording))
		error = error ?: save_parts(recording, &why);
	else
		error = error ?: save(recording, SAVE_WHOLE, &why);
	if (error)
		return cli_fail("the archive is not whole, so session '%s' stays on its nodes: %s",
				recording->invocation->session, why.text);
	recording->is_safe = recording_is_in_parts(recording) || !recording_lacks_nodes(recording);
	return EXIT_SUCCESS;
}

bool recording_lacks_nodes(const struct recording *recording)
{
	SCOPED char *stale = status_of(recording, "stale"), *nodes = status_of(recording, "nodes");
	const size_t count = *nodes ? strtoul(nodes, NULL, 10) : 1;

	return (*stale && strcmp(stale, "-") != 0) ||
	       count + recording->stewards.cover_this_host <
		       recording->stewards.count + recording_is_in_parts(recording);
}

static void remove_by_mpirun(const struct recording *recording)
{
	const struct invocation *invocation = recording->invocation;
	const struct hosts *hosts = &recording->reach.hosts;
	const struct launcher launcher = launcher_choose(recording->reach.options);
	SCOPED char *program = installed_path("bin/gputrace");
	SCOPED char *word = remote_word(&invocation->place, "");
	struct host_outcome *outcomes = launcher_run_everywhere(
		&launcher, hosts,
		WORDS(program, "-s", invocation->session, STEWARD_VERB, DUTY_REMOVE, word),
		REMOVAL_PATIENCE_NS);

	for (size_t i = 0; i < hosts->count; i++)
		if (outcomes[i].status)
			cli_say("session '%s' stays on %s: %s", invocation->session,
				hosts->names[i], buffer_text(&outcomes[i].output));
	host_outcomes_free(outcomes, hosts->count);
}

void recording_end(struct recording *recording)
{
	const bool removes = recording->is_transient && recording->is_safe;
	struct failure why;

	end_scribe(recording);
	/* First, so that the relays end without fetching. */
	if (removes && recording_is_in_parts(recording))
		cli_ask(recording->invocation, "rm", NULL, NULL, &why);
	relays_end(&recording->relays, &why);
	if (removes && !recording_is_in_parts(recording)) {
		remove_by_mpirun(recording);
		cli_ask(recording->invocation, "rm", NULL, NULL, &why);
	}
	stewards_end(&recording->stewards, !removes		    ? ORDER_LEAVE
					   : recording->has_fetched ? ORDER_REMOVE
								    : ORDER_REMOVE_IF_SAVED);
	mpirun_reach_free(&recording->reach);
}
