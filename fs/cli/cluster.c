/* `gputrace cluster`: it runs the relays' mpirun, and reports what the daemon makes of them. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/cluster_hosts.h"
#include "fs/cli/verbs.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/client/relay.h"
#include "lib/client/remote.h"

#define MPIRUN_PATIENCE_MS 4000

struct cluster {
	const struct invocation *invocation;
	char *relay_path;
	struct buffer hosts;
	struct channel daemon;
	int signal_fd;
	sigset_t old_mask;
	pid_t mpirun; /* 0 while none runs */
	bool is_finishing, has_mpirun_ended;
};

static const char *mpirun_name(void)
{
	return environment_value("GPUTRACE_MPIRUN") ?: "mpirun";
}

static const char **make_arguments(struct cluster *cluster, const char *origin, const char *word)
{
	/* With recovery, one relay's death does not end the others. */
	const char *const first[] = {mpirun_name(),
				     "--map-by",
				     "ppr:1:node",
				     "--bind-to",
				     "none",
				     "--oversubscribe",
				     "--enable-recovery",
				     "-x",
				     "GPUTRACE_DISABLE=1",
				     "--host",
				     buffer_text(&cluster->hosts)};
	const struct invocation *invocation = cluster->invocation;
	const char *const last[] = {cluster->relay_path, invocation->session, origin, word, NULL};
	const char **arguments = NULL;
	size_t count = 0;

	for (size_t i = 0; i < COUNT_OF(first) - (cluster->hosts.size ? 0 : 2); i++)
		*ARRAY_PUSH(arguments, count) = first[i];
	for (int i = 0; i < invocation->argc; i++)
		*ARRAY_PUSH(arguments, count) = invocation->argv[i];
	for (size_t i = 0; i < COUNT_OF(last); i++)
		*ARRAY_PUSH(arguments, count) = last[i];
	return arguments;
}

/* In a session of its own, so that Ctrl-C leaves it running while the rest is fetched. */
static int start_mpirun(struct cluster *cluster, const struct reader *origin_text)
{
	SCOPED char *origin = must_format("%.*s", (int)reader_left(origin_text), origin_text->at);
	SCOPED char *word = remote_word(&cluster->invocation->place, "");
	const char **arguments = make_arguments(cluster, origin, word);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	/* Slurm otherwise keeps one job step waiting for another's processors. */
	setenv("SLURM_OVERLAP", "1", 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &cluster->old_mask);

	const int error = posix_spawnp(&cluster->mpirun, arguments[0], &actions, &attributes,
				       (char *const *)arguments, environ);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(arguments);
	return error;
}

static void finish(struct cluster *cluster)
{
	cluster->is_finishing = true;
	channel_put(&cluster->daemon, CLUSTER_NOTICE, 0, "", 0);
	channel_flush(&cluster->daemon);
}

static void take_signal(struct cluster *cluster)
{
	struct signalfd_siginfo received;

	if (read(cluster->signal_fd, &received, sizeof(received)) != sizeof(received))
		return;
	if (received.ssi_signo == SIGCHLD) {
		if (cluster->mpirun && waitpid(cluster->mpirun, NULL, WNOHANG) > 0) {
			cluster->mpirun = 0;
			cluster->has_mpirun_ended = !cluster->is_finishing;
			finish(cluster);
		}
	} else if (!cluster->is_finishing) {
		cli_say("fetching the remaining events; interrupt again to leave them on their nodes");
		finish(cluster);
	} else if (cluster->mpirun) {
		kill(cluster->mpirun, SIGTERM);
	}
}

