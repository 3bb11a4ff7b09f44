/* gputrace attach: attach, record, detach, summarize and export. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/cli/batch/visit.h"
#include "fs/cli/common/download.h"
#include "fs/cli/common/summary.h"
#include "fs/cli/job/rank.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/client/attach.h"
#include "lib/text/units.h"
#include "lib/waits/render.h"

#define LOOK_MS 250
#define OPTION_FOR 256

struct plan {
	struct invocation *invocation;
	pid_t *pids;
	size_t pid_count;
	struct visit *visit; /* in place of PIDs, if it has a job */
	struct buffer label; /* "process 7", "processes 7,9" or "job 5" */
	int64_t duration_ns; /* 0 for no limit */
	const char *folder, *formats;
	bool was_recording;
	size_t log_seen;
};

static volatile sig_atomic_t is_interrupted, attach_connection = -1;

static void interrupt(int number)
{
	const int saved = errno;

	(void)number;
	is_interrupted = true;
	if (attach_connection >= 0)
		shutdown(attach_connection, SHUT_RDWR);
	errno = saved;
}

/* A second one of the same kind ends the command, say during a long export. */
static void catch_signals(void)
{
	const struct sigaction once = {.sa_handler = interrupt,
				       .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
	struct sigaction hangup;

	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN) /* not under nohup */
		sigaction(SIGHUP, &once, NULL);
	signal(SIGTTIN, SIG_IGN); /* in the background, a read fails and does not suspend us */
}

/* A list may be separated by commas, as from `pgrep -d,`, or by spaces, as from `pidof`. */
static int add_pids(struct plan *plan, const char *list, struct failure *why)
{
	SCOPED char *copy = must_strdup(list);
	char *rest = copy;

	for (const char *word; (word = strsep(&rest, ", \n"));) {
		int64_t pid;
		size_t at = 0;
		const int error = parse_integer(word, "the PID", 1, INT32_MAX, &pid, why);

		if (error)
			return error;
		while (at < plan->pid_count && plan->pids[at] != pid)
			at++;
		if (at == plan->pid_count)
			*ARRAY_PUSH(plan->pids, plan->pid_count) = (pid_t)pid;
	}
	return 0;
}

static int parse_options(struct plan *plan)
{
	static const struct option options[] = {{"pid", required_argument, NULL, 'p'},
						{"output", required_argument, NULL, 'o'},
						{"format", required_argument, NULL, 'F'},
						{"for", required_argument, NULL, OPTION_FOR},
						{"job", required_argument, NULL, 'j'},
						{0}};
	struct invocation *invocation = plan->invocation;
	struct failure why;
	int error = 0;

	for (int option; !error && (option = cli_option(invocation, "p:o:F:", options)) != -1;) {
		if (option == 'p')
			error = add_pids(plan, optarg, &why);
		else if (option == 'j')
			plan->visit->job = optarg;
		else if (option == 'o')
			plan->folder = optarg;
		else if (option == 'F')
			plan->formats = optarg;
		else if (!(error = parse_duration(optarg, &plan->duration_ns, &why)) &&
			 !plan->duration_ns)
			error = FAIL(&why, EINVAL, "--for needs a time above zero");
	}
	if (error)
		return cli_usage(invocation, "%s", why.text);
	if (invocation->argc)
		return cli_usage(invocation, "unexpected '%s'; give the process as -p PID",
				 invocation->argv[0]);
	if (plan->visit->job && plan->pid_count)
		return cli_usage(invocation, "give either -p or --job");
	if (plan->visit->job) {
		buffer_printf(&plan->label, "job %s", plan->visit->job);
		return visit_find_job(plan->visit, invocation);
	}
	buffer_puts(&plan->label, plan->pid_count > 1 ? "processes" : "process");
	for (size_t i = 0; i < plan->pid_count; i++)
		buffer_printf(&plan->label, "%c%d", i ? ',' : ' ', plan->pids[i]);
	return plan->pid_count ? 0
			       : cli_usage(invocation,
					   "give the process as -p PID, or a Slurm job with --job");
}

/* The caller frees it. Empty if it cannot be had. */
static char *fetch(const struct plan *plan, const char *file)
{
	struct buffer text = {0};
	struct failure why;

	cli_ask(plan->invocation, "cat", file, &text, &why);
	return buffer_text(&text);
}

