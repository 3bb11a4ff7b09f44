/* One node's side of orders.h. srun starts it as `gputrace steward DUTY WORD`. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/cli/batch/job_processes.h"
#include "fs/cli/batch/orders.h"
#include "fs/cli/batch/results.h"
#include "fs/cli/batch/saving.h"
#include "fs/cli/job/other_nodes.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/client/remote.h"
#include "lib/nodes/hosts.h"
#include "lib/nodes/piped.h"
#include "lib/text/escape.h"

/* The ranks get the same SIGTERM, and their deaths belong in the part. */
#define DYING_NS (500 * NS_PER_MS)
/* At the job's end, a head that is silent for this long has been killed. */
#define HEAD_SILENCE_NS (5 * NS_PER_S)
#define REST_NS NS_PER_S
#define HURRIED_REST_NS (100 * NS_PER_MS)
#define ANSWER_BYTES 800 /* srun keeps lines of up to 1024 whole */

struct duty {
	struct invocation *invocation;
	char session[LIMIT_SESSION_NAME + 1]; /* empty until it is told */
	struct buffer results;		      /* the folder, or empty */
	bool owns_session;
	char *awaited_step; /* or NULL */
	int input;	    /* -1 once the head has gone */
	int64_t heard_ns;   /* CLOCK_MONOTONIC */
	bool has_saved_in_haste, was_told_to_save, has_part;
};

static volatile sig_atomic_t is_ending;

static void note_end(int number)
{
	(void)number;
	is_ending = true;
}

static const char *node_name(void)
{
	return environment_value("SLURMD_NODENAME") ?: "?";
}

static void answer(const char *word, const char *text)
{
	SCOPED_BUFFER line = {0};

	buffer_printf(&line, STEWARD_VERB " %s %s ", node_name(), word);
	escape_plain(&line, text);
	line.size = line.size < ANSWER_BYTES ? line.size : ANSWER_BYTES;
	buffer_putc(&line, '\n');
	write_all(STDOUT_FILENO, line.data, line.size);
}

static void pulse(void)
{
	static int64_t said_ns;

	if (monotonic_ns() - said_ns < NS_PER_S)
		return;
	said_ns = monotonic_ns();
	answer(ANSWER_BUSY, "");
}

/* A folder that stays empty tells `open` of a node that wrote nothing. */
static int make_part_folder(struct duty *duty, struct failure *why)
{
	SCOPED char *folder = part_folder(buffer_text(&duty->results), node_name());

	return mkdir(folder, 0777) && errno != EEXIST
		       ? FAIL(why, errno, "cannot make %s: %s", folder, strerror(errno))
		       : 0;
}

static int save(struct duty *duty, struct failure *why)
{
	SCOPED char *folder = part_folder(buffer_text(&duty->results), node_name());

	/* A daemon that a rank has started ends with that rank's step. */
	return client_ensure_daemon(&duty->invocation->place, why)
		       ?: make_part_folder(duty, why)
			  ?: save_job(duty->invocation, SAVE_PART, folder, pulse, why);
}

/* Removal lets go of any ranks that still run. */
static int remove_session(const struct duty *duty, struct failure *why)
{
	const char *const stop[] = {
		"node-commands", duty->invocation->session, "0", "0", "stop", NULL};
	const int error = client_fetch(&duty->invocation->place, stop, NULL, why)
				  ?: cli_ask(duty->invocation, "rm", NULL, NULL, why);

	return error == -ENOENT ? 0 : error;
}

/* On success, `outcome` is how many ranks there are. */
static int attach(const struct duty *duty, struct failure *outcome)
{
	const struct pid_list ranks = job_ranks(slurm_job_id());
	int error = cli_ask(duty->invocation, "ensure", NULL, NULL, outcome);

	for (size_t i = 0; i < ranks.count && !error; i++) {
		SCOPED char *command = must_format("attach %d", ranks.pids[i]);

		error = cli_ask(duty->invocation, "ctl", command, NULL, outcome);
		pulse();
	}
	if (!error)
		failure_set(outcome, "%zu", ranks.count);
	free(ranks.pids);
	return error;
}

/* Whether `gputrace run` is still at work there, apart from the first task's, which is the head. */
static bool step_is_running(const char *step)
{
	const struct pid_list all = job_processes(slurm_job_id());
	SCOPED_BUFFER environment = {0};
	bool is_running = false;

	for (size_t i = 0; i < all.count && !is_running; i++) {
		proc_read(all.pids[i], "environ", &environment);
		is_running = !strcmp(proc_field(all.pids[i], "Name").text, "gputrace") &&
			     !strcmp(setting_in(&environment, "SLURM_STEP_ID") ?: "", step) &&
			     strcmp(setting_in(&environment, "SLURM_PROCID") ?: "0", "0") != 0;
	}
	free(all.pids);
	return is_running;
}

