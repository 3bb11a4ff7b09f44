/* What works on this machine and on a job's nodes, and how to fix the rest. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/cli/common/apart.h"
#include "fs/cli/doctor/libraries.h"
#include "fs/cli/doctor/nodes.h"
#include "fs/cli/job/program.h"
#include "fs/cli/job/rank.h"
#include "fs/cli/verbs.h"
#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"
#include "lib/client/remote.h"
#include "lib/store/space.h"
#include "lib/text/units.h"

#define LITTLE_SPACE GIB
#define DAEMON_TIMEOUT_NS (10 * NS_PER_S)
#define OR_NO_MOUNT "; or do without: `gputrace cat FILE` and `gputrace ctl COMMAND` need no mount"
#define OR_LAUNCH "; `gputrace launch` needs no ptrace"
#define OTHER_STORE "set GPUTRACE_STORE to a folder of yours"

static enum health check_daemon(const struct daemon_place *place, struct buffer *info)
{
	if (daemon_is_stuck(place, DAEMON_TIMEOUT_NS))
		return doctor_report(
			HEALTH_BROKEN, "daemon",
			"if it is suspended, send it SIGCONT; else SIGKILL, and run `gputraced`",
			"the one at %s does not answer", place->root);

	struct failure why;
	const int error = client_fetch(place, WORDS("info"), info, &why);
	SCOPED char *program = installed_path("bin/gputraced");
	SCOPED char *version = status_value(buffer_text(info), "version");
	enum health health = HEALTH_GOOD;

	if (error == -ECONNREFUSED && access(program, X_OK))
		health = doctor_report(HEALTH_BROKEN, "daemon", "install gputrace again", "%s: %s",
				       program, strerror(errno));
	else if (error == -ECONNREFUSED && !access(place->socket, F_OK))
		doctor_report(HEALTH_LIMITED, "daemon", "run `gputraced`; it recovers the sessions",
			      "the one at %s has died", place->root);
	else if (error == -ECONNREFUSED)
		doctor_report(HEALTH_GOOD, "daemon", NULL,
			      "none runs yet; `gputrace launch` starts one at %s", place->root);
	else if (error)
		health = doctor_report(HEALTH_BROKEN, "daemon", NULL, "%s", why.text);
	else if (version && strcmp(version, GPUTRACE_VERSION) != 0)
		doctor_report(HEALTH_LIMITED, "daemon", "gputrace shutdown; gputraced",
			      "it is version %s, and this command is " GPUTRACE_VERSION, version);
	else
		doctor_report(HEALTH_GOOD, "daemon", NULL, "pid %.0f serves %s",
			      status_number(info->data, "pid"), place->root);
	return health;
}

static bool has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static void check_fuse_device(void)
{
	const int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		doctor_report(HEALTH_LIMITED, "fuse",
			      "have root run `modprobe fuse; chmod 666 /dev/fuse`, or give the "
			      "container `--device /dev/fuse`" OR_NO_MOUNT,
			      "cannot open /dev/fuse: %s", strerror(errno));
	else if (!geteuid() && !has_capability(CAP_SYS_ADMIN))
		doctor_report(HEALTH_LIMITED, "fuse",
			      "give the container `--cap-add SYS_ADMIN`" OR_NO_MOUNT,
			      "even root may not mount here");
	else if (geteuid() && program_find("fusermount3"))
		doctor_report(HEALTH_LIMITED, "fuse", "install the package fuse3" OR_NO_MOUNT,
			      "fusermount3 is not on the PATH");
	else
		doctor_report(HEALTH_GOOD, "fuse", NULL, "/dev/fuse can be opened");
	if (fd >= 0)
		close(fd);
}

static void check_fuse(const char *info)
{
	SCOPED char *mount = status_value(info, "mount");

	if (mount && !strcmp(mount, "ok"))
		doctor_report(HEALTH_GOOD, "mount", NULL, "the sessions are there as files");
	else
		check_fuse_device();
	if (mount && strcmp(mount, "ok") != 0)
		doctor_report(HEALTH_LIMITED, "mount",
			      "remove the cause, then `gputrace shutdown; gputraced`" OR_NO_MOUNT,
			      "there is none: %s", mount);
}

static enum health check_store_at(const char *store, bool is_in_use)
{
	char *folder = nearest_existing(store);
	const int error =
		!is_in_use && faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) ? errno : 0;
	const uint64_t space = space_available(folder);

	free(folder);
	if (error)
		return doctor_report(HEALTH_BROKEN, "store", OTHER_STORE, "cannot write to %s: %s",
				     store, strerror(error));
	if (space == UINT64_MAX)
		return doctor_report(HEALTH_GOOD, "store", NULL, "%s does not tell its space",
				     store);
	if (space >= LITTLE_SPACE)
		return doctor_report(HEALTH_GOOD, "store", NULL, "%s has room for %s", store,
				     readable_size((double)space).text);
	return doctor_report(
		space ? HEALTH_LIMITED : HEALTH_BROKEN, "store",
		"remove sessions with `gputrace -s NAME rm`, bound them with `keep`, or " OTHER_STORE,
		"%s has room for only %s", store, readable_size((double)space).text);
}

static enum health check_store(const struct buffer *info)
{
	SCOPED char *store = info->size ? status_value(info->data, "store") : default_store();

	return store ? check_store_at(store, info->size)
		     : doctor_report(HEALTH_BROKEN, "store", OTHER_STORE,
				     "you have no home folder");
}

static bool may_call_ptrace(void)
{
	const pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0);
	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

static void check_ptrace(void)
{
	SCOPED char *injector = installed_path("libexec/gputrace-attach");
	const long scope = proc_ptrace_scope();

	if (access(injector, X_OK))
		doctor_report(HEALTH_LIMITED, "attach",
			      "install libdw-dev and build gputrace again", "%s: %s", injector,
			      strerror(errno));
	else if (scope >= 3)
		doctor_report(HEALTH_LIMITED, "attach", "have root lower it, and reboot" OR_LAUNCH,
			      "kernel.yama.ptrace_scope is %ld, which forbids ptrace", scope);
	else if (scope && !has_capability(CAP_SYS_PTRACE))
		doctor_report(
			HEALTH_LIMITED, "attach",
			"attach as root, or have root run `sysctl kernel.yama.ptrace_scope=0`" OR_LAUNCH,
			"kernel.yama.ptrace_scope is %ld, which protects running jobs", scope);
	else if (!may_call_ptrace())
		doctor_report(HEALTH_LIMITED, "attach",
			      "give the container `--cap-add SYS_PTRACE`" OR_LAUNCH,
			      "the ptrace system call is refused");
	else
		doctor_report(HEALTH_GOOD, "attach", NULL, "ptrace is permitted");
}

static void check_stacks(void)
{
	const struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(timer),
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .disabled = 1,
					      .exclude_kernel = 1};
	const long scope = proc_ptrace_scope();
	const int fd = (int)syscall(SYS_perf_event_open, &timer, 0, -1, -1, 0);

	if (scope >= 3 || (scope && !has_capability(CAP_SYS_PTRACE)))
		doctor_report(
			HEALTH_LIMITED, "stacks",
			"have root run `sysctl kernel.yama.ptrace_scope=0`",
			"kernel.yama.ptrace_scope is %ld, which keeps most jobs' stacks from you",
			scope);
	else if (fd < 0)
		doctor_report(
			HEALTH_LIMITED, "stacks",
			"have root run `sysctl kernel.perf_event_paranoid=2`, or give the container `--cap-add PERFMON`",
			"perf_event_open is refused, so a thread that runs is paused to be read");
	else
		doctor_report(HEALTH_GOOD, "stacks", NULL, "threads are read without a pause");
	if (fd >= 0)
		close(fd);
}

/* Returns whether anything is broken. */
static bool check_this_machine(const struct invocation *invocation)
{
	SCOPED_BUFFER info = {0};
	bool is_broken = doctor_check_agent() == HEALTH_BROKEN;

	is_broken |= check_daemon(&invocation->place, &info) == HEALTH_BROKEN;
	check_fuse(buffer_text(&info));
	is_broken |= check_store(&info) == HEALTH_BROKEN;
	check_ptrace();
	check_stacks();
	doctor_check_runtimes();
	return is_broken;
}

