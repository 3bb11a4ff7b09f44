#include "fs/cli/batch/stewards.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/remote.h"

/* One that is at work says so every second, except while its daemon starts or reads stacks. */
#define SILENCE_NS (30 * NS_PER_S)
/* An order is acknowledged at once, and a dead node must not use up the time until SIGKILL. */
#define RECEIPT_NS (8 * NS_PER_S)
#define END_PATIENCE_NS (3 * NS_PER_S)
#define LOOK_MS 200

static struct steward *steward_of(const struct stewards *stewards, const char *node)
{
	for (size_t i = 0; node && i < stewards->count; i++)
		if (!strcmp(stewards->list[i].node, node))
			return &stewards->list[i];
	return NULL;
}

static void take_line(struct stewards *stewards, char *line)
{
	if (strncmp(line, STEWARD_VERB " ", strlen(STEWARD_VERB " ")) != 0) {
		failure_set(&stewards->complaint, "%s", line);
		return;
	}
	strsep(&line, " ");

	struct steward *steward = steward_of(stewards, strsep(&line, " "));
	const char *answer = strsep(&line, " ");

	if (!steward || !answer || steward->state == STEWARD_GONE)
		return;
	steward->due_ns = monotonic_ns() + SILENCE_NS;
	if (!strcmp(answer, ANSWER_BUSY))
		return;
	steward->state = !strcmp(answer, ANSWER_DONE)	  ? STEWARD_DONE
			 : !strcmp(answer, ANSWER_FAILED) ? STEWARD_FAILED
							  : STEWARD_GONE;
	free(steward->text);
	steward->text = must_strdup(line ?: "");
}

static void take_lines(struct stewards *stewards)
{
	struct buffer *unread = &stewards->unread;
	char *line = buffer_text(unread);

	for (char *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		take_line(stewards, line);
	}
	buffer_drop(unread, unread->size - strlen(line));
}

bool stewards_listen(struct stewards *stewards, int ms)
{
	struct pollfd output = {stewards->srun.output, POLLIN, 0};
	bool are_done = true;

	if (!stewards->count)
		return true;
	for (; output.fd >= 0 && poll(&output, 1, ms) > 0; ms = 0) {
		piped_read(&stewards->srun.output, &stewards->unread);
		output.fd = stewards->srun.output;
		take_lines(stewards);
	}
	for (struct steward *steward = stewards->list; steward < stewards->list + stewards->count;
	     steward++) {
		if (steward->state == STEWARD_AT_WORK &&
		    (output.fd < 0 || monotonic_ns() > steward->due_ns))
			steward->state = STEWARD_GONE;
		are_done &= steward->state != STEWARD_AT_WORK;
	}
	return are_done;
}

size_t stewards_await(struct stewards *stewards)
{
	size_t done = 0;

	for (int ms = 0; !stewards_listen(stewards, ms);)
		ms = LOOK_MS;
	for (size_t i = 0; i < stewards->count; i++)
		done += stewards->list[i].state == STEWARD_DONE;
	return done;
}

void stewards_order(struct stewards *stewards, const char *order, const char *argument)
{
	SCOPED char *line = must_format("%s%s%s\n", order, argument ? " " : "", argument ?: "");

	for (size_t i = 0; i < stewards->count && strcmp(order, ORDER_STAY) != 0; i++)
		if (stewards->list[i].state != STEWARD_GONE) {
			stewards->list[i].state = STEWARD_AT_WORK;
			stewards->list[i].due_ns = monotonic_ns() + RECEIPT_NS;
		}
	if (stewards->count && stewards->srun.input >= 0)
		write_all(stewards->srun.input, line, strlen(line));
}

size_t stewards_say_failures(const struct stewards *stewards, const char *doing)
{
	const struct steward *first = NULL;
	size_t count = 0;

	for (size_t i = 0; i < stewards->count; i++)
		if (stewards->list[i].state == STEWARD_FAILED && !count++)
			first = &stewards->list[i];
	if (count == 1)
		cli_say("node %s %s: %s", first->node, doing, first->text);
	else if (count)
		cli_say("node %s and %zu more %s: %s", first->node, count - 1, doing, first->text);
	return count;
}

void stewards_list_hosts(const struct stewards *stewards, struct hosts *hosts)
{
	struct failure why;

	for (size_t i = 0; i < stewards->count; i++)
		if (stewards->list[i].state != STEWARD_GONE)
			hosts_add_list(hosts, stewards->list[i].node, &why);
}

static void let_go(struct stewards *stewards)
{
	piped_end(&stewards->srun, monotonic_ns() + END_PATIENCE_NS);
	for (size_t i = 0; i < stewards->count; i++)
		free(stewards->list[i].text);
	free(stewards->list);
	buffer_free(&stewards->unread);
	*stewards = (struct stewards){0};
}

int stewards_start(struct stewards *stewards, const struct invocation *invocation,
		   const struct hosts *hosts, const char *results, struct failure *why)
{
	const struct launcher srun = {"srun", slurm_job_id(), .is_detached = true};
	SCOPED char *program = installed_path("bin/gputrace");
	SCOPED char *word = remote_word(&invocation->place, results);
	int error = launcher_start(&srun, hosts->names, hosts->count,
				   WORDS(program, STEWARD_VERB, DUTY_SERVE, word), true,
				   &stewards->srun, why);

	if (error)
		return error;
	for (size_t i = 0; i < hosts->count; i++)
		*ARRAY_PUSH(stewards->list, stewards->count) =
			(struct steward){hosts->names[i], .due_ns = monotonic_ns() + SILENCE_NS};
	failure_set(&stewards->complaint, "it gave no reason");

	const size_t ready = stewards_await(stewards);
	const size_t failed = stewards_say_failures(stewards, "cannot take part");

	if (!ready)
		error = FAIL(why, EHOSTUNREACH, "`srun --overlap` reached no node of job %s: %s",
			     srun.slurm_job, failed ? "see above" : stewards->complaint.text);
	for (size_t i = 0; i < stewards->count && ready; i++) {
		struct steward *steward = &stewards->list[i];

		if (steward->state == STEWARD_GONE)
			cli_say("node %s does not answer: %s", steward->node,
				stewards->complaint.text);
		if (steward->state == STEWARD_FAILED)
			steward->state = STEWARD_GONE;
		stewards->cover_this_host |=
			steward->state == STEWARD_DONE && !strcmp(steward->text, this_host().text);
	}
	if (error)
		let_go(stewards);
	return error;
}

void stewards_end(struct stewards *stewards, const char *order)
{
	if (!stewards->count)
		return;
	stewards_order(stewards, order, NULL);
	stewards_await(stewards);
	stewards_say_failures(stewards, "could not clean up");
	let_go(stewards);
}
