#include "fs/inspect/identity.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/inspect/procfs.h"
#include "lib/base/memory.h"

/* The caller's PID namespace, and how far below ours it is. */
static ino_t pid_namespace;
static size_t pid_level;

static uint64_t capabilities_of(pid_t pid)
{
	return strtoull(proc_field(pid, "CapEff").text, NULL, 16);
}

/* Root in a container has fewer than we do, and those of another user namespace count for none. */
static uint64_t shared_capabilities(const struct helper_user *caller)
{
	if (caller->uid != 0 ||
	    proc_namespace(caller->pid, "ns/user") != proc_namespace(getpid(), "ns/user"))
		return 0;
	return capabilities_of(caller->pid) & capabilities_of(getpid());
}

static long keep_capabilities(uint64_t kept)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	const uint32_t low = (uint32_t)kept, high = (uint32_t)(kept >> 32);
	const struct __user_cap_data_struct sets[] = {{.effective = low, .permitted = low},
						      {.effective = high, .permitted = high}};

	return syscall(SYS_capset, &header, sets);
}

/* Even an unchanged list is refused in a user namespace that maps one id. */
static bool take_groups(const struct helper_user *caller)
{
	return !setgroups(caller->group_count, caller->groups) || caller->uid == 0;
}

bool receive_user(struct helper_user *user)
{
	return recv(STDIN_FILENO, user, sizeof(*user), MSG_TRUNC) == sizeof(*user);
}

int become_caller(const struct helper_user *caller, struct failure *why)
{
	const uint64_t capabilities = shared_capabilities(caller);
	pid_t ids[PID_LEVELS_MAX];

	pid_namespace = proc_namespace(caller->pid, "ns/pid");
	pid_level = proc_nested_ids(caller->pid, ids) - 1;
	if (geteuid() != 0 && caller->uid != 0 && caller->uid != geteuid())
		return FAIL(
			why, EPERM,
			"this daemon runs as user %u, and attaches for no other; use a daemon of your own, or root's",
			geteuid());
	if ((geteuid() == 0 &&
	     (!take_groups(caller) || setresgid(caller->gid, caller->gid, caller->gid) ||
	      setresuid(caller->uid, caller->uid, caller->uid))) ||
	    keep_capabilities(capabilities))
		return FAIL(why, EPERM, "cannot act as user %u: %s", caller->uid, strerror(errno));
	prctl(PR_SET_DUMPABLE, 0); /* the daemon believes our news */
	return 0;
}

pid_t pid_for_caller(pid_t pid)
{
	pid_t ids[PID_LEVELS_MAX];

	return proc_nested_ids(pid, ids) > pid_level ? ids[pid_level] : pid;
}

pid_t pid_from_caller(pid_t pid)
{
	if (!pid_level)
		return pid;

	const struct pid_list all = proc_processes();
	pid_t found = 0;

	for (size_t i = 0; i < all.count && !found; i++)
		if (pid_namespace && proc_namespace(all.pids[i], "ns/pid") == pid_namespace &&
		    pid_for_caller(all.pids[i]) == pid)
			found = all.pids[i];
	free(all.pids);
	return found;
}