/* As one of the nodes, with the head's variables. */
static bool check_as_node(struct invocation *invocation, const char *word)
{
	SCOPED_BUFFER token = {0};
	struct failure why;

	remote_arrive(word, &token);
	if (client_find_place(&invocation->place, &why))
		return cli_fail("%s", why.text);

	const bool is_broken = check_this_machine(invocation);

	return doctor_check_sharing(buffer_text(&token)) == HEALTH_BROKEN || is_broken;
}

/* As under `srun gputrace doctor`, where each copy has its own node to check. */
static bool is_one_of_many(void)
{
	return is_launched_as_rank() && !isatty(STDIN_FILENO);
}

static int check_all(struct invocation *invocation, struct hosts *hosts)
{
	static const struct option options[] = {{"job", required_argument, NULL, 'j'},
						{"hosts", required_argument, NULL, 'H'},
						{"hostfile", required_argument, NULL, 'f'},
						{"here", no_argument, NULL, 'l'},
						{DOCTOR_NODE_OPTION, required_argument, NULL, 'n'},
						{0}};
	struct failure why;
	bool is_only_here = false;

	for (int option; (option = cli_option(invocation, "", options)) != -1;) {
		if (option == 'n')
			return check_as_node(invocation, optarg);
		if (option == 'j')
			setenv("SLURM_JOB_ID", optarg, true);
		if (option == 'H' && hosts_add_list(hosts, optarg, &why))
			return cli_usage(invocation, "%s", why.text);
		if (option == 'f' && hosts_add_file(hosts, optarg, &why))
			return cli_fail("%s", why.text);
		is_only_here |= option == 'l';
	}
	if (invocation->argc)
		return cli_usage(invocation, "doctor takes no operand");

	bool is_broken = check_this_machine(invocation);

	if (is_only_here || (!hosts->count && is_one_of_many()))
		return is_broken;
	if (!hosts->count && hosts_add_allocation(hosts, &why))
		return doctor_report(
			       HEALTH_BROKEN, "nodes",
			       "name a running job with --job, or check only this machine with --here",
			       "%s", why.text) == HEALTH_BROKEN;
	return (hosts->count && doctor_check_nodes(invocation, hosts) == HEALTH_BROKEN) ||
	       is_broken;
}

int verb_doctor(struct invocation *invocation)
{
	struct hosts hosts = {0};
	const int status = check_all(invocation, &hosts);

	hosts_free(&hosts);
	return status;
}
