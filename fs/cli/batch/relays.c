#include "fs/cli/batch/relays.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/client/relay.h"

#define RELAY_PATIENCE_NS (5 * NS_PER_S)

/* Detached, so that neither Ctrl-C nor Slurm's SIGTERM ends it before the rest is fetched. */
static int start_relay(struct relays *relays, const struct invocation *invocation,
		       const struct hosts *hosts, struct failure *why)
{
	SCOPED char *program = installed_path(RELAY_PROGRAM);
	SCOPED const char **words = NULL;
	size_t count = 0;

	*ARRAY_PUSH(words, count) = program;
	*ARRAY_PUSH(words, count) = "head";
	*ARRAY_PUSH(words, count) = invocation->session;
	for (size_t i = 0; i < hosts->count; i++)
		if (!host_names_this_one(hosts->names[i]) ||
		    environment_value(NODES_SESSION_VARIABLE))
			*ARRAY_PUSH(words, count) = hosts->names[i];
	*ARRAY_PUSH(words, count) = "--";
	for (char *const *option = relays->mpirun_options; option && *option; option++)
		*ARRAY_PUSH(words, count) = *option;
	*ARRAY_PUSH(words, count) = NULL;
	return piped_start(&relays->relay, words, environ, PIPED_DETACHED, why);
}

int relays_start(struct relays *relays, const struct invocation *invocation,
		 const struct hosts *hosts, struct failure *why)
{
	struct frame first;

	relays->daemon.fd = client_begin(
		&invocation->place,
		WORDS("cluster", invocation->session, relays->is_guest ? "1" : "0"), why);
	if (relays->daemon.fd < 0)
		return relays->daemon.fd;

	const int error = channel_get(&relays->daemon, &first) > 0
				  ? start_relay(relays, invocation, hosts, why)
				  : channel_result(&relays->daemon, why);

	relays->is_running = !error;
	fcntl(relays->daemon.fd, F_SETFL, O_NONBLOCK);
	if (error) {
		close(relays->daemon.fd);
		channel_free(&relays->daemon);
	}
	return error;
}

void relays_finish(struct relays *relays)
{
	if (!relays->is_running)
		return;
	if (relays->is_finishing && relays->relay.output >= 0)
		kill(-relays->relay.group, SIGTERM);
	relays->is_finishing = true;
	channel_put(&relays->daemon, CLUSTER_NOTICE, 0, "", 0);
	channel_flush(&relays->daemon);
}

/* Returns whether it has just ended. It says nothing, except that the job is ending. */
static bool listen_to_relay(struct relays *relays)
{
	SCOPED_BUFFER said = {0};

	piped_read(&relays->relay.output, &said);
	if (said.size && relays->ends_with_job && !relays->is_finishing)
		relays_finish(relays);
	return relays->relay.output < 0;
}

bool relays_listen(struct relays *relays, int other_fd, int ms)
{
	struct pollfd watched[] = {{relays->daemon.fd, POLLIN, 0},
				   {relays->relay.output, POLLIN, 0},
				   {other_fd, POLLIN, 0}};
	struct frame frame;
	int got;

	if (!relays->is_running || relays->daemon.is_done)
		return false;
	while ((got = channel_get(&relays->daemon, &frame)) > 0) {
		cli_say("%.*s", (int)reader_left(&frame.body), frame.body.at);
		relays->has_joined |= frame.kind == CLUSTER_JOINED;
		ms = 0;
	}
	if (!got && poll(watched, COUNT_OF(watched), ms) > 0 && watched[1].revents &&
	    listen_to_relay(relays)) {
		kill(-relays->relay.group, SIGTERM); /* if it was killed, its launchers remain */
		relays_finish(relays);
	}
	return !got;
}

int relays_join(struct relays *relays, const struct invocation *invocation,
		const struct hosts *hosts, struct failure *why)
{
	const int error = relays_start(relays, invocation, hosts, why);

	while (!relays->has_joined && relays_listen(relays, -1, -1))
		continue;
	return error || relays->has_joined ? error : relays_end(relays, why);
}

int relays_end(struct relays *relays, struct failure *why)
{
	if (!relays->is_running)
		return 0;
	if (!relays->is_finishing)
		relays_finish(relays);
	while (relays_listen(relays, -1, -1))
		continue;

	const int error = channel_result(&relays->daemon, why);

	close(relays->daemon.fd);
	channel_free(&relays->daemon);
	piped_end(&relays->relay, monotonic_ns() + RELAY_PATIENCE_NS);
	relays->is_running = false;
	return error;
}