static void take_session(struct duty *duty, const char *name, bool owns)
{
	snprintf(duty->session, sizeof(duty->session), "%s", name);
	duty->invocation->session = duty->session;
	duty->owns_session = owns;
}

/* Returns whether that was the last. */
static bool obey(struct duty *duty, char *line)
{
	const char *order = strsep(&line, " "), *argument = line ?: "";
	const bool is_last = !strcmp(order, ORDER_REMOVE) || !strcmp(order, ORDER_LEAVE);
	struct failure outcome = {""};
	int error = 0;

	if (!strcmp(order, ORDER_STAY))
		return false;
	answer(ANSWER_BUSY, "");
	if (!strcmp(order, ORDER_AWAIT)) {
		free(duty->awaited_step);
		duty->awaited_step = must_strdup(argument);
		return false;
	}
	if (!strcmp(order, ORDER_KEEP) || !strcmp(order, ORDER_OWN)) {
		take_session(duty, argument, !strcmp(order, ORDER_OWN));
		error = cli_ask(duty->invocation, "ensure", NULL, NULL, &outcome)
				?: make_part_folder(duty, &outcome);
	} else if (!strcmp(order, ORDER_ATTACH)) {
		take_session(duty, argument, true);
		error = attach(duty, &outcome);
	} else if (!strcmp(order, ORDER_SAVE)) {
		duty->was_told_to_save = true;
		error = save(duty, &outcome);
		duty->has_part = !error;
	} else if (!strcmp(order, ORDER_REMOVE) && (duty->has_part || !*argument)) {
		error = remove_session(duty, &outcome);
	}
	answer(error ? ANSWER_FAILED : ANSWER_DONE, outcome.text);
	return is_last;
}

/* Waits a little for orders. Returns whether the last has come. */
static bool take_orders(struct duty *duty, struct buffer *unread)
{
	struct pollfd input = {duty->input, POLLIN, 0};
	const struct timespec rest =
		timespec_of(is_ending || duty->awaited_step ? HURRIED_REST_NS : REST_NS);
	sigset_t none;

	sigemptyset(&none);
	if (ppoll(&input, 1, &rest, &none) <= 0)
		return false;
	piped_read(&duty->input, unread);

	char *line = buffer_text(unread);

	for (char *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		if (obey(duty, line))
			return true;
	}
	duty->heard_ns = monotonic_ns();
	buffer_drop(unread, unread->size - strlen(line));
	return false;
}

/* It goes by this node alone: `status` on the head would wait for the others. */
static bool has_ranks(const struct duty *duty)
{
	SCOPED_BUFFER glance = {0};
	struct failure why;

	return !cli_ask(duty->invocation, "node-glance", NULL, &glance, &why) &&
	       status_number(buffer_text(&glance), "has_running");
}

static void save_in_haste(struct duty *duty)
{
	struct failure why;

	for (const int64_t began_ns = monotonic_ns();
	     has_ranks(duty) && monotonic_ns() - began_ns < DYING_NS;)
		poll(NULL, 0, 10);
	save(duty, &why);
	duty->has_saved_in_haste = true;
}

static bool has_lost_head(const struct duty *duty)
{
	return duty->input < 0 || (is_ending && !duty->was_told_to_save &&
				   monotonic_ns() - duty->heard_ns > HEAD_SILENCE_NS);
}

/* What the head would have done. The first steward also writes the texts, from all the parts. */
static void finish_alone(struct duty *duty)
{
	const bool has_results = duty->results.size && duty->session[0];
	struct failure why;

	answer(ANSWER_GONE, "");
	if (has_results && save(duty, &why))
		return;
	if (duty->owns_session)
		remove_session(duty, &why);
	if (has_results && !duty->was_told_to_save &&
	    !strcmp(environment_value("SLURM_PROCID") ?: "", "0"))
		results_from_late_parts(duty->invocation, buffer_text(&duty->results));
}

