#include "fs/cli/batch/visit.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/batch/saving.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/relay.h"
#include "lib/client/remote.h"
#include "lib/waits/graph.h"

/* A job that has only just started may not have come to its `launch` yet. */
#define LAUNCH_PATIENCE_NS (5 * NS_PER_S)
#define RETRY_MS 500
#define SRUN_PATIENCE_NS (60 * NS_PER_S)
#define DIGITS "0123456789"

/* A member of an array has a number of its own, and srun takes only that. */
static int find_number(const char *job, struct buffer *number, struct failure *why)
{
	SCOPED char *option = must_format("--jobs=%s", job);

	if (!strpbrk(job, "_+"))
		buffer_puts(number, job);
	else if (piped_ask(WORDS("squeue", "--noheader", "--format=%A", option), number, why))
		return FAIL(why, ESRCH, "cannot find Slurm's job %s: %s", job, why->text);
	number->size = strspn(buffer_text(number), DIGITS);
	return number->size ? 0
			    : FAIL(why, ESRCH,
				   "cannot find Slurm's job %s: squeue does not list it", job);
}

int visit_find_job(struct visit *visit, const struct invocation *invocation)
{
	const char *rest = visit->job + strspn(visit->job, DIGITS);
	SCOPED_BUFFER number = {0};
	struct failure why;

	if (rest == visit->job ||
	    (*rest && (!strchr("_+", *rest) || !rest[1] || rest[1 + strspn(rest + 1, DIGITS)])))
		return cli_usage(invocation,
				 "'%.40s' is not a job's number, such as 1234 or 1234_5",
				 visit->job);
	if (find_number(visit->job, &number, &why))
		return cli_fail("%s", why.text);
	setenv("SLURM_JOB_ID", buffer_text(&number), true);
	unsetenv("GPUTRACE_MPIRUN");
	return hosts_add_allocation(&visit->hosts, &why) ? cli_fail("%s", why.text) : EXIT_SUCCESS;
}

/* Returns 0 with what follows DUTY_FIND's mark; -ESRCH; or another -errno with the reason. */
static int ask_hosts(const struct hosts *hosts, struct buffer *found, struct failure *why)
{
	const struct launcher srun = launcher_choose(NULL);
	SCOPED char *program = installed_path("bin/gputrace");
	struct host_outcome *outcomes = launcher_run_everywhere(
		&srun, hosts, WORDS(program, STEWARD_VERB, DUTY_FIND, "-"), SRUN_PATIENCE_NS);
	int error = -ESRCH;

	for (size_t i = 0; i < hosts->count && !found->size; i++) {
		const char *said = buffer_text(&outcomes[i].output);
		const char *mark = strstr(said, FOUND_MARK);

		if (mark)
			buffer_puts(found, mark + strlen(FOUND_MARK));
		else if (outcomes[i].status)
			error = FAIL(why, EHOSTUNREACH, "`srun --overlap` did not reach %s: %.*s",
				     hosts->names[i], (int)strcspn(said, "\n"), said);
	}
	host_outcomes_free(outcomes, hosts->count);
	return found->size ? 0 : error;
}

static int find_session(const struct visit *visit, struct buffer *found, struct failure *why)
{
	const struct hosts first = {visit->hosts.names, .count = 1};
	int error = ask_hosts(&first, found, why);

	for (const int64_t began_ns = monotonic_ns();
	     error == -ESRCH && monotonic_ns() - began_ns < LAUNCH_PATIENCE_NS;) {
		poll(NULL, 0, RETRY_MS);
		error = ask_hosts(&visit->hosts, found, why);
	}
	if (error == -ESRCH)
		failure_set(
			why,
			"nothing in job %s was launched with gputrace: `gputrace attach --job %s` "
			"needs no preparation",
			visit->job, visit->job);
	return error;
}

/* So that a node that misses a command is brought back to the job's settings, and not to others. */
static int take_setup(const struct invocation *invocation, const char *word, struct failure *why)
{
	const char obedience[] = {'0' + OBEY_SETUP, '\0'};
	SCOPED_BUFFER setup = {0};

	remote_arrive(word, &setup);
	return client_ensure_daemon(&invocation->place, why)
		       ?: cli_ask(invocation, "ensure", NULL, NULL, why)
			  ?: client_fetch(&invocation->place,
					  WORDS("node-commands", invocation->session, "0", obedience,
						buffer_text(&setup)),
					  NULL, why);
}

int visit_launched(struct visit *visit, struct invocation *invocation, struct failure *why)
{
	static char name[LIMIT_SESSION_NAME + 1];
	SCOPED_BUFFER found = {0};
	int error = find_session(visit, &found, why);
	char *rest = buffer_text(&found);
	const char *session = strsep(&rest, " "), *has_head = strsep(&rest, " ");
	const char *place = strsep(&rest, " "), *setup = strsep(&rest, "\n");

	if (error || !setup)
		return error ?: FAIL(why, EPROTO, "the nodes have another version of gputrace");
	snprintf(name, sizeof(name), "job-%s", slurm_job_id());
	if (!invocation->session_is_given)
		invocation->session = name;
	setenv(NODES_SESSION_VARIABLE, session, true);
	setenv(NODES_PLACE_VARIABLE, place, true);
	visit->relays.is_guest = *has_head == '1';
	return take_setup(invocation, setup, why);
}

