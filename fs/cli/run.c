/* One shot: record all of a program, then summarise and export it. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/batch/recording.h"
#include "fs/cli/batch/results.h"
#include "fs/cli/batch/saving.h"
#include "fs/cli/common/apart.h"
#include "fs/cli/common/download.h"
#include "fs/cli/common/summary.h"
#include "fs/cli/job/job.h"
#include "fs/cli/job/program.h"
#include "fs/cli/job/rank.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define SMASH_DEFAULT_GRAPH "graph.dot"
#define TRAINING_LAUNCHERS "@(torchrun|torch.distributed.@(run|launch)|accelerate|deepspeed)"
/* An export brings all events to one node, so past this many it must be asked for. */
#define MOST_EVENTS_EXPORTED_UNASKED 20e6
#define VICTIMS_PATIENCE_NS (2 * NS_PER_S)
#define VICTIMS_RETRY_NS (10 * NS_PER_MS)

struct output {
	const char *folder, *formats; /* both NULL for none */
	bool has_chosen_formats;
};

struct run {
	struct job job;
	struct output output;
	struct recording recording;
	sigset_t old_mask;
	sighandler_t on_pipe;
};

/* Before the job, so that hours of it do not end in a typing mistake. */
static int check_output(const struct invocation *invocation, struct output *output)
{
	if (!output->folder && !output->formats)
		return EXIT_SUCCESS;
	output->has_chosen_formats = output->formats;
	output->folder = output->folder ? output->folder : DEFAULT_OUTPUT;
	output->formats = output->formats ? output->formats : DEFAULT_FORMAT ",html";
	return export_check(invocation, output->formats, output->folder);
}

static sigset_t watched_signals(void)
{
	static const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(watched); i++)
		sigaddset(&signals, watched[i]);
	return signals;
}

/* Passes signals on, apart from the terminal's, which the program has had itself. */
static int await_program(struct run *run, pid_t program)
{
	const sigset_t signals = watched_signals();
	const struct timespec second = {.tv_sec = 1};
	int status = 0;
	siginfo_t signal;

	for (; waitpid(program, &status, WNOHANG) == 0; recording_tend(&run->recording))
		if (sigtimedwait(&signals, &signal, &second) > 0 && signal.si_signo != SIGCHLD &&
		    signal.si_code != SI_KERNEL)
			kill(program, signal.si_signo);
	return status;
}

/* Returns the program's wait status. */
static int run_program(struct run *run, char **environment)
{
	const pid_t program = fork();

	if (!program) {
		environ = environment;
		signal(SIGPIPE, run->on_pipe);
		sigprocmask(SIG_SETMASK, &run->old_mask, NULL);
		_exit(program_exec(run->recording.invocation));
	}
	return program > 0 ? await_program(run, program)
			   : W_EXITCODE(cli_fail("cannot fork: %s", strerror(errno)), 0);
}

/* Those that came meanwhile were meant for the job. */
static void release_signals(const struct run *run)
{
	const sigset_t signals = watched_signals();

	while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &run->old_mask, NULL);
}

/* A launcher may end before the ranks that it has killed, which would then count as detached. */
static int await_idle(const struct invocation *invocation, int64_t patience_ns, bool *is_idle,
		      struct failure *why)
{
	const struct timespec pause = timespec_of(VICTIMS_RETRY_NS);

	for (const int64_t deadline_ns = monotonic_ns() + patience_ns;; nanosleep(&pause, NULL)) {
		SCOPED_BUFFER status = {0};
		const int error = cli_ask(invocation, "cat", "status", &status, why);

		*is_idle = !error && status_number(buffer_text(&status), "running") <= 0;
		if (error || *is_idle || monotonic_ns() >= deadline_ns)
			return error;
	}
}

/* Other jobs may share the session; it goes on for them. */
static int end_recording(const struct run *run, bool has_failed)
{
	const struct recording *recording = &run->recording;
	const struct invocation *invocation = recording->invocation;
	const bool is_own = run->job.has_new_session || recording->is_transient;
	struct failure why;
	bool is_idle = false;
	int error = client_ensure_daemon(&invocation->place, &why);

	/* Another rank's `run` may be yet to join. */
	const bool is_alone = !is_launched_as_rank() || recording_is_in_parts(recording) ||
			      recording->form == RUN_HEAD;

	if (!error && is_alone)
		error = await_idle(invocation, has_failed ? VICTIMS_PATIENCE_NS : 0, &is_idle,
				   &why);
	if (!error && is_alone && (is_own || is_idle))
		error = cli_ask(invocation, "ctl",
				is_own && !recording_is_in_parts(recording) ? "exit" : "stop", NULL,
				&why);
	/* A node that is out of reach costs only its own events. */
	return error && error != -EHOSTUNREACH ? cli_fail("%s", why.text) : EXIT_SUCCESS;
}