static void keep(struct duty *duty)
{
	SCOPED_BUFFER unread = {0};
	struct failure why;

	while (!take_orders(duty, &unread)) {
		const bool saves = duty->results.size && duty->session[0];

		if (is_ending && saves && !duty->has_saved_in_haste)
			save_in_haste(duty);
		if (duty->awaited_step && (is_ending || !step_is_running(duty->awaited_step))) {
			answer(ANSWER_DONE, "");
			free(duty->awaited_step);
			duty->awaited_step = NULL;
		}
		if (duty->awaited_step)
			pulse();
		/* It may have belonged to a step or a job that has ended. */
		client_ensure_daemon(&duty->invocation->place, &why);
		if (has_lost_head(duty) && !(saves && has_ranks(duty))) {
			finish_alone(duty);
			return;
		}
	}
}

/* They are taken only while it waits, so that no save is interrupted. */
static void catch_signals(void)
{
	static const int endings[] = {SIGTERM, SIGHUP};
	/* scancel --signal and sbatch --signal reach every step. */
	static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGINT, SIGUSR1, SIGUSR2};
	sigset_t held;

	sigemptyset(&held);
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		sigaddset(&held, endings[i]);
		signal(endings[i], note_end);
	}
	sigprocmask(SIG_BLOCK, &held, NULL);
	for (size_t i = 0; i < COUNT_OF(ignored); i++)
		signal(ignored[i], SIG_IGN);
}

static int serve(struct duty *duty)
{
	struct invocation *invocation = duty->invocation;
	struct failure why;

	catch_signals();

	const int error = client_find_place(&invocation->place, &why)
				  ?: client_ensure_daemon(&invocation->place, &why);

	answer(error ? ANSWER_FAILED : ANSWER_DONE, error ? why.text : this_host().text);
	if (!error)
		keep(duty);
	free(duty->awaited_step);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Takes on the place of the daemon that a traced process uses. */
static void enter_place(const struct buffer *environment)
{
	static const char *const variables[] = {"GPUTRACE_ROOT", "GPUTRACE_STORE"};
	const char *word = setting_in(environment, FROM_HEAD_VARIABLE);
	SCOPED_BUFFER unused = {0};

	for (size_t i = 0; i < COUNT_OF(variables); i++)
		setenv(variables[i], word ? "" : setting_in(environment, variables[i]) ?: "", true);
	remote_arrive(word ?: "", &unused);
}

static bool tell_of_session(struct invocation *invocation, const struct buffer *environment)
{
	SCOPED_BUFFER setup = {0}, glance = {0};
	struct failure why;

	invocation->session = setting_in(environment, "GPUTRACE_SESSION");
	if (!invocation->session ||
	    !strstr(setting_in(environment, "LD_PRELOAD") ?: "", "libgputrace-"))
		return false;
	enter_place(environment);
	if (client_find_place(&invocation->place, &why) ||
	    cli_ask(invocation, "setup", NULL, &setup, &why) ||
	    cli_ask(invocation, "node-glance", NULL, &glance, &why))
		return false;

	SCOPED char *place_word = remote_word(&invocation->place, "");

	clearenv();

	SCOPED char *setup_word = remote_word(&invocation->place, buffer_text(&setup));

	printf(FOUND_MARK "%s %.0f %s %s\n", invocation->session,
	       status_number(buffer_text(&glance), "has_head"), place_word, setup_word);
	return true;
}

static int find_session(struct invocation *invocation)
{
	const struct pid_list all = job_processes(slurm_job_id() ?: "");
	SCOPED_BUFFER environment = {0};

	for (size_t i = 0; i < all.count; i++) {
		proc_read(all.pids[i], "environ", &environment);
		if (tell_of_session(invocation, &environment))
			break;
	}
	free(all.pids);
	return EXIT_SUCCESS;
}

int verb_steward(struct invocation *invocation)
{
	struct duty duty = {invocation, .input = STDIN_FILENO, .heard_ns = monotonic_ns()};
	struct failure why;
	int status = EXIT_SUCCESS;

	cli_option(invocation, "", NULL);

	const char *name = invocation->argc == 2 ? invocation->argv[0] : "";

	if (*name)
		remote_arrive(invocation->argv[1], &duty.results);
	if (!strcmp(name, DUTY_SERVE) && slurm_job_id())
		status = serve(&duty);
	else if (!strcmp(name, DUTY_FIND))
		status = find_session(invocation);
	else if (strcmp(name, DUTY_REMOVE) != 0)
		status =
			cli_usage(invocation, "only gputrace itself starts this, on a job's nodes");
	else if (client_find_place(&invocation->place, &why) || remove_session(&duty, &why))
		status = cli_fail("%s", why.text);
	buffer_free(&duty.results);
	return status;
}
