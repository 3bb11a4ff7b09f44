/* `gputrace cluster`: it runs the head's relay, and reports what the daemon makes of the nodes. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "fs/cli/batch/visit.h"
#include "fs/cli/verbs.h"
#include "lib/base/memory.h"

struct cluster {
	struct invocation *invocation;
	struct visit visit; /* without --job, only its hosts and relays */
	char **mpirun_arguments;
	size_t mpirun_argument_count;
};

static int catch_signals(struct failure *why)
{
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	const int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

	return fd < 0 ? FAIL(why, errno, "cannot take signals: %s", strerror(errno)) : fd;
}

static int run(struct cluster *cluster, struct failure *why)
{
	struct invocation *invocation = cluster->invocation;
	struct visit *visit = &cluster->visit;
	struct relays *relays = &visit->relays;
	struct signalfd_siginfo received;

	*ARRAY_PUSH(cluster->mpirun_arguments, cluster->mpirun_argument_count) = NULL;
	relays->mpirun_options = cluster->mpirun_arguments;
	relays->ends_with_job = true;

	const int error = visit->job ? visit_launched(visit, invocation, why)
				     : client_ensure_daemon(&invocation->place, why);
	const int signals = error ?: catch_signals(why);

	if (signals < 0 || relays_start(relays, invocation, &visit->hosts, why))
		return -ECANCELED;
	while (relays_listen(relays, signals, -1)) {
		if (read(signals, &received, sizeof(received)) <= 0)
			continue;
		if (!relays->is_finishing)
			cli_say("fetching the remaining events; interrupt again to leave them on their nodes");
		relays_finish(relays);
	}
	return relays_end(relays, why);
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
			error = hosts_add_list(&cluster->visit.hosts, words[++i], why);
		else if (i + 1 < count &&
			 is_option(words[i], WORDS("f", "hostfile", "machinefile")))
			error = hosts_add_file(&cluster->visit.hosts, words[++i], why);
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
						{"job", required_argument, NULL, 'j'},
						{0}};
	struct hosts *hosts = &cluster->visit.hosts;
	struct failure why;

	for (int option; (option = cli_option(invocation, "+", options)) != -1;) {
		if (option == 'j')
			cluster->visit.job = optarg;
		if (option == 'H' && hosts_add_list(hosts, optarg, &why))
			return cli_usage(invocation, "%s", why.text);
		if (option == 'f' && hosts_add_file(hosts, optarg, &why))
			return cli_fail("%s", why.text);
	}
	if (cluster->visit.job && (hosts->count || invocation->argc))
		return cli_usage(invocation, "--job takes the job's own nodes, and no others");
	if (cluster->visit.job)
		return visit_find_job(&cluster->visit, invocation);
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
	struct cluster cluster = {.invocation = invocation};
	struct failure why;
	int status = read_options(invocation, &cluster);

	if (!status && run(&cluster, &why))
		status = cli_fail("%s", why.text);
	hosts_free(&cluster.visit.hosts);
	free(cluster.mpirun_arguments);
	return status;
}