static int count_ranks(struct visit *visit, struct failure *why)
{
	const struct stewards *stewards = &visit->stewards;
	const size_t refusals = stewards_say_failures(stewards, "refused the attach");

	for (const struct steward *steward = stewards->list;
	     steward < stewards->list + stewards->count; steward++)
		if (steward->state == STEWARD_DONE)
			visit->ranks += strtoul(steward->text, NULL, 10);
		else
			visit->nodes_missed++;
	if (!visit->ranks && refusals)
		return FAIL(
			why, EPERM,
			"no node of job %s could be attached to; if it was launched with gputrace, "
			"use `gputrace cluster --job %s`",
			visit->job, visit->job);
	return visit->ranks ? 0 : FAIL(why, ESRCH, "job %s runs no rank at present", visit->job);
}

int visit_attach(struct visit *visit, const struct invocation *invocation, struct failure *why)
{
	/* Its own name on the nodes, since it is removed there. */
	SCOPED char *session =
		must_format("attach-%s-%s-%d", slurm_job_id(), time_for_name().text, getpid());
	struct hosts reached = {0};
	int error = stewards_start(&visit->stewards, invocation, &visit->hosts, "", why);

	if (error)
		return error;
	signal(SIGPIPE, SIG_IGN); /* srun ends with the job */
	setenv(NODES_SESSION_VARIABLE, session, true);
	stewards_order(&visit->stewards, ORDER_ATTACH, session);
	stewards_await(&visit->stewards);
	stewards_list_hosts(&visit->stewards, &reached);
	error = count_ranks(visit, why) ?: relays_join(&visit->relays, invocation, &reached, why);
	hosts_free(&reached);
	return error;
}

static bool has_call_as_old_as(const struct invocation *invocation, int64_t ns)
{
	SCOPED_BUFFER waits = {0};
	struct failure why;

	cli_ask(invocation, "cat", "waits", &waits, &why);

	char *rest = buffer_text(&waits);

	for (const char *row; (row = strsep(&rest, "\n"));) {
		int age_at = 0;

		sscanf(row, "%*s %*s %*s %n", &age_at);
		if (age_at && strtoll(row + age_at, NULL, 10) >= ns)
			return true;
	}
	return false;
}

void visit_show_verdict(struct visit *visit, const struct invocation *invocation,
			const volatile sig_atomic_t *is_interrupted)
{
	SCOPED_BUFFER text = {0};
	struct failure why;

	cli_say("attached to %zu ranks of job %s", visit->ranks, visit->job);
	/* The age of a call counts from the attach. */
	for (const int64_t began_ns = monotonic_ns();; visit_tend(visit)) {
		poll(NULL, 0, RETRY_MS);

		const int64_t waited_ns = monotonic_ns() - began_ns;

		text.size = 0;
		if (cli_ask(invocation, "cat", "hang", &text, &why) || *is_interrupted ||
		    strncmp(buffer_text(&text), "none\n", strlen("none\n")) != 0 ||
		    waited_ns > STALL_WITHOUT_TARGET_NS + NS_PER_S ||
		    !has_call_as_old_as(invocation, waited_ns - RETRY_MS * NS_PER_MS / 2))
			break;
	}
	buffer_putc(&text, '\n');
	if (cli_ask(invocation, "cat", "stacks", &text, &why))
		cli_say("no stacks: %s", why.text);
	write_all(STDOUT_FILENO, text.data, text.size);
}

int visit_save(const struct visit *visit, const struct invocation *invocation, const char *results)
{
	SCOPED char *folder = archive_folder(results);
	struct failure why;

	if (clear_results(results, &why) || save_job(invocation, SAVE_WHOLE, folder, NULL, &why))
		return cli_fail("%s", why.text);
	cli_say("wrote %s", folder);
	return visit->nodes_missed
		       ? cli_fail("the ranks on %zu of the job's %zu nodes are not all there",
				  visit->nodes_missed, visit->hosts.count)
		       : EXIT_SUCCESS;
}

void visit_tend(struct visit *visit)
{
	stewards_order(&visit->stewards, ORDER_STAY, NULL);
	stewards_listen(&visit->stewards, 0);
	relays_listen(&visit->relays, -1, 0);
}

int visit_end(struct visit *visit, struct failure *why)
{
	const int error = relays_end(&visit->relays, why);

	stewards_end(&visit->stewards, ORDER_REMOVE);
	hosts_free(&visit->hosts);
	return error;
}