static int watch(struct cluster *cluster, struct failure *why)
{
	struct pollfd watched[] = {{cluster->daemon.fd, POLLIN, 0},
				   {cluster->signal_fd, POLLIN, 0}};
	struct frame frame;

	for (int got; (got = channel_get(&cluster->daemon, &frame)) >= 0;) {
		if (!got) {
			poll(watched, COUNT_OF(watched), -1);
			take_signal(cluster);
		} else if (frame.kind == CLUSTER_NOTICE) {
			cli_say("%.*s", (int)reader_left(&frame.body), frame.body.at);
		} else if ((errno = start_mpirun(cluster, &frame.body))) {
			cluster->mpirun = 0;
			return FAIL(
				why, errno,
				"cannot run %s (%s): put Open MPI's in PATH, or set GPUTRACE_MPIRUN",
				mpirun_name(), strerror(errno));
		}
	}

	const int error = channel_result(&cluster->daemon, why);

	if (error == -ECANCELED && cluster->has_mpirun_ended)
		failure_set(why, "%s ended before the nodes had joined: its reason is above",
			    mpirun_name());
	return error;
}

/* mpirun can wait for ever for a node that has died. */
static void end_mpirun(struct cluster *cluster, bool all_is_well)
{
	static const int signals[] = {0, SIGTERM, SIGKILL};
	struct pollfd watched = {cluster->signal_fd, POLLIN, 0};

	cluster->is_finishing = true;
	for (size_t i = !all_is_well; i < COUNT_OF(signals) && cluster->mpirun; i++) {
		kill(signals[i] == SIGKILL ? -cluster->mpirun : cluster->mpirun, signals[i]);
		while (cluster->mpirun && poll(&watched, 1, MPIRUN_PATIENCE_MS) > 0)
			take_signal(cluster);
	}
}

static int catch_signals(struct cluster *cluster, struct failure *why)
{
	struct sigaction hangup;
	sigset_t signals;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, &cluster->old_mask);
	cluster->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return cluster->signal_fd < 0 ? FAIL(why, errno, "cannot take signals: %s", strerror(errno))
				      : 0;
}

static int run(struct cluster *cluster, struct failure *why)
{
	const struct invocation *invocation = cluster->invocation;

	if (access(cluster->relay_path, X_OK))
		return FAIL(why, ENOENT, "%s is missing: build gputrace with Open MPI's headers",
			    cluster->relay_path);

	int error = client_ensure_daemon(&invocation->place, why);

	if (!error)
		error = catch_signals(cluster, why);
	if (error)
		return error;
	cluster->daemon.fd =
		client_begin(&invocation->place, WORDS("cluster", invocation->session), why);
	if (cluster->daemon.fd < 0)
		return cluster->daemon.fd;
	fcntl(cluster->daemon.fd, F_SETFL, O_NONBLOCK);
	error = watch(cluster, why);
	close(cluster->daemon.fd);
	cluster->daemon.fd = -1;
	end_mpirun(cluster, !error);
	return error;
}

static int read_options(struct invocation *invocation, struct buffer *hosts)
{
	static const struct option options[] = {{"hosts", required_argument, NULL, 'H'},
						{"hostfile", required_argument, NULL, 'f'},
						{0}};
	struct failure why;

	for (int option; (option = cli_option(invocation, "+", options)) != -1;) {
		if (option == 'H' && hosts_add_list(hosts, optarg, &why))
			return cli_usage(invocation, "%s", why.text);
		if (option == 'f' && hosts_add_file(hosts, optarg, &why))
			return cli_fail("%s", why.text);
	}
	if (invocation->argc && invocation->argv[0][0] != '-')
		return cli_usage(invocation, "'%s' is not an option: put commas between hosts",
				 invocation->argv[0]);
	if (!hosts->size && !invocation->argc && !hosts_are_allocated())
		return cli_usage(invocation,
				 "outside a batch allocation, give --hosts or --hostfile");
	return EXIT_SUCCESS;
}

int verb_cluster(struct invocation *invocation)
{
	struct cluster cluster = {.invocation = invocation,
				  .relay_path = installed_path(RELAY_PROGRAM)};
	struct failure why;
	int status = read_options(invocation, &cluster.hosts);

	if (!status && run(&cluster, &why))
		status = cli_fail("%s", why.text);
	free(cluster.relay_path);
	buffer_free(&cluster.hosts);
	channel_free(&cluster.daemon);
	return status;
}
