/* One shot: record all of a program, then summarise and export it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fs/cli/job/job.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define SMASH_DEFAULT_GRAPH "graph.dot"

struct output {
	const char *folder, *formats; /* both NULL for none */
};

/* Before the job, so that hours of it do not end in a typing mistake. */
static int check_output(const struct invocation *invocation, struct output *output)
{
	if (!output->folder && !output->formats)
		return EXIT_SUCCESS;
	output->folder = output->folder ? output->folder : DEFAULT_OUTPUT;
	output->formats = output->formats ? output->formats : DEFAULT_FORMAT;
	return export_check(invocation, output->formats, output->folder);
}

/*
 * Unless the user named it, a session that exists is left alone: its totals would be taken for this
 * run's. Returns whether the session is this run's own.
 */
static bool make_session(struct invocation *invocation)
{
	static char name[LIMIT_SESSION_NAME + 1];
	struct failure why;

	if (client_fetch(&invocation->place, WORDS("new", invocation->session), NULL, &why) !=
	    -EEXIST)
		return true;
	if (invocation->session_is_given || is_launched_as_rank())
		return false;

	const time_t now = time(NULL);
	char when[32];

	strftime(when, sizeof(when), "%Y%m%d-%H%M%S", localtime(&now));
	snprintf(name, sizeof(name), "run-%s-%d", when, getpid());
	cli_say("session '%s' exists, so this run is recorded in '%s'", invocation->session, name);
	invocation->session = name;
	return true;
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
static int run_program(const struct invocation *invocation, const struct job *job)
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
		_exit(job_exec(invocation, job));
	}

	const int status = program > 0
				   ? await_program(program, &signals)
				   : W_EXITCODE(cli_fail("cannot fork: %s", strerror(errno)), 0);

	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}

/* Other jobs may share the session; it goes on for them. */
static int end_recording(const struct invocation *invocation, bool is_own)
{
	struct buffer status = {0};
	struct failure why;
	int error = client_ensure_daemon(&invocation->place, &why);

	if (!error)
		error = client_fetch(&invocation->place,
				     WORDS("cat", invocation->session, "status"), &status, &why);

	char *running = status_value(buffer_text(&status), "running");
	const bool is_idle = running && !strcmp(running, "0");
	/* Another rank's `run` may be yet to join. */
	const bool is_alone = !is_launched_as_rank();

	if (!error && is_alone && (is_own || is_idle))
		error = client_fetch(&invocation->place,
				     WORDS("ctl", invocation->session, is_own ? "exit" : "stop"),
				     NULL, &why);
	free(running);
	buffer_free(&status);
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

static int report(const struct invocation *invocation, const struct output *output, bool is_own)
{
	if (end_recording(invocation, is_own))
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

int verb_run(struct invocation *invocation)
{
	static const struct option options[] = {{"output", required_argument, NULL, 'o'},
						{"format", required_argument, NULL, 'F'},
						{"faults", required_argument, NULL, 'f'},
						{0}};
	struct job job = {.starts_recording = true};
	struct output output = {0};
	struct failure why;

	for (int option; (option = cli_option(invocation, "+o:F:", options)) != -1;)
		*(option == 'o'	  ? &output.folder
		  : option == 'F' ? &output.formats
				  : &job.faults_path) = optarg;

	int status = job_check(invocation, &job);

	if (!status)
		status = check_output(invocation, &output);
	if (!status && client_ensure_daemon(&invocation->place, &why))
		status = cli_fail("%s", why.text);
	if (status) {
		buffer_free(&job.fault_lines);
		return status;
	}

	const bool is_own = make_session(invocation);

	if (job_prepare_session(invocation, &job))
		return EXIT_FAILURE;

	const int wait_status = run_program(invocation, &job);

	status = report(invocation, &output, is_own);
	return wait_status ? end_like(wait_status) : status;
}