static int control(const struct plan *plan, const char *commands, struct failure *why)
{
	return cli_ask(plan->invocation, "ctl", commands, NULL, why);
}

static int make_own_session(struct plan *plan, struct failure *why)
{
	static char name[LIMIT_SESSION_NAME + 1];
	int error = -EEXIST;

	plan->invocation->session = name;
	for (unsigned copy = 1; error == -EEXIST; copy++) {
		const int length =
			snprintf(name, sizeof(name), "attach-%ld-%s",
				 plan->visit->job ? number_in("SLURM_JOB_ID") : plan->pids[0],
				 time_for_name().text);

		if (copy > 1)
			snprintf(name + length, sizeof(name) - (size_t)length, ".%u", copy);
		error = cli_ask(plan->invocation, "new", NULL, NULL, why);
	}
	return error;
}

static int open_given_session(struct plan *plan, struct failure *why)
{
	const int error = cli_ask(plan->invocation, "new", NULL, NULL, why);
	SCOPED char *status = fetch(plan, "status"), *log = fetch(plan, "log");
	SCOPED char *state = status_value(status, "state");

	plan->was_recording = state && !strcmp(state, "recording");
	plan->log_seen = strlen(log);
	return error == -EEXIST ? 0 : error;
}

/* Recording starts once all ranks are in. The daemon keeps the time too, in case we are killed. */
static int attach(const struct plan *plan, struct failure *why)
{
	const struct invocation *invocation = plan->invocation;
	SCOPED_BUFFER commands = {0};

	for (size_t i = 0; i < plan->pid_count; i++)
		buffer_printf(&commands, "attach %d\n", plan->pids[i]);
	if (!plan->was_recording)
		buffer_printf(&commands, "start%s%s", plan->duration_ns ? " for " : "",
			      plan->duration_ns ? exact_duration(plan->duration_ns).text : "");

	const int fd = client_begin(&invocation->place,
				    WORDS("ctl", invocation->session, buffer_text(&commands)), why);

	if (fd < 0)
		return fd;
	attach_connection = fd;

	const int error = client_finish(fd, NULL, why);

	attach_connection = -1;
	if (error && is_interrupted)
		return FAIL(why, EINTR, "interrupted before the attach was done; the job runs on");
	return error;
}

static void print_warnings(const struct plan *plan)
{
	SCOPED char *log = fetch(plan, "log");
	char *rest = log + (plan->log_seen <= strlen(log) ? plan->log_seen : 0);

	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *warning = strstr(line, ATTACH_WARNING);

		if (warning)
			cli_say("warning: %s", warning + strlen(ATTACH_WARNING));
		else if (strstr(line, "not traced")) /* as each runtime's hooks put it */
			cli_say("warning: %s", line + strcspn(line, " ") + 1);
	}
}

static bool job_is_traced(const struct plan *plan)
{
	char *ranks = fetch(plan, "ranks"), *rest = ranks, state[16];
	bool is_running = false;

	for (const char *row; (row = strsep(&rest, "\n"));)
		is_running |=
			sscanf(row, "%*s %*s %*s %15s", state) == 1 && !strcmp(state, "running");
	free(ranks);
	for (size_t i = 0; is_running && i < plan->pid_count; i++)
		if (!kill(plan->pids[i], 0) || errno != ESRCH)
			return true;
	return is_running && plan->visit->job;
}

/* Waits up to `ms` for a line. Without a time limit, the end of the input counts as one. */
static bool user_ends_it(const struct plan *plan, struct pollfd *input, int ms)
{
	char typed[256];

	if (poll(input, 1, ms) <= 0)
		return false;

	const ssize_t size = read(input->fd, typed, sizeof(typed));

	if (size > 0)
		return memchr(typed, '\n', (size_t)size);
	input->fd = -1;
	return !plan->duration_ns && size == 0;
}

