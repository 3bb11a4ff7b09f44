/* `gputrace cluster`: it runs the head's relay, and reports what the daemon makes of the nodes. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/client/relay.h"
#include "lib/nodes/hosts.h"

#define RELAY_PATIENCE_MS 5000

struct cluster {
	const struct invocation *invocation;
	char *relay_path;
	struct hosts hosts;
	char **mpirun_arguments;
	size_t mpirun_argument_count;
	struct channel daemon;
	int signal_fd;
	sigset_t old_mask;
	pid_t relay; /* 0 while none runs; its launchers are in its process group */
	bool is_finishing;
};

static const char **make_arguments(const struct cluster *cluster)
{
	const char **arguments = NULL;
	size_t count = 0;

	*ARRAY_PUSH(arguments, count) = cluster->relay_path;
	*ARRAY_PUSH(arguments, count) = "head";
	*ARRAY_PUSH(arguments, count) = cluster->invocation->session;
	for (size_t i = 0; i < cluster->hosts.count; i++)
		if (!host_names_this_one(cluster->hosts.names[i]))
			*ARRAY_PUSH(arguments, count) = cluster->hosts.names[i];
	*ARRAY_PUSH(arguments, count) = "--";
	for (size_t i = 0; i < cluster->mpirun_argument_count; i++)
		*ARRAY_PUSH(arguments, count) = cluster->mpirun_arguments[i];
	*ARRAY_PUSH(arguments, count) = NULL;
	return arguments;
}

/* In a session of its own, so that Ctrl-C leaves it running while the rest is fetched. */
static int start_relay(struct cluster *cluster)
{
	const char **arguments = make_arguments(cluster);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &cluster->old_mask);

	const int error = posix_spawn(&cluster->relay, arguments[0], &actions, &attributes,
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
		if (cluster->relay && waitpid(cluster->relay, NULL, WNOHANG) > 0) {
			kill(-cluster->relay, SIGTERM); /* if it was killed, its launchers remain */
			cluster->relay = 0;
			finish(cluster);
		}
	} else if (!cluster->is_finishing) {
		cli_say("fetching the remaining events; interrupt again to leave them on their nodes");
		finish(cluster);
	} else if (cluster->relay) {
		kill(cluster->relay, SIGTERM);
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
		} else if ((errno = start_relay(cluster))) {
			cluster->relay = 0;
			return FAIL(why, errno, "cannot run %s: %s", cluster->relay_path,
				    strerror(errno));
		}
	}
	return channel_result(&cluster->daemon, why);
}

static void end_relay(struct cluster *cluster)
{
	static const int signals[] = {0, SIGTERM, SIGKILL};
	struct pollfd watched = {cluster->signal_fd, POLLIN, 0};

	cluster->is_finishing = true;
	for (size_t i = 0; i < COUNT_OF(signals) && cluster->relay; i++) {
		kill(-cluster->relay, signals[i]);
		while (cluster->relay && poll(&watched, 1, RELAY_PATIENCE_MS) > 0)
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
	end_relay(cluster);
	return error;
}

static bool is_option(const char *word, const char *const *names)
{
	for (; *names; names++)
		if (word[0] == '-' && !strcmp(word + strspn(word, "-"), *names))
			return true;
	return false;
}

/* Each mpirun is given one host, so the hosts among the user's arguments join the others. */
static int read_mpirun_arguments(struct cluster *cluster, struct failure *why)
{
	char **const words = cluster->invocation->argv;
	const int count = cluster->invocation->argc;
	int error = 0;

	for (int i = 0; i < count && !error; i++) {
		if (i + 1 < count && is_option(words[i], WORDS("H", "host", "hosts")))
			error = hosts_add_list(&cluster->hosts, words[++i], why);
		else if (i + 1 < count &&
			 is_option(words[i], WORDS("f", "hostfile", "machinefile")))
			error = hosts_add_file(&cluster->hosts, words[++i], why);
		else
			*ARRAY_PUSH(cluster->mpirun_arguments, cluster->mpirun_argument_count) =
				words[i];
	}
	return error;
}

static int read_options(struct invocation *invocation, struct cluster *cluster)
{
	static const struct option options[] = {{"hosts", required_argument, NULL, 'H'},
						{"hostfile", required_argument, NULL, 'f'},
						{0}};
	struct hosts *hosts = &cluster->hosts;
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
	if (read_mpirun_arguments(cluster, &why) ||
	    (!hosts->count && hosts_add_allocation(hosts, &why)))
		return cli_fail("%s", why.text);
	if (!hosts->count)
		return cli_usage(invocation,
				 "outside a batch allocation, give --hosts or --hostfile");
	return EXIT_SUCCESS;
}

int verb_cluster(struct invocation *invocation)
{
	struct cluster cluster = {.invocation = invocation,
				  .relay_path = installed_path(RELAY_PROGRAM)};
	struct failure why;
	int status = read_options(invocation, &cluster);

	if (!status && run(&cluster, &why))
		status = cli_fail("%s", why.text);
	free(cluster.relay_path);
	hosts_free(&cluster.hosts);
	free(cluster.mpirun_arguments);
	channel_free(&cluster.daemon);
	return status;
}