static int write_smash_graph(const struct invocation *invocation)
{
	const char *path = environment_value("SMASH_MPI_GRAPH");
	struct failure why;

	if (!path && !environment_value("SMASH_MPI_DELAY") &&
	    !environment_value("SMASH_MPI_FAILURE"))
		return EXIT_SUCCESS;
	path = path ? path : SMASH_DEFAULT_GRAPH;

	const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	int error = fd < 0 ? FAIL(&why, errno, "%s", strerror(errno))
			   : client_copy(&invocation->place,
					 WORDS("cat", invocation->session, "graph.dot"), fd, &why);

	if (fd >= 0 && close(fd) && !error)
		error = FAIL(&why, errno, "%s", strerror(errno));
	return error ? cli_fail("cannot write the graph to %s: %s", path, why.text) : EXIT_SUCCESS;
}

static int export_results(const struct run *run, const struct invocation *source)
{
	const struct output *output = &run->output;
	SCOPED char *of_host = must_format("%s/%s", output->folder, this_host().text);
	SCOPED_BUFFER status = {0};
	struct failure why;

	if (recording_is_in_parts(&run->recording) && !output->has_chosen_formats &&
	    !cli_ask(source, "cat", "status", &status, &why) &&
	    status_number(buffer_text(&status), "events") > MOST_EVENTS_EXPORTED_UNASKED) {
		cli_say("the job is too large to export unasked: give -F, or `open` the archive");
		return EXIT_SUCCESS;
	}
	return export_to_folder(source, output->formats, "",
				run->recording.form == RUN_RANK ? of_host : output->folder);
}

static int summarize(const struct run *run, const struct invocation *source)
{
	release_signals(run);
	print_summary(source);

	const int status = write_smash_graph(source);

	return run->output.folder ? export_results(run, source) | status : status;
}

/* The archive comes first, and no signal stops it: there may be only seconds left. */
static int save_and_summarize(struct run *run)
{
	struct recording *recording = &run->recording;
	struct invocation opened;
	struct failure why;
	int status = recording_save(recording);
	const bool opens = recording_is_in_parts(recording) && recording_lacks_nodes(recording) &&
			   !results_open(recording->invocation, recording->results, &opened);
	const struct invocation *source = opens ? &opened : recording->invocation;

	if (recording->form != RUN_RANK)
		status |= results_write_texts(source, recording->results);
	status |= summarize(run, source);
	if (opens)
		cli_ask(&opened, "rm", NULL, NULL, &why);
	if (recording->is_safe)
		cli_say("wrote %s/" ARCHIVE_FOLDER ", which `gputrace open` shows",
			recording->results);
	return status;
}

static int report(struct run *run, bool has_failed)
{
	struct recording *recording = &run->recording;
	const struct invocation *invocation = recording->invocation;
	struct failure why;

	/* A batch job would hold its nodes until its time ran out. */
	if (daemon_is_stuck(&invocation->place, run->job.timeout_ns))
		return cli_fail(
			"the daemon does not answer, so there is no summary or export; once it does, session '%s' has the results",
			invocation->session);
	/* This drains the rings, in case the daemon ends with the step. */
	if (recording->form == RUN_OTHER_TASK) {
		cli_ask(invocation, "node-glance", NULL, NULL, &why);
		return EXIT_SUCCESS;
	}
	recording_await_tasks(recording, has_failed);

	int status = end_recording(run, has_failed);

	if (recording->form != RUN_PLAIN)
		status |= save_and_summarize(run);
	else if (!status)
		status = summarize(run, invocation);
	/* The nodes' sessions stay if the user has named them. */
	if (recording_is_in_parts(recording) && !recording->is_transient &&
	    run->job.has_new_session)
		cli_ask(invocation, "ctl", "exit", NULL, &why);
	recording_end(recording);
	return status;
}