static void record(const struct plan *plan, bool has_input, int64_t began)
{
	struct pollfd input = {.fd = has_input ? STDIN_FILENO : -1, .events = POLLIN};

	cli_say("recording %s in session %s%s%s; ENTER or Ctrl-C detaches", plan->label.data,
		plan->invocation->session, plan->duration_ns ? " for " : "",
		plan->duration_ns ? exact_duration(plan->duration_ns).text : "");
	while (!is_interrupted && (has_input || plan->duration_ns)) {
		const int64_t left_ms =
			plan->duration_ns
				? (plan->duration_ns - (monotonic_ns() - began) + NS_PER_MS - 1) /
					  NS_PER_MS
				: LOOK_MS;

		if (left_ms <= 0 ||
		    user_ends_it(plan, &input, left_ms < LOOK_MS ? (int)left_ms : LOOK_MS))
			return;
		visit_tend(plan->visit);
		if (!job_is_traced(plan)) {
			cli_say("%s %s", plan->label.data,
				plan->pid_count > 1 ? "have ended, or were detached"
						    : "has ended, or was detached");
			return;
		}
	}
}

/* A session that the user named is left open, and recording only if it was. */
static int detach(const struct plan *plan, struct failure *why)
{
	if (!plan->invocation->session_is_given)
		return control(plan, "exit", why);

	int error = plan->was_recording ? 0 : control(plan, "stop", why);

	if (!error && plan->visit->job)
		error = control(plan, "detach", why);

	for (size_t i = 0; i < plan->pid_count && (!error || error == -ESRCH); i++) {
		SCOPED char *command = must_format("detach %d", plan->pids[i]);

		error = job_is_traced(plan) ? control(plan, command, why) : 0;
	}
	return error == -ESRCH ? 0 : error;
}

static int give_up(const struct plan *plan, int error, const struct failure *why)
{
	const struct invocation *invocation = plan->invocation;
	struct failure unused;

	if (!invocation->session_is_given || error == -EINTR)
		detach(plan, &unused);
	visit_end(plan->visit, &unused);
	if (!invocation->session_is_given)
		cli_ask(invocation, "rm", NULL, NULL, &unused);
	return cli_fail("%s", why->text);
}

static void sample_if_training(const struct plan *plan)
{
	SCOPED char *status = fetch(plan, "status"), *apis = status_value(status, "apis");

	if (apis && strstr(apis, "torch"))
		cli_sample_training(plan->invocation);
}

/* A stuck job completes no call, so the summary would have nothing to say of it. */
static void tell_if_stuck(const struct plan *plan)
{
	SCOPED char *hang = fetch(plan, "hang");

	if (hang_tells_of_trouble(hang))
		fprintf(stderr, "%s\n", hang);
}

static int attach_and_export(struct plan *plan)
{
	struct invocation *invocation = plan->invocation;
	struct visit *visit = plan->visit;
	/* Asked before we open anything that could take its number. */
	const bool has_input = fcntl(STDIN_FILENO, F_GETFD) >= 0;
	struct failure why;

	if (client_ensure_daemon(&invocation->place, &why) ||
	    (invocation->session_is_given ? open_given_session : make_own_session)(plan, &why))
		return cli_fail("%s", why.text);
	catch_signals();

	int error = (visit->job ? visit_attach(visit, invocation, &why) : 0) ?: attach(plan, &why);
	const int64_t began_ns = monotonic_ns();

	if (error)
		return give_up(plan, error, &why);
	print_warnings(plan);
	if (!invocation->session_is_given)
		sample_if_training(plan);
	if (visit->job)
		visit_show_verdict(visit, invocation, &is_interrupted);
	record(plan, has_input, began_ns);
	if (!visit->job)
		tell_if_stuck(plan);

	/* While it still has the calls in flight and the stacks. */
	int status = visit->job ? visit_save(visit, invocation, plan->folder) : EXIT_SUCCESS;

	error = detach(plan, &why);
	if (error && error != -EHOSTUNREACH)
		status = cli_fail("cannot detach: %s", why.text);
	if (visit_end(visit, &why))
		status = cli_fail("%s", why.text);
	if (error && !visit->job)
		return status;
	print_summary(invocation);
	return export_to_folder(invocation, plan->formats, "", plan->folder) | status;
}

int verb_attach(struct invocation *invocation)
{
	struct plan plan = {invocation, .visit = &(struct visit){0}, .folder = DEFAULT_OUTPUT,
			    .formats = DEFAULT_FORMAT};
	int status = parse_options(&plan);
	const bool folder_is_new = access(plan.folder, F_OK) != 0;

	if (!status)
		status = export_check(invocation, plan.formats, plan.folder);
	if (!status && (status = attach_and_export(&plan)) && folder_is_new)
		rmdir(plan.folder);
	free(plan.pids);
	buffer_free(&plan.label);
	return status;
}
