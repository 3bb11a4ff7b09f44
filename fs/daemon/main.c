/* gputraced: one to a node, or to a user on it. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/daemon/claim.h"
#include "fs/daemon/files/follow.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/mount/mount.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/socket/server.h"
#include "fs/daemon/tidier.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"
#include "lib/text/units.h"

#define EXIT_USAGE 2
#define MALLOC_ARENAS 2
#define MALLOC_SPARE_BYTES (1 << 20)
#define MALLOC_MAPPED_BYTES (8 << 20)

static const char usage[] =
	"usage: gputraced [--foreground] [--root DIR] [--store DIR] [--no-mount] [--if-needed]\n"
	"                 [--user-memory SIZE]\n"
	"Serves gputrace's sessions. `gputrace launch` starts it when none runs.\n\n"
	"  --foreground  stay in the foreground, with messages on stderr\n"
	"  --root DIR    mount here, and listen at DIR.sock (default: GPUTRACE_ROOT)\n"
	"  --store DIR   keep sessions here (default: GPUTRACE_STORE)\n"
	"  --no-mount    serve only `gputrace cat` and `gputrace ctl`\n"
	"  --if-needed   succeed quietly if a daemon runs already\n"
	"  --user-memory SIZE\n"
	"                what one user's tables and names may take (default: 4G)\n"
	"  --help, --version\n";

struct options {
	const char *root, *store;
	int stays_in_foreground, mounts_nothing, may_be_running;
};

static void limit_memory(const char *size)
{
	struct failure why;
	uint64_t bytes;

	if (parse_size(size, &bytes, &why)) {
		daemon_say("--user-memory: %s", why.text);
		exit(EXIT_USAGE);
	}
	quota_set_limit(QUOTA_TOTALS_BYTES, bytes);
}

static struct options read_options(int argc, char **argv)
{
	struct options options = {.store = environment_value("GPUTRACE_STORE")};
	const struct option known[] = {
		{"foreground", no_argument, &options.stays_in_foreground, 1},
		{"no-mount", no_argument, &options.mounts_nothing, 1},
		{"if-needed", no_argument, &options.may_be_running, 1},
		{"root", required_argument, NULL, 'r'},
		{"store", required_argument, NULL, 's'},
		{"user-memory", required_argument, NULL, 'm'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	int option;

	opterr = 0;
	while ((option = getopt_long(argc, argv, "hV", known, NULL)) != -1) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "gputraced " GPUTRACE_VERSION "\n", stdout);
			exit(EXIT_SUCCESS);
		}
		if (option == '?' || (option && !*optarg))
			break;
		if (option == 'm')
			limit_memory(optarg);
		else if (option)
			*(option == 'r' ? &options.root : &options.store) = optarg;
	}
	if (option != -1 || optind < argc) {
		daemon_say("'%s' is not an option, or lacks its value: see `gputraced --help`",
			   argv[option == -1 ? optind : optind - 1]);
		exit(EXIT_USAGE);
	}
	return options;
}

/* A daemon that a rank starts would otherwise inherit that rank's core, signals and limits. */
static void shed_inheritance(bool keeps_cores)
{
	struct rlimit files;
	cpu_set_t cores;
	sigset_t ending;

	memset(&cores, 0xff, sizeof(cores));
	if (!keeps_cores)
		sched_setaffinity(0, sizeof(cores), &cores);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_SETMASK, &ending, NULL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each arena keeps what its threads have freed, and there is a thread to a request. */
	mallopt(M_ARENA_MAX, MALLOC_ARENAS);
	/* Left alone, these two grow until an arena keeps 64 MiB that malloc_trim cannot reach. */
	mallopt(M_TRIM_THRESHOLD, MALLOC_SPARE_BYTES);
	mallopt(M_MMAP_THRESHOLD, MALLOC_MAPPED_BYTES);
	for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;)
		if ((fd = open("/dev/null", O_RDWR)) > STDERR_FILENO)
			close(fd);
}

/* Returns in the child, with a pipe to write to once it serves. The parent exits as that goes. */
static int go_to_background(void)
{
	int ready[2], status = EXIT_FAILURE;
	char byte;

	/* A launcher waits for every holder of its pipes. */
	closefrom(STDERR_FILENO + 1);

	const pid_t child = pipe2(ready, O_CLOEXEC) ? -1 : fork();

	if (child < 0) {
		daemon_say("cannot start: %s", strerror(errno));
		exit(EXIT_FAILURE);
	}
	close(ready[child ? 1 : 0]);
	if (!child) {
		setsid();
		return ready[1];
	}
	if (read(ready[0], &byte, 1) == 1)
		_exit(EXIT_SUCCESS);
	waitpid(child, &status, 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void leave_terminal(int ready)
{
	SCOPED char *path = must_format("%s/daemon.log", this_daemon.store);
	const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	const int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);

	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	dup2(log < 0 ? nothing : log, STDERR_FILENO);
	this_daemon.has_own_log = log >= 0;
	close(nothing);
	if (log >= 0)
		close(log);
	write_all(ready, "", 1);
	close(ready);
}

static int take_places(const struct options *options, struct failure *why)
{
	struct daemon_place *place = &this_daemon.place;
	int error = explain_place(place, daemon_place_find(place, options->root, false), why);

	if (!error)
		error = claim_root(why);
	if (!error)
		error = claim_store(options->store, why);
	if (!error && chdir("/"))
		error = FAIL(why, errno, "cannot leave the working folder: %s", strerror(errno));
	return error;
}

static void mount_or_explain(const struct options *options)
{
	struct failure why;
	int error = mount_clear_stale(&why);

	if (!error && options->mounts_nothing) {
		mount_set_problem("the daemon runs with --no-mount");
		return;
	}
	if (!error)
		error = mount_start(&why);
	if (!error)
		return;
	mount_set_problem(why.text);
	daemon_say("cannot mount %s (%s): use `gputrace cat FILE` and `gputrace ctl COMMAND`",
		   this_daemon.place.root, why.text);
}

int main(int argc, char **argv)
{
	const struct options options = read_options(argc, argv);
	struct failure why;

	shed_inheritance(options.stays_in_foreground);

	const int ready = options.stays_in_foreground ? -1 : go_to_background();

	daemon_learn_machine();

	int error = take_places(&options, &why);

	if (error == -EALREADY && options.may_be_running)
		return EXIT_SUCCESS;
	if (!error && (follow_start() || tidier_start()))
		error = FAIL(&why, EAGAIN, "cannot start a thread");
	if (!error) {
		registry_load();
		mount_or_explain(&options);
		error = server_open(&why);
	}
	if (error) {
		mount_stop();
		daemon_say("%s", why.text);
		return EXIT_FAILURE;
	}
	if (ready >= 0)
		leave_terminal(ready);
	server_run();
	mount_stop();
	registry_freeze();
	claims_release();
	server_finish();
	return EXIT_SUCCESS;
}