/* Ends as the program did, but without a second core dump. */
static int end_like(int wait_status)
{
	if (WIFEXITED(wait_status))
		return WEXITSTATUS(wait_status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	signal(WTERMSIG(wait_status), SIG_DFL);
	raise(WTERMSIG(wait_status));
	return 128 + WTERMSIG(wait_status);
}

static void sample_if_training(const struct invocation *invocation)
{
	for (char **words = invocation->argv; *words; words++)
		if (!fnmatch(TRAINING_LAUNCHERS, basename(*words), FNM_EXTMATCH)) {
			cli_sample_training(invocation);
			return;
		}
}

/* Only inside the job that srun gets is its number known, so `run` starts again there. */
static int run_inside_srun(const struct run *run)
{
	const struct invocation *invocation = run->recording.invocation;
	const int program = srun_program_index(invocation->argv, invocation->argc);
	SCOPED char *own_path = installed_path("bin/gputrace");
	SCOPED char *folder = realpath(run->output.folder, NULL);
	SCOPED char *faults = run->job.faults_path ? realpath(run->job.faults_path, NULL) : NULL;
	const char *const options[][2] = {
		{own_path, "run"},
		{"-o", folder},
		{"-F", run->output.has_chosen_formats ? run->output.formats : NULL},
		{"-s", invocation->session_is_given ? invocation->session : NULL},
		{"--faults", faults ?: run->job.faults_path}};
	SCOPED char **words = NULL;
	size_t count = 0;

	for (int i = 0; i <= invocation->argc; i++) {
		for (size_t j = 0; i == program && j < COUNT_OF(options); j++)
			for (size_t k = 0; k < 2 && options[j][1]; k++)
				*ARRAY_PUSH(words, count) = (char *)options[j][k];
		*ARRAY_PUSH(words, count) = invocation->argv[i];
	}
	return program_exec(&(struct invocation){.argv = words});
}

/* A copy of the list alone, which setenv leaves as it is. */
static char **copy_environment(void)
{
	size_t count = 0;

	while (environ[count])
		count++;
	return memcpy(must_calloc(count + 1, sizeof(*environ)), environ, count * sizeof(*environ));
}

static int record(struct run *run)
{
	struct invocation *invocation = run->recording.invocation;
	const sigset_t signals = watched_signals();
	SCOPED char **untraced = copy_environment();
	int status = job_prepare(invocation, &run->job) ?: recording_make_way(&run->recording);

	if (status || !run->job.is_traced) {
		recording_end(&run->recording);
		signal(SIGPIPE, run->on_pipe);
		return status ?: program_exec(invocation);
	}

	if (run->job.has_new_session)
		sample_if_training(invocation);

	SCOPED char **traced = copy_environment();

	/* What this process starts on the nodes must not be traced, nor take this node's root. */
	environ = untraced;
	signal(SIGCHLD, SIG_DFL);
	recording_begin(&run->recording);
	sigprocmask(SIG_BLOCK, &signals, &run->old_mask);

	const int wait_status = run_program(run, traced);

	if (run->recording.form == RUN_PLAIN)
		sigprocmask(SIG_SETMASK, &run->old_mask, NULL);
	status = report(run, wait_status != 0);
	release_signals(run);
	clearenv();
	return wait_status ? end_like(wait_status) : status;
}

int verb_run(struct invocation *invocation)
{
	static const struct option options[] = {{"output", required_argument, NULL, 'o'},
						{"format", required_argument, NULL, 'F'},
						{"faults", required_argument, NULL, 'f'},
						{0}};
	struct run run = {.job = {.starts_recording = true, .wants_new_session = true},
			  .recording.invocation = invocation};

	for (int option; (option = cli_option(invocation, "+o:F:", options)) != -1;)
		*(option == 'o'	  ? &run.output.folder
		  : option == 'F' ? &run.output.formats
				  : &run.job.faults_path) = optarg;

	const int status = program_check(invocation) ?: check_output(invocation, &run.output);

	if (status)
		return status;
	run.recording.results = run.output.folder;
	run.recording.form = run.output.folder ? run_form_of(invocation) : RUN_PLAIN;
	if (run.recording.form == RUN_NEEDS_JOB)
		return run_inside_srun(&run);
	/* Neither a steward's end nor that of the job's output may cost the archive. */
	run.on_pipe = signal(SIGPIPE, SIG_IGN);
	return recording_prepare(&run.recording) ?: record(&run);
}
