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

#include "fs/cli/common/apart.h"
#include "fs/cli/common/download.h"
#include "fs/cli/common/summary.h"
#include "fs/cli/job/job.h"
#include "fs/cli/job/program.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"

#define SMASH_DEFAULT_GRAPH "graph.dot"
#define TRAINING_LAUNCHERS "@(torchrun|torch.distributed.@(run|launch)|accelerate|deepspeed)"
#define TRAINING_SAMPLE_HZ "20"
#define VICTIMS_PATIENCE_NS (2 * NS_PER_S)
#define VICTIMS_RETRY_NS (10 * NS_PER_MS)

struct output {
	const char *folder, *formats; /* both NULL for none */
};

/* Before the job, so that hours of it do not end in a typing mistake. */
static int check_output(const struct invocation *invocation, struct output *output)
{
	if (!output->folder && !output->formats)
		return EXIT_SUCCESS;
	output->folder = output->folder ? output->folder : DEFAULT_OUTPUT;
	output->formats = output->formats ? output->formats : DEFAULT_FORMAT ",html";
	return export_check(invocation, output->formats, output->folder);
}

/* Passes signals on, apart from the terminal's, which the program has had itself. */
static int await_program(pid_t program, const sigset_t *signals)
{
	int status = 0;
	siginfo_t signal;

	while (waitpid(program, &status, WNOHANG) == 0)
		if (sigwaitinfo(signals, &signal) > 0 && signal.si_signo != SIGCHLD &&
		    signal.si_code != SI_KERNEL)
			kill(program, signal.si_signo);
	return status;
}

/* Returns the program's wait status. */
static int run_program(const struct invocation *invocation)
{
	static const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
	sigset_t signals, before;

	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(watched); i++)
		sigaddset(&signals, watched[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &before);

	const pid_t program = fork();

	if (!program) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		_exit(program_exec(invocation));
	}

	const int status = program > 0
				   ? await_program(program, &signals)
				   : W_EXITCODE(cli_fail("cannot fork: %s", strerror(errno)), 0);

	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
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
static int end_recording(const struct invocation *invocation, bool is_own, bool has_failed)
{
	struct failure why;
	bool is_idle = false;
	int error = client_ensure_daemon(&invocation->place, &why);

	/* Another rank's `run` may be yet to join. */
	const bool is_alone = !is_launched_as_rank();

	if (!error && is_alone)
		error = await_idle(invocation, has_failed ? VICTIMS_PATIENCE_NS : 0, &is_idle,
				   &why);
	if (!error && is_alone && (is_own || is_idle))
		error = cli_ask(invocation, "ctl", is_own ? "exit" : "stop", NULL, &why);
	return error ? cli_fail("%s", why.text) : EXIT_SUCCESS;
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

static int report(const struct invocation *invocation, const struct job *job,
		  const struct output *output, bool has_failed)
{
	/* A batch job would hold its nodes until its time ran out. */
	if (daemon_is_stuck(&invocation->place, job->timeout_ns))
		return cli_fail(
			"the daemon does not answer, so there is no summary or export; once it does, session '%s' has the results",
			invocation->session);
	if (end_recording(invocation, job->has_new_session, has_failed))
		return EXIT_FAILURE;
	print_summary(invocation);

	int status = write_smash_graph(invocation);

	if (output->folder)
		status |= export_to_folder(invocation, output->formats, "", output->folder);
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

/* A script's own functions are no calls, so only samples can tell `why` which is slow. */
static void sample_if_training(const struct invocation *invocation)
{
	struct failure why;

	for (char **words = invocation->argv; *words; words++)
		if (!fnmatch(TRAINING_LAUNCHERS, basename(*words), FNM_EXTMATCH)) {
			if (cli_ask(invocation, "ctl", "sample " TRAINING_SAMPLE_HZ, NULL, &why))
				cli_say("stacks are not sampled: %s", why.text);
			return;
		}
}

int verb_run(struct invocation *invocation)
{
	static const struct option options[] = {{"output", required_argument, NULL, 'o'},
						{"format", required_argument, NULL, 'F'},
						{"faults", required_argument, NULL, 'f'},
						{0}};
	struct job job = {.starts_recording = true, .wants_new_session = true};
	struct output output = {0};

	for (int option; (option = cli_option(invocation, "+o:F:", options)) != -1;)
		*(option == 'o'	  ? &output.folder
		  : option == 'F' ? &output.formats
				  : &job.faults_path) = optarg;

	int status = program_check(invocation) ?: check_output(invocation, &output) ?: job_prepare(invocation, &job);

	if (status || !job.is_traced)
		return status ?: program_exec(invocation);

	if (job.has_new_session)
		sample_if_training(invocation);

	const int wait_status = run_program(invocation);

	status = report(invocation, &job, &output, wait_status != 0);
	return wait_status ? end_like(wait_status) : status;
}
